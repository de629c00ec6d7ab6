"""The command line of scripts/bench."""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from . import (
    activity,
    bulk,
    cost,
    fleet,
    growth,
    instructions,
    latency,
    projects,
    report,
    resumption,
    revocation,
    rolling,
    shells,
    watches,
)
from .lab import QUICK, Lab, Settings, Sizes, open_lab
from .peers import PEERS
from .processes import ROOT, BenchError, program, say
from .results import Result

CONTROL_PLANE = ["etcd", "kube-apiserver"]
CLIENTS = ["kubectl", "kube-controller-manager"]
# Each with the programs that it needs, so that a missing one shows before minutes are spent.
SCENARIOS: dict[str, tuple[Callable[[Lab], Result], Sequence[str]]] = {
    "cpu": (cost.cpu, ["haproxy", "h2load", "wrk"]),
    "threads": (cost.threads, ["haproxy", "h2load", "wrk"]),
    "instructions": (instructions.instructions, ["haproxy", "h2load", "wrk"]),
    "credentials": (cost.credentials, ["haproxy", "h2load", "wrk", "etcd"]),
    "tokens": (cost.tokens, ["haproxy", "wrk", "etcd"]),
    "token-lists": (growth.token_lists, ["haproxy", "etcd"]),
    "reloads": (growth.reloads, ["haproxy"]),
    "policy-edits": (growth.policy_edits, ["haproxy"]),
    "watches": (watches.watches, CONTROL_PLANE),
    "watch-events": (resumption.events, CONTROL_PLANE),
    "watch-moves": (resumption.moves, CONTROL_PLANE),
    "rolling": (rolling.rolling, ["haproxy", *CLIENTS, *CONTROL_PLANE]),
    "outages": (rolling.outages, ["haproxy", *CLIENTS, *CONTROL_PLANE]),
    "shells": (shells.shells, CONTROL_PLANE),
    "activity": (activity.activity, ["haproxy"]),
    "revocation": (revocation.revocation, CONTROL_PLANE),
    "projects": (projects.projects, CONTROL_PLANE),
    "fleet": (fleet.fleet, ["haproxy", "h2load", "wrk", *CONTROL_PLANE]),
    "bulk": (bulk.bulk, ["haproxy", "h2load"]),
    "latency": (latency.latency, ["haproxy", *CONTROL_PLANE]),
    "fairness": (latency.fairness, ["h2load", *CONTROL_PLANE]),
}
MAX_HOLD_SECONDS = 600


def names_among(known: Collection[str], text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    for name in names:
        if name not in known:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
    return names


def executable(text: str) -> Path:
    if not (Path(text).is_file() and os.access(text, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measures the gateway on loopback, against other proxies and its targets. "
        "Needs Linux, two cores and an otherwise idle machine.",
        epilog="Exit codes: 0 measured, whether or not the targets were met; "
        "1 a measurement failed; 2 wrong usage.",
    )
    add = parser.add_argument
    for flag, known in (("--only", SCENARIOS), ("--peers", PEERS)):
        add(
            flag,
            type=partial(names_among, known),
            default=list(known),
            metavar="NAME,...",
            help=f"default: {','.join(known)}",
        )
    add("--binary", type=executable, metavar="PATH", help="default: what scripts/dist builds")
    add(
        "--release-binary",
        type=executable,
        metavar="PATH",
        help="a plain release build, for the cpu scenario; default: built unless --binary is given",
    )
    add(
        "--older-binary",
        type=executable,
        metavar="PATH",
        help="an earlier version, built the same way, for the watch-events scenario",
    )
    add("--quick", action="store_true", help="tiny loads, to try the script itself")
    add("--out", type=Path, default=ROOT / "target/bench", metavar="DIR", help="for the results")
    add(
        "--hold",
        choices=cost.HOLDS,
        metavar="LOAD",
        help="only keep one load of the cpu scenario running, and print the proxy's pid: "
        + ", ".join(cost.HOLDS),
    )
    add("--seconds", type=float, default=30, metavar="N", help="how long to hold; default: 30")
    arguments = parser.parse_args()
    if not 1 <= arguments.seconds <= MAX_HOLD_SECONDS:
        parser.error(f"--seconds must be from 1 to {MAX_HOLD_SECONDS}")
    return arguments


def build_dist() -> Path:
    done = subprocess.run([ROOT / "scripts/dist"], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise BenchError("scripts/dist could not build the gateway")
    return Path(done.stdout.strip())


def build_release() -> Path:
    command = [
        "cargo",
        "build",
        "--release",
        "--locked",
        "--message-format=json-render-diagnostics",
    ]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    # Cargo knows where the binary is, whatever CARGO_TARGET_DIR says.
    for message in map(json.loads, [] if done.returncode else done.stdout.splitlines()):
        if message.get("executable") and message["target"]["name"] == "propylon":
            return Path(message["executable"])
    raise BenchError("cargo could not build the gateway")


def run(arguments: argparse.Namespace) -> bool:
    if not hasattr(os, "sched_getaffinity") or len(cores := sorted(os.sched_getaffinity(0))) < 2:
        raise BenchError("this needs Linux and two cores: one for the proxy, one for the load")
    chosen = ["cpu"] if arguments.hold else arguments.only
    peers = arguments.peers if "cpu" in chosen and not arguments.hold else []
    for name in ["openssl", *peers, *(need for one in chosen for need in SCENARIOS[one][1])]:
        program(name)
    release = arguments.release_binary
    if peers and not (release or arguments.binary):
        release = build_release()
    binary = arguments.binary or build_dist()
    sizes = QUICK if arguments.quick else Sizes()
    # The first core tends to take the interrupts.
    settings = Settings(
        binary,
        release,
        sizes,
        arguments.peers,
        cores[-1],
        cores[:-1],
        arguments.out,
        arguments.older_binary,
    )
    if arguments.hold:
        with open_lab(settings) as lab:
            cost.hold(lab, arguments.hold, arguments.seconds)
        return True

    conditions = report.conditions(settings, peers)
    results = {}
    for name in chosen:
        say(f"{name}: running")
        started = time.monotonic()
        try:
            with open_lab(settings) as lab:
                results[name] = SCENARIOS[name][0](lab)
            say(f"{name}: done in {time.monotonic() - started:.0f} s")
        except (BenchError, OSError) as error:
            say(f"{name}: failed: {error}")
    failed = [name for name in chosen if name not in results]
    if failed:
        conditions["failed scenarios"] = ", ".join(failed)
    print(report.write(arguments.out, results, conditions, sizes), end="")
    say(f"wrote {arguments.out}")
    return not failed


def main() -> int:
    arguments = parse_arguments()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Unwinding stops the children and removes the keys.
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        return 0 if run(arguments) else 1
    except (BenchError, OSError) as error:
        say(str(error))
        return 1


if __name__ == "__main__":
    sys.exit(main())
