"""Prometheus's text format. This file is also copied into Kubernetes pods, so it imports no other."""

from __future__ import annotations

import re

_SAMPLE = re.compile(r"^([\w:]+)(?:\{.*\})? (\S+)", re.MULTILINE)


def totals(text: str) -> dict[str, float]:
    """Each metric, added up over its labels."""
    found: dict[str, float] = {}
    for name, value in _SAMPLE.findall(text):
        found[name] = found.get(name, 0) + float(value)
    return found
