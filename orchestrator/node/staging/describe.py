"""What `lock` pins of a folder, an archive or a loaded image. It runs on the laptop, or on a node."""

from __future__ import annotations

import json
import os
import tarfile
import zlib
from contextlib import suppress
from pathlib import Path

from orchestrator.node import runtimes
from orchestrator.node.staging import model_path
from orchestrator.node.staging.hashing import in_parallel, size_and_hash
from orchestrator.node.system.operations import operation
from orchestrator.spec.containers import CONTAINER_RUNTIMES
from orchestrator.spec.findings import Fault
from orchestrator.spec.hashes import sha256_of
from orchestrator.spec.listing import Files
from orchestrator.spec.staging import ArchivedImage


@operation
def exists(node: object, path: str) -> bool:
    return os.path.exists(path)


@operation
def folder(node: object, path: str, role: str, include: list[str], like: dict[str, str]) -> Files:
    """Its files. Those in `like` are hashed in the way that their hash there was made."""
    files = model_path.walk(Path(path), role, include)
    model_path.inspect(Path(path), files, None)
    hashes = in_parallel(lambda name: size_and_hash(files[name], like.get(name, "sha256")), files)
    return dict(zip(files, hashes))


@operation
def contents(node: object, path: str, names: list[str]) -> dict[str, str]:
    """Those of these files that can be read, as Latin-1, in which JSON carries any bytes."""
    found = {}
    for name in names:
        with suppress(OSError):
            found[name] = Path(path, name).read_bytes().decode("latin-1")
    return found


@operation
def archive(node: object, path: str) -> dict[str, ArchivedImage]:
    """Each image in it, by id, which is the hash of the image's configuration."""
    try:
        with tarfile.open(path) as tar:

            def read(name: str) -> bytes:
                member = tar.extractfile(name)
                return member.read() if member else b""

            images = {}
            for entry in json.loads(read("manifest.json")):
                configuration = read(entry["Config"])
                images[sha256_of(configuration)] = ArchivedImage(
                    tags=entry.get("RepoTags") or [],
                    architecture=dict(json.loads(configuration)).get("architecture"),
                )
            return images
    except (tarfile.TarError, OSError, EOFError, zlib.error, KeyError, TypeError, ValueError) as error:
        fix = "Make it with `docker save IMAGE -o FILE`, plain or gzipped, and copy all of it."
        raise Fault("bad-archive", f"{path} is not a whole image archive", fix, str(error)) from None


@operation
def image_id(node: object, reference: str, in_use: list[str]) -> str | None:
    """An image's id in the first of the profile's container runtimes that has it."""
    found = (runtimes.images(CONTAINER_RUNTIMES[runtime]).inspect(reference) for runtime in in_use)
    return next((image.id for image in found if image), None)
