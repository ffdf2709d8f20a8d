"""Reading and writing a deployment's record on this node."""

from __future__ import annotations

import fcntl
import os
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Iterator, cast

from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_json
from orchestrator.node.system.operations import operation
from orchestrator.spec import layout
from orchestrator.spec.deployment import Address
from orchestrator.spec.findings import Fault
from orchestrator.spec.record import OPTIONAL_KEYS, Claim, Drain, HistoryEntry, Record, Started

FORMAT = 2
# The second is read only if the first is lost or damaged.
FILES = ("record.json", "record.spare.json")


@operation
def read(node: Node) -> Record | None:
    return read_folder(node.folder)


@operation
def read_own(node: Node) -> Record | None:
    """As `read`, but a deployment that another account made here is a fault, and not taken to be absent."""
    if not exists(node.folder):
        for folder in deployment_folders(node):
            if folder.name == node.name and (exists(folder) or not os.access(folder, os.X_OK)):
                raise other_account(node, str(folder.parents[1]))
    return read(node)


def read_folder(folder: Path) -> Record | None:
    """The record of the deployment that has this folder. None if both of its files are lost or damaged."""
    return next(filter(None, (_load(folder / name) for name in FILES)), None)


def exists(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in FILES)


def is_damaged(node: Node) -> bool:
    """Whether the next change has to write the record anew."""
    was_written = exists(node.folder) or (node.folder / "releases").exists()
    return was_written and _load(node.folder / FILES[0]) is None


def started(node: Node) -> dict[str, Started]:
    record = read(node)
    return record["servers"] if record else {}


@contextmanager
def editing(node: Node) -> Iterator[Record]:
    node.folder.mkdir(parents=True, exist_ok=True)
    folder = os.open(node.folder, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        record = read(node) or Record(
            format=FORMAT,
            id=None,
            members={},
            generation=0,
            history=[],
            release=None,
            installed=None,
            servers={},
            last_proven={},
        )
        yield record
        for name in FILES:
            write_json(node.folder / name, record)
    finally:
        os.close(folder)


@operation
def claims(node: Node) -> list[Claim]:
    found = []
    for folder in deployment_folders(node):
        with suppress(OSError):
            record = read_folder(folder)
            found += [
                Claim(deployment=folder.name, server=name, devices=entry["devices"], ports=entry["ports"])
                for name, entry in (record["servers"] if record else {}).items()
            ]
    return found


def deployment_folders(node: Node) -> list[Path]:
    """The deployments' folders of every account, as far as this one can see them."""
    homes = [Path.home()]
    with suppress(OSError):
        homes += Path("/home").iterdir()
    folders = []
    for root in {node.root, Path(layout.SYSTEM_STATE), *(home / ".local/state/m3deploy" for home in homes)}:
        with suppress(OSError):
            folders += list((root / "deployments").iterdir())
    return sorted(folders)


def _load(path: Path) -> Record | None:
    """The record in a file, in today's format. None if the file holds no whole record."""
    try:
        document = read_json(path)
        if document["format"] > FORMAT:
            raise Fault("format-version", f"a newer m3deploy wrote {path}", "Upgrade m3deploy.")
        record = cast(Record, _from_format_1(document) if document["format"] == 1 else document)
        return record if _is_whole(record) else None
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    for entry in document["servers"].values():
        entry["proven_at"] = 0
    # A change that was cut short left only this flag.
    if document.pop("pending"):
        document["generation"] += 1
        cut_short = HistoryEntry(
            generation=document["generation"],
            release=document["installed"],
            action="apply",
            outcome="unfinished",
            by="unknown",
            at="",
            summary="",
            replaces=document["release"],
        )
        document["history"].append(cut_short)
    return {**document, "format": FORMAT, "id": None}


def _is_whole(record: Record) -> bool:
    parts: list[tuple[Any, Any]] = [
        (record, Record),
        *((entry, HistoryEntry) for entry in record["history"]),
        *((entry, Started) for entry in record["servers"].values()),
        *((address, Address) for address in record["members"].values()),
        *((drain, Drain) for drain in record.get("drains", {}).values()),
    ]
    has_every_key = all(part.keys() >= kind.__annotations__.keys() - OPTIONAL_KEYS for part, kind in parts)
    return has_every_key and isinstance(record["generation"], int) and isinstance(record["last_proven"], dict)


def other_account(node: Node, root: str) -> Fault:
    fix = "Use that account's ssh.user and ssh.become, or give this deployment another name."
    return Fault(
        "other-account", f"{node.name} was deployed by an account that keeps its state in {root}", fix
    )
