"""The periods in which weights were not as verified. A server that loaded them then is not trusted.

A file that was only touched passes its next hash, and leaves no doubt. One that had to be replaced does.
"""

from __future__ import annotations

import math
import os
import threading
import time
from pathlib import Path
from typing import Iterable, Iterator, TypedDict

from orchestrator.node.staging.store import Revision, Stamp, checkpoints, stamp
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_document, write_json
from orchestrator.spec.findings import Fault

FORMAT = 1
# Files are hashed in several threads.
_noting = threading.Lock()


class Doubt(TypedDict):
    # The file as it was while in doubt, and when that began and ended, by this node's clock.
    stamp: Stamp
    since: float
    until: float | None
    # Its ctime as it failed a hash. A good copy may bring the same stamp, but never the same ctime.
    failed_ctime: float | None


def doubtful_periods(node: Node) -> list[tuple[float, float]]:
    """The times during which a file of this release's weights was unverified, or proved to be damaged."""
    folders = tuple(f"{node.path(checkpoint['folder'])}/" for checkpoint in checkpoints(node))
    doubts = _doubts(node)
    return [
        (doubt["since"], doubt["until"] or math.inf)
        for path, doubt in doubts.items()
        if path.startswith(folders)
    ]


def take_note(node: Node) -> None:
    """Write the doubts down, before staging repairs the files that show them."""
    _save(node, _doubts(node))


def note_damage(node: Node, path: Path) -> None:
    """Write down a file that failed its hash. If it looked untouched, the damage may be of any age."""
    with _noting:
        doubts = _doubts(node)
        noted = doubts.get(str(path))
        since = noted["since"] if noted and not noted["until"] else 0
        doubts[str(path)] = Doubt(stamp=stamp(path), since=since, until=None, failed_ctime=_ctime(path))
        _save(node, doubts)


def note_passed(node: Node, paths: Iterable[Path]) -> None:
    """End the doubt of files that failed a hash and now pass unchanged, as when they are pinned anew."""
    doubts = _doubts(node)
    for path in doubts.keys() & map(str, paths):
        if doubts[path]["failed_ctime"] and not doubts[path]["until"]:
            doubts[path]["until"] = time.time()
    _save(node, doubts)


def _doubts(node: Node) -> dict[str, Doubt]:
    """The noted doubts, brought up to date with the files."""
    altered, doubts = {str(path) for path in _altered(node)}, {}
    notes = _noted(node)
    verified = tuple(_verified_folders(node)) if notes else ()
    for path, noted in notes.items():
        if noted["until"] or path in altered or stamp(Path(path)) is None:
            doubts[path] = noted
        elif _is_replaced(Path(path), noted):
            doubts[path] = {**noted, "until": _ctime(Path(path))}
        elif noted["failed_ctime"] or not path.startswith(verified):
            doubts[path] = noted
    for path in altered:
        is_open = path in doubts and not doubts[path]["until"]
        since = doubts[path]["since"] if is_open else os.stat(path).st_ctime
        doubts[path] = Doubt(stamp=stamp(Path(path)), since=since, until=None, failed_ctime=None)
    return doubts


def _is_replaced(path: Path, noted: Doubt) -> bool:
    return stamp(path) != noted["stamp"] or noted["failed_ctime"] not in (None, _ctime(path))


def _ctime(path: Path) -> float | None:
    """When a file last changed. None for a link that leads nowhere."""
    return path.stat().st_ctime if path.exists() else None


def _verified_folders(node: Node) -> Iterator[str]:
    """This release's folders in which a file that does not look altered has passed its hash."""
    from orchestrator.node.staging.model_path import is_checked

    for checkpoint in checkpoints(node):
        if checkpoint["managed"] or is_checked(node, checkpoint):
            yield f"{node.path(checkpoint['folder'])}/"


def _altered(node: Node) -> Iterator[Path]:
    """The files that have changed since they were verified."""
    for checkpoint in checkpoints(node):
        if checkpoint["managed"]:
            revision = Revision(node, checkpoint)
            stamps = revision.manifest["stamps"] if revision.manifest else {}
            paths = {revision.folder / name: verified for name, verified in stamps.items()}
            yield from (path for path, verified in paths.items() if stamp(path) not in (verified, None))
        else:
            from orchestrator.node.staging import model_path

            try:
                yield from model_path.changed_since_check(node, checkpoint)
            except Fault:
                continue


def _noted(node: Node) -> dict[str, Doubt]:
    return dict((read_document(_file(node)) or {}).get("doubts", {}))


def _save(node: Node, doubts: dict[str, Doubt]) -> None:
    if doubts != _noted(node):
        write_json(_file(node), {"format": FORMAT, "doubts": doubts})


def _file(node: Node) -> Path:
    return node.folder / "doubtful-weights.json"
