"""Receiving a pack's files from the laptop, over the SSH session.

Weights land where a download would have left them, so the staging job hashes them and passes them on. An
image lands as a folder of blobs, which is kept until Docker has loaded it.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import TypedDict

from orchestrator.node.staging import reuse
from orchestrator.node.staging.absent import absent_images
from orchestrator.node.staging.hashing import read_into
from orchestrator.node.staging.progress import FREE_SPACE, disk_fault
from orchestrator.node.staging.store import Revision, checkpoints, part_name
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.digest import digest
from orchestrator.spec.findings import Fault
from orchestrator.spec.hashes import Hasher
from orchestrator.spec.text import binary_size_text

# Sent last, so it shows that an image's folder is whole.
IMAGE_MANIFEST = "manifest.json"


class Wants(TypedDict):
    """What a node lacks, and where to put it."""

    # For each checkpoint's folder, the path for each hash.
    weights: dict[str, dict[str, str]]
    # The folder for each image.
    images: dict[str, str]
    # What has already arrived at those paths, in bytes.
    arrived: dict[str, int]


def image_folder(node: Node, image: str) -> Path:
    return node.folder / "inbox" / digest(image)


def has_image(node: Node, image: str) -> bool:
    return (image_folder(node, image) / IMAGE_MANIFEST).is_file()


def drop_loaded_images(node: Node) -> None:
    """Remove every image's folder but those that Docker has yet to load."""
    if folders := list(node.folder.glob("inbox/*")):
        awaited = [image_folder(node, image) for image in absent_images(node)]
        for folder in set(folders) - set(awaited):
            shutil.rmtree(folder, ignore_errors=True)


@operation
def wants(node: Node) -> Wants:
    weights = {
        checkpoint["folder"]: _absent_files(node, Revision(node, checkpoint))
        for checkpoint in checkpoints(node)
        if checkpoint["repo"]
    }
    images = {image: image_folder(node, image) for image in absent_images(node)}
    paths = [Path(path) for absent in weights.values() for path in absent.values()]
    paths += [path for folder in images.values() for path in folder.rglob("*")]
    return Wants(
        weights=weights,
        images={image: str(folder) for image, folder in images.items()},
        arrived={str(path): path.stat().st_size for path in paths if path.is_file()},
    )


def _absent_files(node: Node, revision: Revision) -> dict[str, str]:
    """The files that a revision lacks. One in a cache counts as absent: nothing has hashed it yet."""
    files = revision.files or {}
    absent = {path: entry for path, entry in files.items() if not revision.holds(path, entry[1])}
    return {
        checksum: str(revision.work / part_name(checksum))
        for checksum, options in (reuse.candidates(node, revision, absent) if absent else {}).items()
        if not any(option.kind == "verified" for option in options)
    }


@operation
def require_room(node: Node, sizes: dict[str, int]) -> None:
    """Refuse unless each file system has room for the bytes that are still to come to these paths."""
    by_device: dict[int, tuple[Path, int]] = {}
    for path, size in sizes.items():
        nearest = next(parent for parent in Path(path).parents if parent.exists())
        folder, needed = by_device.get(nearest.stat().st_dev, (nearest, 0))
        by_device[nearest.stat().st_dev] = folder, needed + size
    for folder, needed in by_device.values():
        if needed > (free := shutil.disk_usage(folder).free):
            message = (
                f"{binary_size_text(needed)} is still to come from the pack, "
                f"but the disk that holds {folder} has {binary_size_text(free)} free"
            )
            raise Fault("disk-full", message, FREE_SPACE)


@operation
def hash_so_far(node: Node, path: str, like: str, size: int) -> str:
    """The hash of a file that was cut short, made as that of the whole will be."""
    hasher = Hasher(like, size)
    read_into(hasher, Path(path))
    return hasher.result()


@operation
def append(node: Node, path: str, offset: int, is_last: bool, block: bytes) -> None:
    """Write a file's next block. At offset 0 the file starts over."""
    target = Path(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if not offset:
            target.unlink(missing_ok=True)
        with target.open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(block)
            if is_last:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        raise disk_fault(error, target.parent) from None
