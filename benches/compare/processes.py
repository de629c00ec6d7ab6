"""Child processes: finding them, pinning them, reading their counters and stopping them."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LOOPBACK = "127.0.0.1"
PATIENCE = 120
DEBIAN_PACKAGES = {
    "h2load": "nghttp2-client",
    "haproxy": "haproxy",
    "nginx": "nginx-light",
    "openssl": "openssl",
    "wrk": "wrk",
}
PR_SET_PDEATHSIG = 1

_ports_given: set[int] = set()


class BenchError(Exception):
    """A measurement could not be made, or would not be true."""


def say(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


def program(name: str) -> str:
    """The path of a program in .tools, where it is installed or linked if need be."""
    path, package = ROOT / ".tools/bin" / name, DEBIAN_PACKAGES.get(name)
    script, what = ("debian-tools", f"{name}:{package}") if package else ("tools", name)
    if not path.exists() and subprocess.call([ROOT / "scripts" / script, what]):
        raise BenchError(f"scripts/{script} could not install {name}")
    return str(path)


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind((LOOPBACK, 0))
            port: int = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def cpu_seconds_in(stat: str) -> float:
    after_name = stat.rpartition(")")[2].split()
    return (int(after_name[11]) + int(after_name[12])) / os.sysconf("SC_CLK_TCK")


class Child:
    """A process whose output goes to a file."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        log: Path,
        cores: set[int],
        env: Mapping[str, str],
        stops_gently: bool = False,
    ) -> None:
        self._stops_gently = stops_gently
        prctl = ctypes.CDLL(None).prctl

        def prepare() -> None:
            # Covers the one ending that this script cannot handle itself: SIGKILL.
            prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
            os.sched_setaffinity(0, cores)

        self.name, self.log = name, log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command,
                cwd=log.parent,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=prepare,
            )
        self.pid = self.process.pid

    def failure(self, what: str) -> BenchError:
        tail = self.log.read_text(errors="replace")[-2000:].strip()
        return BenchError(f"{self.name} {what}. Its output ends:\n{tail}")

    def check_running(self) -> None:
        if (status := self.process.poll()) is not None:
            raise self.failure(f"exited with status {status}")

    def wait_until(self, ready: Callable[[], bool], interval: float = 0.1) -> None:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            self.check_running()
            try:
                if ready():
                    return
            except OSError:
                pass
            time.sleep(interval)
        raise self.failure(f"was not ready after {PATIENCE} s")

    def finish(self, seconds: float) -> str:
        """Waits for a successful exit and returns the output."""
        try:
            status = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not finish in {seconds:.0f} s") from None
        if status:
            raise self.failure(f"exited with status {status}")
        return self.log.read_text()

    def stop(self) -> None:
        if self._stops_gently:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(PATIENCE)
        self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def cpu_seconds(self) -> float:
        """User and system time of all threads."""
        self.check_running()
        return cpu_seconds_in(Path(f"/proc/{self.pid}/stat").read_text())

    def resident_kib(self) -> int:
        return self._status("VmRSS")

    def peak_kib(self) -> int:
        return self._status("VmHWM")

    def reset_peak(self) -> None:
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")

    def _status(self, field: str) -> int:
        self.check_running()
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0])


@dataclass(frozen=True)
class Server:
    child: Child
    port: int
    scheme: str = "https"

    def url(self, path: str = "") -> str:
        return f"{self.scheme}://{LOOPBACK}:{self.port}{path}"

    def accepts(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0
