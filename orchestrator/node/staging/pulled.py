"""The images that m3deploy brought to this node. No runtime says who pulled or loaded an image."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from orchestrator.node import runtimes
from orchestrator.node.runtimes.interface import LocalImage
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_document, write_json
from orchestrator.spec.containers import CONTAINER_RUNTIMES, ContainerRuntime

FORMAT = 1


def remember(node: Node, reference: str, before: dict[str, str]) -> None:
    """Note an image as ours, unless the runtime had it `before`, perhaps under another name."""
    image = runtimes.images(node.container_runtime).inspect(reference)
    if image and image.id not in before:
        note = {"format": FORMAT, "id": image.id, "names": [*image.tags, *image.digests]}
        write_json(_note_path(node, image.runtime, image.id), note)


def restore_tags(node: Node, before: dict[str, str]) -> None:
    """Give images back the tags that a load took from them. Servers start by id."""
    images = runtimes.images(node.container_runtime)
    now = images.present()
    for name, image_id in before.items():
        if (
            name in now
            and now[name] not in before
            and not _note_path(node, images.runtime, image_id).exists()
        ):
            images.tag(image_id, name)


def ours(node: Node) -> list[tuple[ContainerRuntime, str]]:
    """The images that m3deploy brought, by their runtimes and ids."""
    return [
        (runtime, image_id) for runtime in CONTAINER_RUNTIMES.values() for image_id in names(node, runtime)
    ]


def names(node: Node, runtime: ContainerRuntime) -> dict[str, list[str]]:
    """The names that each of them had when it came, by id."""
    notes = filter(None, map(read_document, sorted((node.root / runtime.image_notes).glob("*.json"))))
    return {note["id"]: note["names"] for note in notes if note.get("format") == FORMAT}


def remove(node: Node, image: LocalImage) -> str | None:
    """Remove an image and its note. Returns the runtime's words if it refuses."""
    refusal = runtimes.images(image.runtime).remove(image)
    if refusal is None:
        forget(node, image.runtime, image.id)
    return refusal


def forget(node: Node, runtime: ContainerRuntime, image_id: str) -> None:
    with suppress(OSError):
        _note_path(node, runtime, image_id).unlink()


def _note_path(node: Node, runtime: ContainerRuntime, image_id: str) -> Path:
    return node.root / runtime.image_notes / f"{image_id.rpartition(':')[2]}.json"
