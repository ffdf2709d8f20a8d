"""The figures that are read from an engine's metrics. figures.yaml explains each field."""

from functools import cache
from typing import Literal, NamedTuple

from orchestrator.resources import catalog_file


class Threshold(NamedTuple):
    times: float
    margin: float
    samples: int


class Limit(NamedTuple):
    above: float
    samples: int
    # Of the warning in `status`, and of the alert.
    code: str
    alert: str
    says: str
    fix: str


class Figure(NamedTuple):
    title: str
    heading: str
    kind: Literal["sum", "max", "count", "ratio", "rest", "median"]
    unit: Literal["requests", "seconds", "share"]
    stands_out: Threshold | None = None
    # Only the figures of prefill and decode pools have one.
    limit: Limit | None = None

    def text(self, value: float) -> str:
        if self.unit == "seconds":
            return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.1f} s"
        return f"{value:.1%}" if self.unit == "share" else f"{value:.0f}"


@cache
def figures() -> dict[str, Figure]:
    parts = {"stands_out": Threshold, "limit": Limit}
    return {
        name: Figure(**entry | {key: kind(**entry[key]) for key, kind in parts.items() if key in entry})
        for name, entry in catalog_file("figures.yaml").items()
    }
