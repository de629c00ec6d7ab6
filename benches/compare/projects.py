"""How long a user waits for their few projects, in a cluster of many namespaces."""

from __future__ import annotations

import json
from contextlib import closing

from . import cluster, gateway, identities, latency
from .identities import RBAC
from .lab import Lab
from .results import Result, Row, below, quantile

PROJECTS = "/apis/project.openshift.io/v1/projects"
OWN = 10
RATE = 100


def projects(lab: Lab) -> Result:
    upstream, count = cluster.start(lab), lab.sizes.namespaces
    with closing(cluster.Admin(lab, upstream.api)) as admin:
        rule = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}
        admin.create(f"/apis/{RBAC}/v1/clusterroles", {"metadata": {"name": "m"}, "rules": [rule]})
        for index in range(count):
            name = f"project-{index}"
            admin.create("/api/v1/namespaces", {"metadata": {"name": name}})
            member = identities.ACCOUNT if index % (count // OWN) == 0 else name
            binding = {**identities.account_binding(member, name), "roleRef": _role("m")}
            admin.create(f"/apis/{RBAC}/v1/namespaces/{name}/rolebindings", binding)
    server = gateway.start(lab, upstream.api, mirrors=True, sign_in=True)
    token = upstream.tokens[identities.ACCOUNT]

    def listed() -> int:
        return len(
            json.loads(lab.call(server, PROJECTS, headers=identities.bearer(token))[1])["items"]
        )

    server.child.wait_until(lambda: listed() == OWN)
    times = latency.paced(lab, server, token, RATE, 2 * lab.sizes.round_seconds, PROJECTS)
    measure = f"median to list {OWN} projects among {count:,} namespaces and as many bindings"
    detail = f"p99 {quantile([times], 0.99):.2f} ms, of {len(times)}"
    return Result([Row(measure, quantile([times], 0.5), "ms", below(5), detail)], {"ms": times})


def _role(name: str) -> identities.Object:
    return {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
