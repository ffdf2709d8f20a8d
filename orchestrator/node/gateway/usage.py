"""Reading the counts that this gateway's meter keeps. `templates/meter/counts.lua` describes the files."""

from __future__ import annotations

import re
import time
from collections import Counter, defaultdict

from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.gateway import gateway_folder
from orchestrator.spec.meter import COUNTS, USAGE_FOLDER, UsageRow

HOUR_SECONDS = 3600
# A line that a full disk has cut does not match.
_LINE = re.compile(rf"^(\d+) (\S+) (\S+)((?: [ \d]{{11}}\d){{{len(COUNTS)}}})$", re.MULTILINE)


@operation
def read(node: Node, last_seconds: int | None) -> list[UsageRow]:
    """The counts by key and model: all, or those of the hours that the last seconds touch."""
    since = 0 if last_seconds is None else max(0, int(time.time()) - last_seconds)
    first_day = time.strftime("%Y-%m-%d", time.gmtime(since))
    totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for file in (node.path(gateway_folder(node.name)) / USAGE_FOLDER).glob("*.v1"):
        text = file.read_text(encoding="ascii", errors="replace") if file.stem >= first_day else ""
        for hour, key, model, numbers in _LINE.findall(text):
            if int(hour) + HOUR_SECONDS > since:
                totals[key, model].update(dict(zip(COUNTS, map(int, numbers.split()))))
    return [UsageRow(key=key, model=model, counts=dict(counts)) for (key, model), counts in totals.items()]
