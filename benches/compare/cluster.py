"""A real etcd and kube-apiserver."""

from __future__ import annotations

import http.client
import json
from collections.abc import Mapping
from dataclasses import dataclass

from . import identities
from .identities import NAMESPACE, RBAC
from .lab import Lab
from .processes import LOOPBACK, PATIENCE, BenchError, Server, free_port, program

CORE = f"/api/v1/namespaces/{NAMESPACE}"
# Answered from the watch cache, so that etcd's timing stays out of the figures.
CONFIG_MAP = f"{CORE}/configmaps/sample?resourceVersion=0"


@dataclass(frozen=True)
class Cluster:
    api: Server
    etcd: Server
    # By service account. The gateway and the API server both accept them.
    tokens: Mapping[str, str]


class Admin:
    """One connection to the API server, so that no handshake is timed."""

    def __init__(self, lab: Lab, api: Server) -> None:
        context = lab.tls(client="admin")
        self._connection = http.client.HTTPSConnection(
            LOOPBACK, api.port, timeout=PATIENCE, context=context
        )

    def close(self) -> None:
        self._connection.close()

    def create(self, path: str, body: identities.Object) -> str:
        """Returns the new object's UID."""
        return str(json.loads(self._call("POST", path, json.dumps(body)))["metadata"]["uid"])

    def delete(self, path: str) -> None:
        self._call("DELETE", path, None)

    def patch(self, path: str, body: identities.Object) -> None:
        self._call("PATCH", path, json.dumps(body))

    def version(self, path: str) -> str:
        return str(json.loads(self._call("GET", path, None))["metadata"]["resourceVersion"])

    def _call(self, method: str, path: str, body: str | None) -> bytes:
        kind = "merge-patch+json" if method == "PATCH" else "json"
        self._connection.request(method, path, body, {"Content-Type": f"application/{kind}"})
        reply = self._connection.getresponse()
        if reply.status not in (200, 201):
            raise BenchError(f"the API server answered {reply.status} to {method} {path}")
        return reply.read()


def etcd(lab: Lab) -> Server:
    port = free_port()
    clients, peers = f"http://{LOOPBACK}:{port}", f"http://{LOOPBACK}:{free_port()}"
    flags = {
        "data-dir": f"etcd-{port}",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
        "max-txn-ops": identities.BATCH,
        # As kubeadm sets it. Without it, the bookmarks of a quiet resource do not advance.
        "experimental-watch-progress-notify-interval": "5s",
    }
    return lab.when_ready(_start(lab, "etcd", flags, port, "http"), "/health")


def api_server(lab: Lab, store: Server, port: int) -> Server:
    """Does not wait for it to be ready."""
    flags = {
        "bind-address": LOOPBACK,
        "advertise-address": LOOPBACK,
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "etcd-servers": store.url(),
        "service-cluster-ip-range": "10.96.0.0/24",
        "tls-cert-file": "server.crt",
        "tls-private-key-file": "server.key",
        "client-ca-file": "ca.crt",
        "authorization-mode": "RBAC",
        "service-account-issuer": identities.ISSUER,
        "service-account-key-file": "sa.pub",
        "service-account-signing-key-file": "sa.key",
        "requestheader-client-ca-file": "front-proxy-ca.crt",
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-uid-headers": "X-Remote-Uid",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
    }
    return _start(lab, "kube-apiserver", flags, port, "https")


def start(lab: Lab) -> Cluster:
    store = etcd(lab)
    api = lab.when_ready(api_server(lab, store, free_port()), client="admin")

    def create(path: str, body: identities.Object) -> str:
        return str(json.loads(lab.post(api, path, body, "admin"))["metadata"]["uid"])

    create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    create(f"{CORE}/configmaps", {"metadata": {"name": "sample"}, "data": {"text": "x" * 700}})
    create(f"/apis/{RBAC}/v1/clusterroles", identities.reader_role())
    create(f"/apis/{RBAC}/v1/namespaces/{NAMESPACE}/rolebindings", identities.callers_binding())
    tokens = {}
    for name in (identities.ACCOUNT, identities.FLOODER):
        uid = create(f"{CORE}/serviceaccounts", {"metadata": {"name": name}})
        tokens[name] = identities.service_account_token(lab, name, uid)
    headers = identities.bearer(tokens[identities.FLOODER])
    api.child.wait_until(lambda: lab.call(api, CONFIG_MAP, headers=headers)[0] == 200)
    return Cluster(api, store, tokens)


def _start(lab: Lab, name: str, flags: Mapping[str, object], port: int, scheme: str) -> Server:
    command = [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
    # On one core, the API server is saturated by 1,000 requests a second.
    return Server(lab.start(name, command, unpinned=True), port, scheme)
