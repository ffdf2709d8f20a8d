"""A benchmark is a generator of rows. Any module of this package may register some with `@benchmark`."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

BENCHMARKS: dict[str, "Benchmark"] = {}


@dataclass(frozen=True)
class Row:
    """With a baseline, `goal` bounds the ratio to it. Without one, it bounds the figure itself."""

    work: str
    figure: float
    beside: str = ""
    baseline: float | None = None
    goal: float | None = None
    unit: str = "s"

    @property
    def result(self) -> float:
        return self.figure if self.baseline is None else self.figure / self.baseline

    @property
    def missed(self) -> bool:
        return self.goal is not None and self.result > self.goal

    def cells(self) -> list[str]:
        goal = "" if self.goal is None else f"{self.goal:g}{'×' if self.baseline else f' {self.unit}'}"
        return [
            self.work,
            self._amount(self.figure),
            self.beside,
            "" if self.baseline is None else self._amount(self.baseline),
            "" if self.baseline is None else f"{self.result:.2f}×",
            goal and f"at most {goal}{': **missed**' if self.missed else ''}",
        ]

    def _amount(self, value: float) -> str:
        return f"{value:.{0 if value >= 100 else 2}f} {self.unit}"


class Benchmark(NamedTuple):
    measure: Callable[[int], Iterator[Row]]
    # The runs behind each median, unless --runs says otherwise.
    runs: int


def benchmark(runs: int) -> Callable[[Callable[[int], Iterator[Row]]], None]:
    """Register `measure(runs)` under its name. Its docstring's first line is shown by --list."""

    def register(measure: Callable[[int], Iterator[Row]]) -> None:
        BENCHMARKS[measure.__name__.replace("_", "-")] = Benchmark(measure, runs)

    return register


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(runs: int, *measures: Callable[[], float]) -> list[float]:
    """The median of each measure. They take turns, so that a change in the machine's load reaches all."""
    turns = [[measure() for measure in measures] for _ in range(runs)]
    return [statistics.median(samples) for samples in zip(*turns, strict=True)]


def median_seconds(runs: int, *works: Callable[[], object]) -> list[float]:
    """As `medians`, of the time that each takes, after one turn that warms the caches."""
    for work in works:
        work()
    return medians(runs, *(lambda work=work: seconds(work) for work in works))
