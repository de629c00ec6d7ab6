"""One very large list, and one very large exec stream."""

from __future__ import annotations

import base64
import secrets
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from statistics import median

from . import gateway, haproxy, identities, source
from .lab import Lab
from .load import H2load
from .processes import LOOPBACK, PATIENCE, BenchError, Server, free_port
from .results import Result, Row, at_least, at_most, interleave

# Takes a server, a token and a size, and returns the seconds that the transfer took.
Fetch = Callable[[Lab, Server, str, int], float]


@dataclass(frozen=True)
class Transfer:
    megabytes_per_second: float
    cpu_seconds: float


def bulk(lab: Lab) -> Result:
    port = free_port()
    child = lab.start("the source", [sys.executable, "-m", "compare.source", str(port)])
    upstream = haproxy.bulk_upstream(lab, lab.when_ready(Server(child, port, "http")))
    peer = haproxy.peer(lab, upstream, bulk=True)
    token = identities.service_account_token(lab)
    result = Result()
    for kind, fetch in (("list", _list), ("exec stream", _exec)):
        # A new gateway each time, so that one kind cannot reuse memory that the other freed.
        own = gateway.start(lab, upstream)
        servers = {gateway.NAME: own, "haproxy": peer}
        for server in servers.values():
            fetch(lab, server, token, len(source.MESSAGE))
        own.child.reset_peak()
        before = own.child.resident_kib()
        runs = {name: partial(_transfer, lab, s, token, fetch) for name, s in servers.items()}
        transfers = interleave(runs, lab.sizes.side_rounds)
        peak = own.child.peak_kib()
        own.child.stop()

        speeds = [median(t.megabytes_per_second for t in transfers[name]) for name in servers]
        costs = [median(t.cpu_seconds for t in transfers[name]) for name in servers]
        detail = (
            f"{speeds[0]:,.0f} MB/s against {speeds[1]:,.0f}; "
            f"{costs[0]:.2f} s of CPU against {costs[1]:.2f}"
        )
        what = f"{lab.sizes.bulk_bytes // 10**6} MB {kind}"
        result.rows += [
            Row(f"{what}, extra peak memory", (peak - before) / 1024, "MiB", at_most(16)),
            Row(
                f"{what}, throughput to haproxy", speeds[0] / speeds[1], "x", at_least(0.8), detail
            ),
        ]
        raw = {name: [asdict(t) for t in samples] for name, samples in transfers.items()}
        result.samples[kind] = {"before_kib": before, "peak_kib": peak, **raw}
    return result


def _transfer(lab: Lab, server: Server, token: str, fetch: Fetch) -> Transfer:
    size, before = lab.sizes.bulk_bytes, server.child.cpu_seconds()
    seconds = fetch(lab, server, token, size)
    return Transfer(size / 1e6 / seconds, server.child.cpu_seconds() - before)


def _list(lab: Lab, server: Server, token: str, size: int) -> float:
    run = H2load(lab, server, f"{identities.PODS}?bytes={size}", token, 1, [])
    run.finish()
    if run.body_bytes != size:
        raise BenchError(f"{server.child.name} passed {run.body_bytes} of {size} bytes of a list")
    return run.seconds


def _exec(lab: Lab, server: Server, token: str, size: int) -> float:
    head = [
        f"GET {identities.PODS}/sample/exec?command=cat&stdout=true&bytes={size} HTTP/1.1",
        f"Host: {LOOPBACK}:{server.port}",
        f"Authorization: Bearer {token}",
        "Connection: Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Protocol: v5.channel.k8s.io",
        f"Sec-WebSocket-Key: {base64.b64encode(secrets.token_bytes(16)).decode()}",
    ]
    plain = socket.create_connection((LOOPBACK, server.port), PATIENCE)
    with lab.tls().wrap_socket(plain, server_hostname=LOOPBACK) as tls, tls.makefile("rb") as reply:
        started = time.monotonic()
        tls.sendall("\r\n".join([*head, "", ""]).encode())
        if not (status := reply.readline()).startswith(b"HTTP/1.1 101"):
            raise BenchError(f"{server.child.name} answered an upgrade with {status!r}")
        while reply.readline().strip():
            pass
        buffer, left = memoryview(bytearray(1 << 20)), size
        while left:
            count = reply.readinto(buffer[:left])
            if not count or time.monotonic() > started + PATIENCE:
                raise BenchError(f"{server.child.name} left {left} of {size} bytes of exec unsent")
            left -= count
        return time.monotonic() - started
