"""The gateway under test, with defaults wherever the scenario allows."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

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
    mirrors: bool = False,
    sign_in: bool = False,
    flow_rules: Sequence[identities.Object] = (),
    policy_file: str | None = None,
    cluster_folder: str | None = None,
    threads: int = 1,
    binary: Path | None = None,
    under: Sequence[str] = (),
    further_servers: Sequence[int] = (),
    sections: Mapping[str, object] | None = None,
    port: int | None = None,
    drains: bool = False,
) -> Server:
    """With `mirrors`, it takes its policy and accounts from the upstream, not from a file.

    `further_servers` are the ports of the upstream's other servers. With `drains`, it takes the
    default time to stop.
    """
    port, admin_port = port or free_port(), free_port()
    policy_file = policy_file or lab.write(
        f"policy-{port}.yaml", identities.as_documents(identities.policy(lab.sizes.bindings))
    )
    home = cluster_sections(lab, upstream, None if mirrors else policy_file)
    ports = [upstream.port, *further_servers]
    home["upstream"]["servers"] = [f"{upstream.scheme}://{LOOPBACK}:{one}" for one in ports]
    if certificates:
        home["authentication"]["x509"] = {"clientCAFile": "user-ca.crt"}
    config: dict[str, object] = {
        "serving": {
            "bindAddress": f"{LOOPBACK}:{port}",
            "certFile": "server.crt",
            "keyFile": "server.key",
            **({} if drains else {"shutdownDelay": "0s", "shutdownTimeout": "500ms"}),
        },
        "admin": {"bindAddress": f"{LOOPBACK}:{admin_port}"},
        **home,
        "flowControl": {"rules": flow_rules},
        **(sections or {}),
    }
    if cluster_folder:
        config["clusterFolder"] = cluster_folder
    if sign_in:
        config.update(oauth={}, store={"embedded": {"path": f"store-{port}"}})
    if etcd:
        config["store"] = {"etcd": {"urls": [etcd.url()]}}
    file = lab.write(f"gateway-{port}.yaml", json.dumps(config))
    command = [*under, str(binary or lab.settings.binary), "serve", "--config", file]
    # The build that scripts/dist trains writes its profile only if it exits by itself.
    child = lab.start(NAME, command, measured=True, threads=threads, gently=True)
    lab.when_ready(Server(child, admin_port, "http"))
    server = Server(child, port)
    check_refusals(lab, server, mirrors)
    return server


def cluster_sections(
    lab: Lab, upstream: Server, policy_file: str | None
) -> dict[str, dict[str, object]]:
    """What the top level and a cluster's entry share. With no policy file, it uses mirrors."""
    mirrors = policy_file is None
    accounts = {"issuers": [identities.ISSUER], "keyFiles": [lab.path("sa.pub")], "lookup": mirrors}
    proxy = {"certFile": lab.path("front-proxy.crt"), "keyFile": lab.path("front-proxy.key")}
    sections: dict[str, dict[str, object]] = {
        "upstream": {
            "kubeconfig": _kubeconfig(lab, upstream) if mirrors else None,
            "servers": [upstream.url()],
            "caFile": lab.path("ca.crt"),
            "requestHeader": proxy,
        },
        "authentication": {"serviceAccounts": accounts},
    }
    if not mirrors:
        sections["authorization"] = {"policyFiles": [policy_file]}
    return sections


def _kubeconfig(lab: Lab, api: Server) -> str:
    user = {"client-certificate": "admin.crt", "client-key": "admin.key"}
    config = {
        "clusters": [{"name": "a", "cluster": {"server": api.url()}}],
        "users": [{"name": "a", "user": user}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    }
    return lab.write("gateway.kubeconfig", json.dumps(config))


def check_refusals(lab: Lab, server: Server, mirrors: bool, prefix: str = "") -> None:
    """A gateway that let everyone in would look fast."""
    stranger = identities.service_account_token(lab, "stranger")
    unsigned = identities.service_account_token(lab).rpartition(".")[0]
    missigned = f"{unsigned}.{stranger.rpartition('.')[2]}"
    for what, token, expected in [
        ("a wrong signature", missigned, 401),
        ("no account", stranger, 401) if mirrors else ("no role", stranger, 403),
    ]:
        status, _ = lab.call(server, prefix + identities.PODS, headers=identities.bearer(token))
        if status != expected:
            raise BenchError(f"the gateway answered {status} to {what}, not {expected}")
