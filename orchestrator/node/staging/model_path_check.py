"""Hashing the files of model.path against the lock."""

from __future__ import annotations

from pathlib import Path
from typing import Callable

from orchestrator.node.staging.damage import note_damage, note_passed
from orchestrator.node.staging.hashing import in_parallel, matches
from orchestrator.node.staging.model_path import fingerprint, quick_check, record_path, require_same
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import write_json
from orchestrator.spec.staging import CheckpointSpec


def check(node: Node, checkpoint: CheckpointSpec, count: Callable[[int], None]) -> None:
    record = record_path(node, checkpoint)
    record.unlink(missing_ok=True)
    before = fingerprint(node, checkpoint)
    files, locked = quick_check(node, checkpoint), checkpoint["files"] or {}
    names = sorted(locked, key=lambda name: -locked[name][0])
    good = in_parallel(lambda name: matches(files[name], *locked[name], count), names)
    damaged = [name for name, is_good in zip(names, good) if not is_good]
    for name in damaged:
        note_damage(node, files[name])
    require_same(Path(checkpoint["folder"]), [f"{name} has another hash" for name in damaged])
    write_json(record, {"format": 1, "folder": checkpoint["folder"], "fingerprint": before})
    note_passed(node, (files[name] for name in names))
