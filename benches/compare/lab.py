"""What a scenario works with: its sizes, a scratch folder, certificates and children."""

from __future__ import annotations

import http.client
import json
import os
import ssl
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import pki
from .processes import LOOPBACK, PATIENCE, BenchError, Child, Server


@dataclass(frozen=True)
class Sizes:
    rounds: int = 7
    # Most scenarios have fewer, to keep a whole run short.
    side_rounds: int = 3
    round_seconds: float = 1
    warm_seconds: float = 0.7
    first_requests: int = 3_000
    counted_requests: int = 10_000
    bindings: int = 10_000
    edited_bindings: int = 100_000
    reloads: int = 20
    others_tokens: Sequence[int] = (3_000, 30_000)
    token_lists: int = 1_000
    tokens: int = 100_000
    token_requests: int = 100_000
    watches: int = 10_000
    revocations: int = 100
    # One streams.reviewInterval, in which every watch is reviewed once.
    churn_seconds: float = 10
    namespaces: int = 10_000
    clusters: int = 200
    # A limit of 5% needs more than side_rounds.
    fleet_rounds: int = 25
    idle_seconds: float = 3
    bulk_bytes: int = 500_000_000
    latency_rate: int = 1_000
    modest_rate: int = 200
    # What flow control lets the other user send each second.
    allowances: Sequence[int] = (50, 250)
    flood_rate: int = 1_000
    archived_events: int = 10_000_000
    shells: int = 1_000
    keystrokes: int = 300
    shell_bytes: int = 300_000_000
    event_rounds: int = 5
    event_watches: int = 100
    events: int = 300
    cut_seconds: float = 15
    # The kubelet kills a static pod so long after SIGTERM.
    grace_seconds: float = 30
    # An API server sends each watch a bookmark about once a minute.
    bookmark_seconds: float = 65


QUICK = Sizes(
    rounds=1,
    side_rounds=1,
    round_seconds=1,
    warm_seconds=0.5,
    first_requests=300,
    counted_requests=500,
    bindings=100,
    edited_bindings=2_000,
    reloads=2,
    others_tokens=(100, 300),
    token_lists=200,
    tokens=500,
    token_requests=2_000,
    watches=300,
    revocations=3,
    churn_seconds=1,
    namespaces=50,
    clusters=5,
    fleet_rounds=1,
    idle_seconds=1,
    bulk_bytes=20_000_000,
    latency_rate=50,
    modest_rate=40,
    allowances=(50,),
    flood_rate=300,
    archived_events=40_000,
    shells=30,
    keystrokes=30,
    shell_bytes=10_000_000,
    event_rounds=1,
    event_watches=50,
    events=50,
    cut_seconds=2,
    grace_seconds=2,
    bookmark_seconds=1,
)


@dataclass(frozen=True)
class Settings:
    binary: Path
    # With this, `binary` is taken for the dist build, and each is held to its own targets.
    release_binary: Path | None
    sizes: Sizes
    peers: Sequence[str]
    proxy_core: int
    other_cores: Sequence[int]
    out: Path
    older_binary: Path | None = None


class Lab:
    def __init__(self, settings: Settings, folder: Path, cleanup: ExitStack) -> None:
        self.settings, self.sizes, self.folder = settings, settings.sizes, folder
        self._cleanup = cleanup
        self._started = 0
        pki.create(folder)

    def path(self, name: str) -> str:
        return str(self.folder / name)

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return self.path(name)

    def start(
        self,
        name: str,
        command: Sequence[str],
        *,
        measured: bool = False,
        threads: int = 1,
        unpinned: bool = False,
        gently: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> Child:
        """Starts a child that ends with the lab. Only measured ones get the proxy's core.

        A measured child with more threads than one shares as many further cores with the load.
        """
        every = [self.settings.proxy_core, *self.settings.other_cores]
        cores = set(every if unpinned else every[:threads] if measured else every[1:])
        self._started += 1
        child = Child(name, command, self.folder / f"{self._started}.log", cores, env or {}, gently)
        self._cleanup.callback(child.stop)
        return child

    def tls(self, protocol: str = "http/1.1", client: str | None = None) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.path("ca.crt"))
        context.set_alpn_protocols([protocol])
        if client:
            context.load_cert_chain(self.path(f"{client}.pem"))
        return context

    def call(
        self,
        server: Server,
        path: str,
        body: object = None,
        *,
        headers: Mapping[str, str] | None = None,
        client: str | None = None,
    ) -> tuple[int, bytes]:
        """One GET, or one POST of JSON, on a connection of its own."""
        connection = http.client.HTTPConnection(LOOPBACK, server.port, PATIENCE)
        if server.scheme == "https":
            connection = http.client.HTTPSConnection(
                LOOPBACK, server.port, timeout=PATIENCE, context=self.tls(client=client)
            )
        with closing(connection):
            if body is None:
                connection.request("GET", path, headers=headers or {})
            else:
                sent = {"Content-Type": "application/json", **(headers or {})}
                connection.request("POST", path, json.dumps(body), sent)
            reply = connection.getresponse()
            return reply.status, reply.read()

    def post(self, server: Server, path: str, body: object, client: str | None = None) -> bytes:
        status, reply = self.call(server, path, body, client=client)
        if status not in (200, 201):
            raise BenchError(f"{server.child.name} answered {status} to POST {path}: {reply!r}")
        return reply

    def when_ready(
        self, server: Server, path: str = "/readyz", client: str | None = None
    ) -> Server:
        server.child.wait_until(lambda: self.call(server, path, client=client)[0] == 200)
        return server


@contextmanager
def open_lab(settings: Settings) -> Iterator[Lab]:
    os.sched_setaffinity(0, settings.other_cores)
    with tempfile.TemporaryDirectory(prefix="propylon-bench-") as folder, ExitStack() as cleanup:
        yield Lab(settings, Path(folder), cleanup)
