"""A figure's value from two readings of an engine's metrics, as Prometheus would find it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.catalog.figures import Figure
from orchestrator.node.ops.readings import Readings
from orchestrator.spec.series import labels_in, series


class Measure(NamedTuple):
    value: float
    # How many requests or tokens it rests on. 0 for a gauge.
    samples: float


def measure(figure: Figure, selectors: Sequence[str], readings: Readings) -> Measure | None:
    """None if the engine does not give the figure, or nothing has happened between the readings."""
    if figure.kind == "median":
        return _median(_growth(selectors[0], readings))
    if figure.kind == "ratio":
        part, whole = (sum(_growth(selector, readings).values()) for selector in selectors)
        return Measure(part / whole, whole) if whole else None
    if figure.kind == "rest":
        ratio = measure(figure._replace(kind="ratio"), selectors, readings)
        is_given = bool(_growth(selectors[0], readings))
        return ratio._replace(value=max(0, 1 - ratio.value)) if ratio and is_given else None
    if figure.kind == "count":
        return Measure(sum(_growth(selectors[0], readings).values()), 0)
    values = [value for selector in selectors for _, value in series(selector, readings["later"])]
    return Measure(max(values) if figure.kind == "max" else sum(values), 0) if values else None


def _growth(selector: str, readings: Readings) -> dict[str, float]:
    """How much each series of a counter has grown. If one has fallen, the engine has started again."""
    earlier, later = dict(series(selector, readings["earlier"])), dict(series(selector, readings["later"]))
    if any(later.get(labels, 0) < value for labels, value in earlier.items()):
        return later
    return {labels: value - earlier.get(labels, 0) for labels, value in later.items()}


def _median(buckets: dict[str, float]) -> Measure | None:
    """As Prometheus's histogram_quantile, which takes a bucket's samples to be evenly spread."""
    up_to: dict[float, float] = defaultdict(float)
    for labels, count in buckets.items():
        up_to[float(labels_in(labels)["le"])] += count
    total = up_to.pop(math.inf, 0)
    if not total:
        return None
    low, below = 0.0, 0.0
    for high, count in sorted(up_to.items()):
        if count >= total / 2:
            return Measure(low + (high - low) * (total / 2 - below) / (count - below), total)
        low, below = high, count
    return Measure(low, total)
