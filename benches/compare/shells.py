"""What recording costs a shell: in a keystroke's echo, in throughput and in memory."""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from statistics import median

from . import cluster, gateway, identities
from .bulk import Transfer
from .lab import Lab
from .processes import LOOPBACK, BenchError, Server, free_port
from .results import Result, Row, at_least, below, interleave, quantile
from .shell_client import SPDY, WEBSOCKET, Shell
from .watches import SETTLE_SECONDS

NOTICE = b"This session is recorded"
# Each round then spans several of the recorder's writes.
KEY_SECONDS = 0.004
# Several ticks of the clock that counts CPU time.
IDLE_SECONDS = 0.2


def shells(lab: Lab) -> Result:
    # The usual soft limit is too low for 1,000 shells.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    port = free_port()
    child = lab.start("the stand-in", [sys.executable, "-m", "compare.shell_source", str(port)])
    stand_in = lab.when_ready(Server(child, port))
    token, result = identities.service_account_token(lab), Result()
    for protocol in (WEBSOCKET, SPDY):
        _memory(lab, stand_in, token, protocol, result)
    _speed(lab, "a stand-in", stand_in, token, result)

    real = cluster.start(lab)
    _add_pod(lab, real.api, stand_in)
    _speed(lab, "an API server", real.api, real.tokens[identities.ACCOUNT], result)
    return result


def _add_pod(lab: Lab, api: Server, kubelet: Server) -> None:
    status = {
        "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}},
    }
    lab.post(api, "/api/v1/nodes", {"metadata": {"name": "node"}, "status": status}, "admin")
    spec = {
        "nodeName": "node",
        "serviceAccountName": identities.ACCOUNT,
        "containers": [{"name": "main", "image": "none"}],
    }
    lab.post(api, identities.PODS, {"metadata": {"name": "sample"}, "spec": spec}, "admin")


def _gateway(lab: Lab, upstream: Server, token: str, recorded: bool) -> Server:
    """Its policy is small, so that no heap freed after parsing hides what shells take."""
    port = free_port()
    policy = lab.write("small.yaml", identities.as_documents(identities.policy(1)))
    sections = {"recording": {}, "archive": {"folder": f"archive-{port}"}} if recorded else {}
    server = gateway.start(lab, upstream, policy_file=policy, sections=sections, port=port)
    with closing(Shell(lab, server, token, WEBSOCKET, "sh")) as shell:
        if (NOTICE in shell.greeting) != recorded:
            raise BenchError(f"with recording={recorded}, a shell began with {shell.greeting!r}")
    return server


def _memory(lab: Lab, upstream: Server, token: str, protocol: str, result: Result) -> None:
    count, added = lab.sizes.shells, {}
    for recorded in (False, True):
        server = _gateway(lab, upstream, token, recorded)
        before = server.child.resident_kib()
        with ExitStack() as stack:
            opened = [
                stack.enter_context(closing(Shell(lab, server, token, protocol, "sh")))
                for _ in range(count)
            ]
            time.sleep(SETTLE_SECONDS)
            added[recorded] = (server.child.resident_kib() - before) / 1024
            # One that had ended would take no memory.
            for shell in opened:
                shell.echo()
        server.child.stop()
    measure = f"memory for {count:,} idle recorded shells, {protocol}"
    detail = f"{added[False]:.1f} MiB unrecorded; both beyond the idle {before / 1024:.0f} MiB"
    result.rows.append(Row(measure, added[True], "MiB", below(64), detail))


def _speed(lab: Lab, what: str, upstream: Server, token: str, result: Result) -> None:
    servers = {recorded: _gateway(lab, upstream, token, recorded) for recorded in (False, True)}
    runs = {recorded: partial(_echoes, lab, one, token) for recorded, one in servers.items()}
    times = interleave(runs, lab.sizes.side_rounds)
    plain, recorded = (quantile(times[key], 0.5) for key in servers)
    detail = "; ".join(
        f"{name} {quantile(times[True], share):.2f} ms against {quantile(times[False], share):.2f}"
        for name, share in (("median", 0.5), ("p99", 0.99))
    )
    measure = f"added to a keystroke's echo, before {what}"
    result.rows.append(Row(measure, recorded - plain, "ms", below(1), detail))
    result.samples[f"echo_ms before {what}"] = {"unrecorded": times[False], "recorded": times[True]}
    for kind in ("text", "binary"):
        _throughput(lab, f"{kind} before {what}", servers, token, kind, result)
    for server in servers.values():
        server.child.stop()


def _echoes(lab: Lab, server: Server, token: str) -> list[float]:
    times = []
    with closing(Shell(lab, server, token, WEBSOCKET, "sh")) as shell:
        for _ in range(lab.sizes.keystrokes):
            time.sleep(KEY_SECONDS)
            times.append(round(shell.echo(), 4))
    return times


def _throughput(
    lab: Lab, what: str, servers: Mapping[bool, Server], token: str, kind: str, result: Result
) -> None:
    runs = {key: partial(_transfer, lab, server, token, kind) for key, server in servers.items()}
    transfers = interleave(runs, lab.sizes.side_rounds)
    plain, recorded = (median(t.megabytes_per_second for t in transfers[key]) for key in servers)
    costs = [median(t.cpu_seconds for t in transfers[key]) for key in servers]
    # Far below a whole core, something else is the limit, and the ratio flatters recording.
    busy = costs[0] * plain * 1e6 / lab.sizes.shell_bytes
    detail = (
        f"{recorded:,.0f} MB/s against {plain:,.0f}; {costs[1]:.2f} s of CPU against "
        f"{costs[0]:.2f}; unrecorded, the gateway's core is {busy:.0%} busy"
    )
    measure = f"throughput to unrecorded, {what}"
    result.rows.append(Row(measure, recorded / plain, "x", at_least(0.5), detail))
    result.samples[what] = {
        "recorded" if key else "unrecorded": [asdict(t) for t in transfers[key]] for key in servers
    }


def _transfer(lab: Lab, server: Server, token: str, kind: str) -> Transfer:
    size, child = lab.sizes.shell_bytes, server.child
    with closing(Shell(lab, server, token, WEBSOCKET, f"{kind} {size}", kind == "text")) as shell:
        before = child.cpu_seconds()
        seconds = shell.download(size)

    def is_idle() -> bool:
        used = child.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        return child.cpu_seconds() == used

    # The work of finishing a recording counts as its CPU, and must not slow the next run.
    child.wait_until(is_idle, 0)
    return Transfer(size / 1e6 / seconds, child.cpu_seconds() - before)
