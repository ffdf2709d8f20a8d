"""The images that m3deploy brought to this node. Docker does not say who pulled or loaded an image."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from orchestrator.node import runtimes
from orchestrator.node.runtimes.interface import LocalImage
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_document, write_json

FORMAT = 1


def remember(node: Node, reference: str, before: dict[str, str]) -> None:
    """Note an image as ours, unless Docker had it `before`, perhaps under another name."""
    image = runtimes.images().inspect(reference)
    if image and image.id not in before:
        note = {"format": FORMAT, "id": image.id, "names": [*image.tags, *image.digests]}
        write_json(_note_path(node, image.id), note)


def restore_tags(node: Node, before: dict[str, str]) -> None:
    """Give images back the tags that `docker load` took from them. Servers start by id."""
    now = runtimes.images().present()
    for name, image_id in before.items():
        if name in now and now[name] not in before and not _note_path(node, image_id).exists():
            runtimes.images().tag(image_id, name)


def ours(node: Node) -> dict[str, list[str]]:
    """The images that m3deploy brought, by id, with the names that each had when it came."""
    notes = filter(None, map(read_document, sorted((node.root / "images").glob("*.json"))))
    return {note["id"]: note["names"] for note in notes if note.get("format") == FORMAT}


def remove(node: Node, image: LocalImage) -> str | None:
    """Remove an image and its note. Returns the runtime's words if it refuses."""
    refusal = runtimes.images().remove(image)
    if refusal is None:
        forget(node, image.id)
    return refusal


def forget(node: Node, image_id: str) -> None:
    with suppress(OSError):
        _note_path(node, image_id).unlink()


def _note_path(node: Node, image_id: str) -> Path:
    return node.root / "images" / f"{image_id.rpartition(':')[2]}.json"
