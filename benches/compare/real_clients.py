"""A real controller manager and `kubectl get -w` on one route, and what their output shows."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from .identities import NAMESPACE
from .lab import Lab
from .processes import Server, program

# At verbosity 6, client-go logs each reply, and each list that has filled an informer.
REPLY = re.compile(r'"Response" verb="GET" url="([^"]+)" status="(\d*)')
LISTED = re.compile(r'"Caches populated" type="([^"]+)"')
# Longer than an informer waits before it lists again after a 410.
QUIET_SECONDS = 5


@dataclass(frozen=True)
class Harm:
    informers: int
    # The type of each list that was made again.
    lists: Sequence[str]
    watches: int
    events_made: int
    events_seen: int
    # Each event once, and in order.
    is_exact: bool
    kubectl_status: int | None


class Clients:
    def __init__(self, lab: Lab, server: Server, token: str, label: str) -> None:
        where = {"server": server.url(), "certificate-authority": lab.path("ca.crt")}
        config = {
            "clusters": [{"name": "a", "cluster": where}],
            "users": [{"name": "a", "user": {"token": token}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "current-context": "a",
        }
        flag = f"--kubeconfig={lab.write(f'{server.port}.kubeconfig', json.dumps(config))}"
        # Every route has its own manager, so none may wait to be the leader.
        manager = [program("kube-controller-manager"), flag, "--leader-elect=false"]
        manager += ["--secure-port=0", "--flex-volume-plugin-dir=plugins", "-v=6"]
        # That one would watch the gateway's own resources too, which the other routes lack.
        manager += ["--controllers=*,-garbage-collector-controller"]
        self._manager = lab.start("kube-controller-manager", manager, unpinned=True)
        kubectl = [program("kubectl"), flag, "--cache-dir=cache", "--namespace", NAMESPACE]
        kubectl += ["get", "configmaps", "--watch", "--selector", label, "--output=name"]
        self._kubectl = lab.start("kubectl", kubectl, unpinned=True)
        self._offset = self._watches = self._informers = 0
        self._lists: list[str] = []
        self._is_watching: dict[str, bool] = {}
        self._last_change = time.monotonic()

    def stop(self) -> None:
        self._manager.stop()
        self._kubectl.stop()

    def is_settled(self) -> bool:
        """Whether every informer has a watch, and has had it for a while."""
        self._manager.check_running()
        with self._manager.log.open("rb") as log:
            log.seek(self._offset)
            lines = log.read().rpartition(b"\n")[0]
        self._offset += len(lines)
        text = lines.decode(errors="replace")
        self._lists += LISTED.findall(text)
        for url, status in REPLY.findall(text):
            parts = urlsplit(url)
            query = parse_qs(parts.query)
            # Only informers name a version.
            if "watch" in query or "resourceVersion" in query:
                is_watching = "watch" in query and status == "200"
                self._is_watching[f"{parts.path} {query.get('fieldSelector')}"] = is_watching
                self._watches += is_watching
                self._last_change = time.monotonic()
        is_quiet = time.monotonic() > self._last_change + QUIET_SECONDS
        return is_quiet and set(self._is_watching.values()) == {True}

    def start_counting(self) -> None:
        self._kubectl.check_running()
        if not self._lists:
            raise self._manager.failure("logged no list")
        self._informers, self._lists, self._watches = len(self._is_watching), [], 0

    def has_seen(self, name: str) -> bool:
        return self._kubectl.process.poll() is not None or name in self._seen()

    def harm(self, made: Sequence[str]) -> Harm:
        seen, status = self._seen(), self._kubectl.process.poll()
        counts = self._informers, self._lists, self._watches
        return Harm(*counts, len(made), len(seen), seen == list(made), status)

    def _seen(self) -> list[str]:
        return re.findall(r"^configmap/(\S+)$", self._kubectl.log.read_text(), re.MULTILINE)
