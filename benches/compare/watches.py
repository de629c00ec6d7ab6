"""The memory of an idle gateway, and of idle watches on a real API server."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

from . import cluster, gateway, identities
from .http2 import Connection
from .lab import Lab
from .processes import PATIENCE, BenchError, Server
from .results import Result, Row, at_most, below

WATCH = f"{identities.PODS}?watch=1&resourceVersion=0"
PER_CONNECTION = 100
# Lets the allocator hand back what start-up or the burst of requests freed.
SETTLE_SECONDS = 2


def watches(lab: Lab) -> Result:
    upstream = cluster.start(lab)
    server = gateway.start(lab, upstream.api)
    token = upstream.tokens[identities.ACCOUNT]
    time.sleep(SETTLE_SECONDS)
    idle = server.child.resident_kib()

    with ExitStack() as stack:
        connections = open_all(lab, server, token, stack)
        time.sleep(SETTLE_SECONDS)
        watching = server.child.resident_kib()
        check_open(connections)

    count = sum(connection.accepted for connection in connections)
    detail = f"{watching / 1024:.0f} MiB in all; {len(connections)} client connections"
    rows = [
        Row("idle gateway", idle / 1024, "MiB", at_most(40), f"{lab.sizes.bindings:,} bindings"),
        Row(f"each of {count:,} idle watches", (watching - idle) / count, "KiB", below(12), detail),
    ]
    return Result(rows, {"idle_kib": idle, "watching_kib": watching, "watches": count})


def open_all(lab: Lab, server: Server, token: str, stack: ExitStack) -> list[Connection]:
    connections: list[Connection] = []
    for opened in range(0, lab.sizes.watches, PER_CONNECTION):
        connection = stack.enter_context(closing(Connection(lab, server, WATCH, token)))
        open_some(connection, min(PER_CONNECTION, lab.sizes.watches - opened))
        connections.append(connection)
        check_open(connections)
    return connections


def open_some(connection: Connection, count: int) -> None:
    for _ in range(count):
        connection.request()
    deadline = time.monotonic() + PATIENCE
    while connection.accepted < count:
        if time.monotonic() > deadline:
            raise BenchError(f"only {connection.accepted} of {count} watches opened")
        check_open([connection], 1)


def check_open(connections: Sequence[Connection], seconds: float = 0) -> None:
    """Also answers the gateway's pings."""
    if any(connection.poll(seconds) for connection in connections):
        raise BenchError("a watch ended before it was measured")
