"""How the latest requests to this node's engines ended, from their guards' logs."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator, TypedDict

from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.gateway import verdict_folder

WINDOW_SECONDS = 300


class RecentRequests(TypedDict):
    count: int
    # Those with a status of 500 or above.
    errors: int
    # How long each that succeeded took.
    seconds: list[float]


@operation
def recent(node: Node, engines: list[str]) -> dict[str, RecentRequests]:
    """The requests that have ended in the last five minutes, by engine."""
    folder, since = node.path(verdict_folder(node.name)), time.time() - WINDOW_SECONDS
    found = {}
    for engine in engines:
        # The log, and the one that Caddy keeps from before it.
        logs = folder.glob(f"{engine}.statuses*")
        entries = [entry for log in logs for entry in _entries(log) if entry["ts"] >= since]
        found[engine] = RecentRequests(
            count=len(entries),
            errors=sum(entry["status"] >= 500 for entry in entries),
            seconds=[round(entry["duration"], 3) for entry in entries if entry["status"] == 200],
        )
    return found


def _entries(log: Path) -> Iterator[dict[str, Any]]:
    """A log's entries. It can be rotated away, or have half a line, as it is read."""
    with suppress(FileNotFoundError):
        for line in log.read_bytes().splitlines():
            with suppress(ValueError):
                yield json.loads(line)
