"""How long one user's day takes to find in a busy archive, and how much memory."""

from __future__ import annotations

import json
import os
import subprocess
import time

from . import gateway, haproxy, identities
from .identities import RBAC
from .lab import Lab
from .processes import ROOT, BenchError
from .results import Result, Row, below

GROUP = "access.propylon.internal"
QUERY = f"/apis/{GROUP}/v1/activities?user=user-7&since=24h&reads=true"
# Half of the events are shared equally by 2,000 people.
EVENTS_FOR_EACH_OWN = 4_000


def activity(lab: Lab) -> Result:
    count = lab.sizes.archived_events
    _fill(lab, count)
    server = gateway.start(
        lab,
        haproxy.static_upstream(lab),
        policy_file=lab.write("auditor.yaml", identities.as_documents(_policy())),
        sections={"archive": {"folder": lab.path("archive")}},
    )
    headers = identities.bearer(identities.service_account_token(lab))
    before = server.child.resident_kib()
    server.child.reset_peak()
    times = []
    for _ in range(lab.sizes.side_rounds):
        started = time.monotonic()
        status, reply = lab.call(server, QUERY, headers=headers)
        times.append(time.monotonic() - started)
        if status != 200 or len(json.loads(reply)["items"]) != count // EVENTS_FOR_EACH_OWN:
            raise BenchError(f"the query did not find the user's events: {status} {reply[:300]!r}")
    growth = (server.child.peak_kib() - before) / 1024
    measure = f"slowest search for one user's day among {count:,} events, in a folder"
    rows = [
        Row(measure, max(times), "s", below(2), f"{count // EVENTS_FOR_EACH_OWN:,} found"),
        Row("growth of peak memory in those searches", growth, "MiB", below(128)),
    ]
    return Result(rows, {"seconds": times})


def _fill(lab: Lab, count: int) -> None:
    """The micro-benchmarks' program has the gateway's own code for writing and merging."""
    wanted = {"PROPYLON_BENCH_ARCHIVE": lab.path("archive"), "PROPYLON_BENCH_EVENTS": str(count)}
    cores = {lab.settings.proxy_core, *lab.settings.other_cores}
    done = subprocess.run(
        ["cargo", "bench", "--locked", "--bench", "micro"],
        cwd=ROOT,
        env={**os.environ, **wanted},
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    if done.returncode:
        raise BenchError("cargo bench could not fill the archive")


def _policy() -> list[identities.Object]:
    common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "auditor"}}
    rule = {"apiGroups": [GROUP], "resources": ["activities"], "verbs": ["list"]}
    account = {"name": identities.ACCOUNT, "namespace": identities.NAMESPACE}
    return [
        {**common, "kind": "ClusterRole", "rules": [rule]},
        {
            **common,
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "auditor"},
            "subjects": [{"kind": "ServiceAccount", **account}],
        },
    ]
