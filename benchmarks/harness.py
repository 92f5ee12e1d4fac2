"""What all benchmarks share: the options, taking turns, and the rows of the report."""

import statistics
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MB = 10**6
_OUT_OF_THE_RACE = 1.5


@dataclass(frozen=True)
class Run:
    repeats: int
    scale: float
    ours_alone: bool
    peers: Path
    """The environment of the Python peers."""
    mlserver: Path
    optbinning: Path
    tables: list[str]
    """Real tables, each as FILE=TARGET."""
    classes: list[str]
    """The same, for W11."""
    texts: list[str]
    """The same, for W16."""
    scratch: Path
    """An empty directory, removed after the benchmark."""

    def scaled(self, size: int, least: int = 500) -> int:
        return max(round(size * self.scale), min(size, least))


@dataclass(frozen=True)
class Check:
    measured: str
    bound: str
    met: bool

    def __str__(self) -> str:
        return f"{self.measured} ({self.bound}): {'met' if self.met else '**missed**'}"


def at_least(value: float, bound: float, unit: str) -> Check:
    return Check(f"{value:,.2f}{unit}", f"≥ {bound:g}{unit}", value >= bound)


def at_most(value: float, bound: float, unit: str, style: str = ",.2f") -> Check:
    return Check(f"{value:{style}}{unit}", f"≤ {bound:,g}{unit}", value <= bound)


def memory_within(peak: int, bound: float) -> Check:
    return at_most(peak / MB, round(bound / MB), " MB", ",.0f")


def training_memory(peak: int, n_values: int) -> Check:
    return memory_within(peak, 2.5 * 8 * n_values + 400 * MB)


@dataclass
class Row:
    work: str
    ours: str = ""
    others: list[str] = field(default_factory=list)
    target: Check | None = None
    agreement: Check | None = None
    memory: Check | None = None

    @property
    def missed(self) -> bool:
        return any(check and not check.met for check in (self.target, self.agreement, self.memory))

    def markdown(self, name: str) -> str:
        cells = [name, self.work, self.ours, "; ".join(self.others), self.target, self.agreement, self.memory]
        return "| " + " | ".join(" ".join(str(cell or "").replace("|", "/").split()) for cell in cells) + " |"


HEADER = "| | Work | Betahat | Compared with | Target | Agreement | Peak job memory |\n" + "|---" * 7 + "|"


def seconds(call: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def alternate(sides: Mapping[str, Callable[[], float]], repeats: int, rivals: Collection[str] = ()) -> dict[str, float]:
    """Each side's median. They take turns, so that a slow spell on the machine falls on all of them.

    Only the fastest of `rivals` counts, so one that is far behind it after the first turn gets no more.
    """
    figures = {name: [measure()] for name, measure in sides.items()}
    fastest = min((figures[name][0] for name in rivals), default=0)
    repeated = [name for name in sides if name not in rivals or figures[name][0] < _OUT_OF_THE_RACE * fastest]
    for name in repeated * (repeats - 1):
        figures[name].append(sides[name]())
    return {name: statistics.median(figures[name]) for name in sides}
