"""Load from h2load and wrk, with the status of every reply checked."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from .lab import Lab
from .processes import PATIENCE, Server, program

HTTP2, HTTP1 = "h2", "http/1.1"
LABELS = {HTTP2: "HTTP/2", HTTP1: "HTTP/1.1"}
HTTP1_CONNECTIONS = 32
MIN_REQUESTS = 256


class H2load:
    """One run of h2load, which starts at once.

    It is bounded by count: a timed run abandons the requests in flight, and can hang as it ends.
    """

    def __init__(
        self,
        lab: Lab,
        server: Server,
        path: str,
        token: str,
        count: int,
        options: Sequence[str],
    ) -> None:
        self._target, self._count = server.child.name, count
        # The summary counts only classes of status; this file has each one.
        self._requests = lab.folder / "requests.tsv"
        self._requests.unlink(missing_ok=True)
        header = ["-H", f"Authorization: Bearer {token}"] if token else []
        command = [
            program("h2load"),
            f"-n{count}",
            *options,
            *header,
            f"--log-file={self._requests}",
        ]
        self._child = lab.start("h2load", [*command, server.url(path)])
        self.body_bytes = 0
        self.seconds = 0.0

    def finish(self, seconds: float = 0, allowed: Collection[int] = (200,)) -> Counter[int]:
        """Waits for the end, and counts the replies by status."""
        output = self._child.finish(seconds + PATIENCE)
        with self._requests.open() as lines:
            rows = [[int(cell) for cell in line.split("\t")[:3]] for line in lines]
        statuses = Counter(status for _, status, _ in rows)
        if sum(statuses.values()) != self._count or not set(statuses) <= set(allowed):
            raise self._child.failure(f"got these statuses from {self._target}: {dict(statuses)}")
        counts = re.search(r"(\d+) failed, (\d+) errored, (\d+) timeout", output)
        refused = sum(count for status, count in statuses.items() if status != 200)
        if not counts or tuple(map(int, counts.groups())) != (refused, 0, 0):
            raise self._child.failure(f"lost requests to {self._target}")
        if f"Application protocol: {HTTP2}" not in output:
            raise self._child.failure(f"did not speak HTTP/2 with {self._target}")
        self.body_bytes = int(re.findall(r"\((\d+)\) data", output)[0])
        first = min(start for start, _, _ in rows)
        self.seconds = (max(start + took for start, _, took in rows) - first) / 1e6
        return statuses


def saturate(
    lab: Lab,
    server: Server,
    path: str,
    tokens: Sequence[str],
    protocol: str,
    count: int,
    seconds: float = 0,
) -> float:
    """Sends `count` requests as fast as they are answered, and returns the time taken.

    HTTP/1.1 takes the tokens in turn; HTTP/2 takes only one. `seconds` extends the time limit.
    """
    if protocol == HTTP2:
        (token,) = tokens
        run = H2load(lab, server, path, token, count, ["-c16", "-m8"])
        run.finish(seconds)
        return run.seconds
    # Not h2load: it sees no status in an HTTP/1.1 reply without a reason phrase, like HAProxy's.
    limit = round(seconds + PATIENCE)
    script = str(Path(__file__).with_name("requests.lua"))
    options = ["-t1", f"-c{HTTP1_CONNECTIONS}", f"-d{limit}", "-s", script, server.url(path)]
    tokens_file = lab.write("tokens", "\n".join(tokens) + "\n")
    arguments = [tokens_file, str(count), str(HTTP1_CONNECTIONS)]
    started = time.monotonic()
    wrk = lab.start(f"wrk on {server.child.name}", [program("wrk"), *options, "--", *arguments])
    if f"answered {count}\n" not in wrk.finish(limit + PATIENCE):
        raise wrk.failure(f"did not get {count} replies in {limit} s")
    return time.monotonic() - started
