"""The figures that are read from an engine's metrics. figures.yaml explains each field."""

from functools import cache
from typing import Literal, NamedTuple

from orchestrator.catalog.files import document


class Threshold(NamedTuple):
    times: float
    margin: float
    samples: int


class Figure(NamedTuple):
    title: str
    heading: str
    kind: Literal["sum", "max", "ratio", "median"]
    unit: Literal["requests", "seconds", "share"]
    stands_out: Threshold | None = None

    def text(self, value: float) -> str:
        if self.unit == "seconds":
            return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.1f} s"
        return f"{value:.1%}" if self.unit == "share" else f"{value:.0f}"


@cache
def figures() -> dict[str, Figure]:
    return {
        name: Figure(**entry | {"stands_out": entry.get("stands_out") and Threshold(**entry["stands_out"])})
        for name, entry in document("figures.yaml").items()
    }
