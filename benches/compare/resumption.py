"""What resumable watches cost for each event and while idle, and how soon they move."""

from __future__ import annotations

import select
import time
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial
from statistics import median

from . import cluster, gateway, identities
from .cluster import Admin
from .http2 import Connection
from .identities import PODS
from .lab import Lab
from .processes import PATIENCE, BenchError, Server, free_port
from .results import Result, Row, at_most, below, interleave
from .watches import PER_CONNECTION, SETTLE_SECONDS, check_open, open_some

ENCODINGS = {"JSON": "application/json", "protobuf": "application/vnd.kubernetes.protobuf"}
# Each event holds this once, in either encoding.
MARK = b"a-change-made-at-"


class Watchers:
    """Watches of the pods from now on, which count their events."""

    def __init__(
        self, lab: Lab, server: Server, token: str, admin: Admin, count: int, accept: str
    ) -> None:
        self._stack, self._count = ExitStack(), count
        self._connections: list[Connection] = []
        self._events: Counter[tuple[int, int]] = Counter()
        self._tails: dict[tuple[int, int], bytes] = {}
        self._changes = self._received = self.bytes = 0
        # Like an informer's, they have a deadline.
        path = f"{PODS}?watch=1&timeoutSeconds=600&resourceVersion={admin.version(PODS)}"
        for opened in range(0, count, PER_CONNECTION):
            connection = Connection(lab, server, path, token, accept, partial(self._read, opened))
            self._connections.append(self._stack.enter_context(closing(connection)))
            open_some(connection, min(PER_CONNECTION, count - opened))
            self.check_open()

    def close(self) -> None:
        self._stack.close()

    def check_open(self) -> None:
        check_open(self._connections)

    def change(self, admin: Admin) -> None:
        """Changes the pod, and waits until each watch has had that event, and only once."""
        note = f"{MARK.decode()}{time.time_ns()}"
        admin.patch(f"{PODS}/sample", {"metadata": {"annotations": {"note": note}}})
        self._changes += 1
        deadline = time.monotonic() + PATIENCE
        while (missing := self._changes * self._count - self._received) > 0:
            if time.monotonic() > deadline:
                raise BenchError(f"{missing} of {self._count} watches did not get an event")
            check_open(select.select(self._connections, [], [], 1)[0])
        if set(self._events.values()) != {self._changes}:
            raise BenchError("a watch got an event twice")

    def _read(self, connection: int, stream: int, data: bytes) -> None:
        key = connection, stream
        text = self._tails.get(key, b"") + data
        self._tails[key] = text[1 - len(MARK) :]
        if found := text.count(MARK):
            self._events[key] += found
            self._received += found
        self.bytes += len(data)


def events(lab: Lab) -> Result:
    upstream = _cluster_with_pod(lab)
    token = upstream.tokens[identities.ACCOUNT]
    start = partial(gateway.start, lab, upstream.api, mirrors=True)
    servers = {
        "resumption": start(),
        "resumeWatches: false": start(sections={"streams": {"resumeWatches": False}}),
    }
    if lab.settings.older_binary:
        servers["the older binary"] = start(binary=lab.settings.older_binary)
    count, result, event_bytes = lab.sizes.event_watches * lab.sizes.events, Result(), {}

    def microseconds(server: Server, accept: str) -> float:
        with (
            closing(Admin(lab, upstream.api)) as admin,
            closing(Watchers(lab, server, token, admin, lab.sizes.event_watches, accept)) as open_,
        ):
            open_.change(admin)
            event_bytes[accept] = open_.bytes // lab.sizes.event_watches
            before = server.child.cpu_seconds()
            for _ in range(lab.sizes.events):
                open_.change(admin)
            if not (used := server.child.cpu_seconds() - before):
                raise BenchError("the events took too little CPU time to count")
            return used / count * 1e6

    for encoding, accept in ENCODINGS.items():
        runs = {name: partial(microseconds, server, accept) for name, server in servers.items()}
        costs = interleave(runs, lab.sizes.event_rounds)
        result.samples[f"{encoding}_us"] = dict(costs)
        own = costs.pop("resumption")
        for name, other in costs.items():
            ratio = median(a / b for a, b in zip(own, other))
            detail = (
                f"{median(own):.1f} µs against {median(other):.1f}; "
                f"events of {event_bytes[accept]:,} bytes"
            )
            measure = f"CPU for a {encoding} event, to {name}"
            result.rows.append(Row(measure, ratio, "x", below(1.2), detail))
    return result


def moves(lab: Lab) -> Result:
    upstream, port, count = _cluster_with_pod(lab), free_port(), lab.sizes.watches
    token = upstream.tokens[identities.ACCOUNT]
    # The second server starts later, so that every watch is on the first.
    server = gateway.start(lab, upstream.api, mirrors=True, further_servers=[port])
    time.sleep(SETTLE_SECONDS)
    idle = server.child.resident_kib()
    with ExitStack() as stack:
        admin = stack.enter_context(closing(Admin(lab, upstream.api)))
        watchers = Watchers(lab, server, token, admin, count, ENCODINGS["JSON"])
        stack.callback(watchers.close)

        def kib_each() -> float:
            time.sleep(SETTLE_SECONDS)
            watchers.check_open()
            return (server.child.resident_kib() - idle) / count

        opened = kib_each()
        second = cluster.api_server(lab, upstream.etcd, port)

        def is_ready() -> bool:
            watchers.check_open()
            return lab.call(second, "/readyz", client="admin")[0] == 200

        second.child.wait_until(is_ready)
        admin = stack.enter_context(closing(Admin(lab, second)))
        # This gives each watch a version that is within the second server's history.
        watchers.change(admin)
        used = kib_each()
        started, before = time.monotonic(), server.child.cpu_seconds()
        upstream.api.child.kill()
        watchers.change(admin)
        seconds, cpu = time.monotonic() - started, server.child.cpu_seconds() - before
        moved = kib_each()

    memory = f"{used:.1f} KiB after an event to all at once; {moved:.1f} after the move"
    measure = f"from kill -9 until {count:,} watches have a later event"
    rows = [
        Row(f"each of {count:,} idle resumable watches", opened, "KiB", below(12), memory),
        Row(measure, seconds, "s", at_most(10), f"{cpu:.1f} s of the gateway's CPU"),
    ]
    return Result(rows, {"idle_kib": idle, "kib_each": [opened, used, moved]})


def _cluster_with_pod(lab: Lab) -> cluster.Cluster:
    upstream = cluster.start(lab)
    env = [{"name": f"SETTING_{index}", "value": f"value-{index}"} for index in range(20)]
    container = {"name": "main", "image": "registry.example/shop/orders:1.2.3", "env": env}
    pod = {
        "metadata": {"name": "sample", "labels": {"app": "orders", "tier": "backend"}},
        "spec": {"serviceAccountName": identities.ACCOUNT, "containers": [container]},
    }
    lab.post(upstream.api, PODS, pod, "admin")
    return upstream
