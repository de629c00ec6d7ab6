"""The gateway under test, with defaults wherever the scenario allows."""

from __future__ import annotations

import json
from collections.abc import Sequence

from . import identities
from .lab import Lab
from .processes import LOOPBACK, BenchError, Server, free_port

NAME = "propylon"


def start(
    lab: Lab,
    upstream: Server,
    *,
    etcd: Server | None = None,
    certificates: bool = False,
    flow_rules: Sequence[identities.Object] = (),
) -> Server:
    port, admin_port = free_port(), free_port()
    policy = "\n---\n".join(map(json.dumps, identities.policy(lab.sizes.bindings)))
    accounts = {"issuers": [identities.ISSUER], "keyFiles": ["sa.pub"], "lookup": False}
    authentication: dict[str, object] = {"serviceAccounts": accounts}
    if certificates:
        authentication["x509"] = {"clientCAFile": "user-ca.crt"}
    config: dict[str, object] = {
        "serving": {
            "bindAddress": f"{LOOPBACK}:{port}",
            "certFile": "server.crt",
            "keyFile": "server.key",
        },
        "admin": {"bindAddress": f"{LOOPBACK}:{admin_port}"},
        "upstream": {
            "servers": [upstream.url()],
            "caFile": "ca.crt",
            "requestHeader": {"certFile": "front-proxy.crt", "keyFile": "front-proxy.key"},
        },
        "authentication": authentication,
        "authorization": {"policyFiles": [lab.write(f"policy-{port}.yaml", policy)]},
        "flowControl": {"rules": flow_rules},
    }
    if etcd:
        config["store"] = {"etcd": {"urls": [etcd.url()]}}
    file = lab.write(f"gateway-{port}.yaml", json.dumps(config))
    child = lab.start(NAME, [str(lab.settings.binary), "serve", "--config", file], measured=True)
    lab.when_ready(Server(child, admin_port, "http"))
    server = Server(child, port)
    _check_refusals(lab, server)
    return server


def _check_refusals(lab: Lab, server: Server) -> None:
    """A gateway that let everyone in would look fast."""
    stranger = identities.service_account_token(lab, "stranger")
    unsigned = identities.service_account_token(lab).rpartition(".")[0]
    missigned = f"{unsigned}.{stranger.rpartition('.')[2]}"
    for what, token, expected in [
        ("a wrong signature", missigned, 401),
        ("no role", stranger, 403),
    ]:
        status, _ = lab.call(server, identities.PODS, headers=identities.bearer(token))
        if status != expected:
            raise BenchError(f"the gateway answered {status} to {what}, not {expected}")
