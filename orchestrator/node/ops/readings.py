"""An engine's metrics at two times, and the node's disks, for `status`."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from typing import TypedDict

from orchestrator.node import runtimes
from orchestrator.node.servers.engine import EngineClient
from orchestrator.node.state import record, stored
from orchestrator.node.system.commands import at_once
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.containers import CONTAINER_RUNTIMES
from orchestrator.spec.gateway import verdict_folder

# A watcher's reading is at most five minutes old, unless the watcher has stopped.
STALE_SECONDS = 360


class Readings(TypedDict):
    """Lines of Prometheus text, and the time between the two readings."""

    earlier: list[str]
    later: list[str]
    seconds: float


class DiskSpace(TypedDict):
    folder: str
    free_bytes: int
    total_bytes: int


@operation
def metrics(
    node: Node, wanted: dict[str, list[str]], wait_seconds: float, from_watcher: bool
) -> dict[str, Readings]:
    """The wanted metrics of each engine that gives them. With no watcher's reading, wait between two."""
    found = {}

    def read(name: str) -> None:
        engine, names = EngineClient(node, name), tuple(wanted[name])
        kept = _kept_by_watcher(node, name) if from_watcher else None
        began, earlier = kept or (time.time(), engine.metrics_text())
        if not kept:
            time.sleep(wait_seconds)
        later = engine.metrics_text()
        if earlier and later:
            found[name] = Readings(
                earlier=[line for line in earlier.splitlines() if line.startswith(names)],
                later=[line for line in later.splitlines() if line.startswith(names)],
                seconds=time.time() - began,
            )

    at_once(read, list(wanted))
    return found


def _kept_by_watcher(node: Node, engine: str) -> tuple[float, str] | None:
    """The time and the text of the watcher's oldest reading."""
    with suppress(OSError, ValueError):
        kept = (node.path(verdict_folder(node.name)) / f"{engine}.metrics").read_text(encoding="utf-8")
        moment, _, text = kept.partition("\n")
        if 0 <= time.time() - float(moment) < STALE_SECONDS:
            return float(moment), text
    return None


@operation
def disks(node: Node) -> list[DiskSpace]:
    """Each file system that holds the deployment's record, weights or containers."""
    started = record.started(node).values()
    versions = filter(
        None, (stored.find(node, release) for release in {entry["release"] for entry in started})
    )
    folders = [
        str(node.root),
        *(str(node.path(version.deployment["staging"]["root"])) for version in versions),
    ]
    for runtime in sorted(CONTAINER_RUNTIMES.keys() & {entry["runtime"] for entry in started}):
        folders.append(runtimes.reader(CONTAINER_RUNTIMES[runtime]).root_folder())
    by_device: dict[int, DiskSpace] = {}
    for folder in filter(os.path.isdir, folders):
        total, _, free = shutil.disk_usage(folder)
        space = DiskSpace(folder=folder, free_bytes=free, total_bytes=total)
        by_device.setdefault(os.stat(folder).st_dev, space)
    return list(by_device.values())
