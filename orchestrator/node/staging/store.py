"""A revision's folder. It appears whole, with a manifest of the hashes and of how each file looked."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path, PurePath
from typing import Iterator, List, Optional, TypedDict, TypeVar, cast

from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_document
from orchestrator.spec.digest import digest
from orchestrator.spec.findings import Fault
from orchestrator.spec.listing import Files
from orchestrator.spec.server import ServerSpec
from orchestrator.spec.staging import CheckpointSpec

FORMAT = 1
MANIFEST = ".m3deploy.json"
WORK_SUFFIX = ".m3deploy-work"
AnyPath = TypeVar("AnyPath", bound=PurePath)

# Size and modification time.
Stamp = Optional[List[int]]


class Birth(TypedDict):
    """Where a revision was staged, and as which files of that disk."""

    folder: str
    inodes: list[int]


class _Contents(TypedDict):
    format: int
    repo: str | None
    revision: str | None
    files: Files
    stamps: dict[str, Stamp]
    # Folders of a Hugging Face cache that symbolic links here lead to.
    linked: list[str]
    # The last run that read every byte.
    verified_by: str | None


class Manifest(_Contents, total=False):
    # Absent if m3deploy 0.1 staged it.
    birth: Birth


def stamp(path: Path) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def size_of(path: Path) -> int | None:
    """A file's size in bytes. None if it cannot be seen."""
    seen = stamp(path)
    return seen[0] if seen else None


def read_manifest(folder: Path) -> Manifest | None:
    document = read_document(folder / MANIFEST)
    if document and document.get("format") == FORMAT and document.keys() >= _Contents.__annotations__.keys():
        return cast(Manifest, document)
    return None


def revisions(root: Path) -> Iterator[tuple[Path, Manifest]]:
    for path in sorted(root.glob(f"*/*/{MANIFEST}")):
        if manifest := read_manifest(path.parent):
            yield path.parent, manifest


def work_folder(folder: Path) -> Path:
    """Where a revision is assembled: beside its place, so that a rename makes it visible."""
    return folder.with_name(f".{folder.name}{WORK_SUFFIX}")


def claims_folder(folder: AnyPath) -> AnyPath:
    return folder.with_name(f".{folder.name}.m3deploy-users")


def part_name(checksum: str) -> str:
    return checksum.replace(":", "-")


def checkpoints(node: Node) -> list[CheckpointSpec]:
    """The checkpoints of this node's own pools, each once, in an order that all nodes share."""
    own = (checkpoint for pool in node.pools for checkpoint in node.deployment["pools"][pool]["checkpoints"])
    by_key = {checkpoint_key(checkpoint): checkpoint for checkpoint in own}
    return sorted(
        by_key.values(), key=lambda checkpoint: (checkpoint["role"] != "model", checkpoint_key(checkpoint))
    )


def engine_for(node: Node, checkpoint: CheckpointSpec) -> ServerSpec:
    """An engine here that reads a checkpoint. Its image and variables are those of the download."""
    engines = (server for server in node.host["servers"] if server["role"] == "engine")
    return next(server for server in engines if checkpoint in node.pool_of(server["name"])["checkpoints"])


def checkpoint_key(checkpoint: CheckpointSpec) -> str:
    """Names a checkpoint to every node that needs it, in whichever pool."""
    kind = checkpoint["role"].partition(" ")[0]
    return f"{kind}-{digest(checkpoint['folder'])}"


class Revision:
    """A managed checkpoint, as it was on this node when first looked at."""

    def __init__(self, node: Node, checkpoint: CheckpointSpec) -> None:
        self.checkpoint = checkpoint
        self.root = node.path(node.deployment["staging"]["root"])
        self.folder = node.path(checkpoint["folder"])
        self.work = work_folder(self.folder)
        self.manifest = read_manifest(self.folder)

    @cached_property
    def files(self) -> Files | None:
        """The revision's files. None until a hub has listed them."""
        kept = self.manifest or read_document(self.work / "listing.json")
        return self.checkpoint["files"] or (cast(Files, kept["files"]) if kept else None)

    def holds(self, path: str, checksum: str) -> bool:
        """Whether the file was verified, and has not been touched since."""
        if self.manifest is None or self.manifest["files"].get(path, (0, None))[1] != checksum:
            return False
        return stamp(self.folder / path) == self.manifest["stamps"].get(path, ())

    def is_whole(self) -> bool:
        if not self.manifest or not self.files or self.files.keys() != self.manifest["files"].keys():
            return False
        return all(self.holds(path, checksum) for path, (_, checksum) in self.files.items())

    def require_ours(self) -> None:
        document = read_document(self.folder / MANIFEST)
        if document and document.get("format", FORMAT) != FORMAT:
            raise Fault("format-version", f"a newer m3deploy staged {self.folder}", "Upgrade m3deploy.")
        # Docker makes an empty folder where a mount's source has gone.
        if self.folder.is_dir() and not (self.folder / MANIFEST).exists() and any(self.folder.iterdir()):
            fix = "Move it away. To use its files, name the new place as model.source."
            raise Fault("model-path", f"{self.folder} exists, and m3deploy did not make it", fix)
