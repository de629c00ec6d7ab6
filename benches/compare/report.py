"""The table, the raw figures and the chart."""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from . import chart
from .lab import Settings, Sizes
from .processes import PATIENCE, program
from .results import Result, Row

VERSION_ARGUMENT = {"haproxy": "-v", "nginx": "-v", "traefik": "version"}
DECIMALS = {"x": 2, "ms": 2, "lists": 0}
VERDICTS = {True: "yes", False: "**no**", None: ""}


def conditions(settings: Settings, peers: Sequence[str]) -> dict[str, str]:
    """What a reader needs to judge the figures. To be taken before the load starts."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "date": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        "processor": model[1] if model else platform.machine(),
        "cores": str(len(settings.other_cores) + 1),
        "kernel": platform.release(),
        "load average before": f"{os.getloadavg()[0]:.1f}",
        **{peer: _version(peer) for peer in peers},
    }


def write(
    folder: Path, results: Mapping[str, Result], machine: Mapping[str, str], sizes: Sizes
) -> str:
    """Replaces the files of any earlier run, and returns the table."""
    lines = ["| Scenario | Measure | Result | Target | Met | Detail |", "|---" * 6 + "|"]
    lines += [_line(name, row) for name, result in results.items() for row in result.rows]
    lines += ["", "; ".join(f"{key}: {value}" for key, value in machine.items())]
    if sizes != Sizes():
        lines += ["", "These loads were reduced, so the figures say nothing about the targets."]
    table = "\n".join(lines) + "\n"
    scenarios = {
        name: {"rows": [_fields(row) for row in result.rows], "samples": result.samples}
        for name, result in results.items()
    }
    raw = {"conditions": machine, "sizes": asdict(sizes), "scenarios": scenarios}

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.md").write_text(table, encoding="utf-8")
    (folder / "results.json").write_text(json.dumps(raw, indent=1) + "\n")
    picture = folder / "cpu.svg"
    picture.unlink(missing_ok=True)
    if "cpu" in results:
        picture.write_text(chart.draw(results["cpu"].bars, sizes.bindings), encoding="utf-8")
    return table


def _line(scenario: str, row: Row) -> str:
    value = f"{row.value:.{DECIMALS.get(row.unit, 1)}f} {row.unit}"
    cells = [scenario, row.measure, value, _target(row), VERDICTS[row.met], row.detail]
    return f"| {' | '.join(cells)} |"


def _target(row: Row) -> str:
    return f"{row.target.relation} {row.target.limit:g} {row.unit}" if row.target else ""


def _fields(row: Row) -> dict[str, object]:
    return {**vars(row), "target": _target(row) or None, "met": row.met}


def _version(peer: str) -> str:
    command = [program(peer), VERSION_ARGUMENT[peer]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    found = re.search(r"\d+\.\d+\.\d+", done.stdout + done.stderr)
    return found[0] if found else "unknown"
