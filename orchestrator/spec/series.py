"""Picking series out of Prometheus's text, by a selector such as `name{label=~"pattern"}`."""

from __future__ import annotations

import math
import re
from typing import Iterable, Iterator

_LINE = re.compile(r"([\w:]+)(\{.*\})? (\S+)")
# In a line, a label and its value. In a selector, a label and its pattern.
_LABEL = re.compile(r'(\w+)=~?"((?:[^"\\]|\\.)*)"')


def metric_name(selector: str) -> str:
    return selector.partition("{")[0]


def labels_in(written: str) -> dict[str, str]:
    return dict(_LABEL.findall(written))


def series(selector: str, lines: Iterable[str]) -> Iterator[tuple[str, float]]:
    """The labels, as written, and the value of each series that a selector matches."""
    patterns = _LABEL.findall(selector)
    for match in filter(None, map(_LINE.match, lines)):
        name, written, value = match.groups("")
        if name == metric_name(selector) and math.isfinite(float(value)):
            labels = labels_in(written)
            if all(re.fullmatch(pattern, labels.get(label, "")) for label, pattern in patterns):
                yield written, float(value)


def total(selector: str, lines: Iterable[str]) -> float:
    return sum(value for _, value in series(selector, lines))
