"""Prometheus's text format. This file is also copied to pods and watchers, so it imports no other."""

from __future__ import annotations

import re
from typing import Iterable

_SAMPLE = re.compile(r"^([\w:]+)(?:\{.*\})? (\S+)", re.MULTILINE)


def totals(text: str) -> dict[str, float]:
    """Each metric, added up over its labels."""
    found: dict[str, float] = {}
    for name, value in _SAMPLE.findall(text):
        found[name] = found.get(name, 0) + float(value)
    return found


def progress(metrics: dict[str, float], names: Iterable[str]) -> dict[str, float]:
    """Those of an engine's metrics that stand still only if it does no work, as `names` lists them."""
    return {name: metrics[name] for name in names if name in metrics}
