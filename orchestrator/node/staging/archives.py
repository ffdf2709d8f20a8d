"""The images that this node can give as an archive: from a file, from a pack, or out of its own runtime."""

from __future__ import annotations

import os
import tarfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Iterator

from orchestrator.node import runtimes
from orchestrator.node.staging import inbox
from orchestrator.node.staging.absent import needed_images
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json
from orchestrator.node.system.operations import operation
from orchestrator.spec.staging import ImageStock

BLOCK_BYTES = 1 << 20


@operation
def stock(node: Node) -> ImageStock:
    """The images that this node can pass on. One that was pulled is left out: the others can pull it too."""
    wanted = sorted({*needed_images(node), *node.deployment["staging"]["archives"]})
    local = runtimes.images(node.container_runtime)
    images = [image for image in wanted if is_on_disk(node, image) or local.was_loaded(image)]
    return ImageStock(machine=os.uname().machine, images=images)


def is_on_disk(node: Node, image: str) -> bool:
    return inbox.has_image(node, image) or os.path.isfile(_file(node, image))


def configuration(node: Node, image: str) -> dict[str, Any]:
    """The image's configuration, which identifies it after a load has dropped its registry's digest."""
    if image.startswith("sha256:"):
        return {}
    if not inbox.has_image(node, image):
        return runtimes.images(node.container_runtime).configuration(image)
    folder = inbox.image_folder(node, image)
    return dict(read_json(folder / read_json(folder / inbox.IMAGE_MANIFEST)[0]["Config"]))


@contextmanager
def opened(node: Node, image: str) -> Iterator[IO[bytes]]:
    """The archive, to be read once from start to end."""
    if inbox.has_image(node, image):
        with _tar_of(inbox.image_folder(node, image)) as archive:
            yield archive
    elif os.path.isfile(_file(node, image)):
        with open(_file(node, image), "rb") as archive:
            yield archive
    else:
        with runtimes.transfers(node.container_runtime).save(image) as archive:
            yield archive


def _file(node: Node, image: str) -> str:
    return node.deployment["staging"]["archives"].get(image, "")


def _tar_of(folder: Path) -> IO[bytes]:
    reader, writer = os.pipe()

    def write() -> None:
        # An archive that ends early is the runtime's to report.
        with suppress(OSError), open(writer, "wb") as pipe:  # noqa: SIM117 - too long for one line
            with tarfile.open(fileobj=pipe, mode="w|") as tar:
                for path in sorted(folder.iterdir()):
                    tar.add(path, path.name)

    threading.Thread(target=write, daemon=True).start()
    return open(reader, "rb")
