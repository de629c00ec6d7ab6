"""Load from h2load and wrk, with the status of every reply checked."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from .lab import Lab
from .processes import PATIENCE, BenchError, Server, program

HTTP2, HTTP1 = "h2", "http/1.1"
LABELS = {HTTP2: "HTTP/2", HTTP1: "HTTP/1.1"}
HTTP1_CONNECTIONS = 32
SHAPES = {HTTP2: ["-c16", "-m8"], HTTP1: ["--h1", f"-c{HTTP1_CONNECTIONS}"]}
WRK_LIMIT_SECONDS = 600


def lasting(seconds: float) -> str:
    return f"--duration={round(seconds * 1000)}ms"


class H2load:
    """One run of h2load, which starts at once."""

    def __init__(
        self, lab: Lab, server: Server, path: str, token: str | None, options: Sequence[str]
    ) -> None:
        self._target = server.child.name
        self._protocol = HTTP1 if "--h1" in options else HTTP2
        # The summary counts only classes of status; this file has each one.
        self._requests = lab.folder / "requests.tsv"
        self._requests.unlink(missing_ok=True)
        header = ["-H", f"Authorization: Bearer {token}"] if token else []
        command = [program("h2load"), *options, *header, f"--log-file={self._requests}"]
        self._child = lab.start("h2load", [*command, server.url(path)])
        self.body_bytes = 0

    def finish(self, seconds: float = 0, allowed: Collection[int] = (200,)) -> Counter[int]:
        """Waits for the end, and counts the replies by status."""
        output = self._child.finish(seconds + PATIENCE)
        with self._requests.open() as lines:
            statuses = Counter(int(line.split("\t")[1]) for line in lines)
        if not statuses or not set(statuses) <= set(allowed):
            raise self._child.failure(f"got these statuses from {self._target}: {dict(statuses)}")
        counts = re.search(r"(\d+) failed, (\d+) errored, (\d+) timeout", output)
        refused = sum(count for status, count in statuses.items() if status != 200)
        if not counts or tuple(map(int, counts.groups())) != (refused, 0, 0):
            raise self._child.failure(f"lost requests to {self._target}")
        if not re.search(f"Application protocol: {self._protocol}", output):
            raise self._child.failure(f"did not speak {self._protocol} with {self._target}")
        self.body_bytes = int(re.findall(r"\((\d+)\) data", output)[0])
        return statuses

    def slowest_seconds(self) -> float:
        with self._requests.open() as lines:
            return max(int(line.split("\t")[2]) for line in lines) / 1e6


def saturate(
    lab: Lab, server: Server, path: str, token: str | None, protocol: str, seconds: float
) -> int:
    """Keeps the standard number of requests in flight, and returns how many were answered."""
    run = H2load(lab, server, path, token, [*SHAPES[protocol], lasting(seconds)])
    return run.finish(seconds)[200]


def cycle_tokens(lab: Lab, server: Server, path: str, tokens_file: str, count: int) -> int:
    """Sends `count` HTTP/1.1 requests that take their tokens from a file in turn."""
    script = Path(__file__).with_name("tokens.lua")
    options = ["-t1", f"-c{HTTP1_CONNECTIONS}", f"-d{WRK_LIMIT_SECONDS}", "-s", str(script)]
    command = [program("wrk"), *options, server.url(path), "--", tokens_file, str(count)]
    output = lab.start("wrk", command).finish(WRK_LIMIT_SECONDS + PATIENCE)
    if f"answered {count}\n" not in output:
        raise BenchError(f"wrk did not get {count} replies:\n{output}")
    return count
