"""What scenarios return, and the way that they take turns."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

Key = TypeVar("Key")
Sample = TypeVar("Sample")


@dataclass(frozen=True)
class Target:
    relation: str
    limit: float
    holds: Callable[[float], bool]


def at_most(limit: float) -> Target:
    return Target("at most", limit, lambda value: value <= limit)


def at_least(limit: float) -> Target:
    return Target("at least", limit, lambda value: value >= limit)


def below(limit: float) -> Target:
    return Target("below", limit, lambda value: value < limit)


@dataclass(frozen=True)
class Row:
    measure: str
    value: float
    unit: str
    target: Target | None = None
    detail: str = ""

    @property
    def met(self) -> bool | None:
        return self.target.holds(self.value) if self.target else None


@dataclass
class Result:
    rows: list[Row] = field(default_factory=list)
    samples: dict[str, object] = field(default_factory=dict)
    # Microseconds by protocol and proxy.
    bars: dict[str, dict[str, float]] = field(default_factory=dict)


def interleave(runs: Mapping[Key, Callable[[], Sample]], rounds: int) -> dict[Key, list[Sample]]:
    """Takes turns, in alternating order, so that a drifting machine favours no one."""
    samples: dict[Key, list[Sample]] = {key: [] for key in runs}
    order = list(runs)
    for _ in range(rounds):
        for key in order:
            samples[key].append(runs[key]())
        order.reverse()
    return samples


def quantile(rounds: Sequence[Sequence[float]], share: float) -> float:
    times = sorted(time for one in rounds for time in one)
    return times[math.ceil(share * len(times)) - 1]
