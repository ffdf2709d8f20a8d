"""What a node has to hold before a server starts."""

from __future__ import annotations

from typing import Any, Iterable, Mapping, TypedDict

from orchestrator.spec.listing import Files
from orchestrator.spec.server import ServerSpec

ADAPTER_PREFIX = "adapter "
HUB_TOKEN = "hub-token"
REGISTRY_PASSWORD = "registry-password"
# Stands for the revision in the folder of a checkpoint that still needs a lock.
UNPINNED = "unpinned"
# What images and Caddy call each processor, by what `uname -m` says.
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# The finding of a job that lacks something, and may ask no hub and no registry.
NOT_AT_HAND = "not-at-hand"


class CheckpointSpec(TypedDict):
    # "model", "draft", or an `adapter_role`.
    role: str
    # Where the server reads it; may start with @{state}.
    folder: str
    # False for model.path, which is only checked.
    managed: bool
    repo: str | None
    # What the hub is asked for: a commit, or a branch where only the hashes pin the content.
    revision: str | None
    total_bytes: int | None
    hub: str
    # None if nothing is to be asked of a hub.
    endpoint: str | None
    # The secret that holds this hub's token.
    token: str | None
    # A folder on at least one node that stands in for the hub.
    source: str | None
    # Patterns of files to take although serving seems not to need them.
    include: list[str]
    # From the lock. Without one, the hub's listing of the commit.
    files: Files | None


class RegistryLoginSpec(TypedDict):
    registry: str
    user: str


class Staging(TypedDict):
    # Holds every managed checkpoint's folder.
    root: str
    caches: list[str]
    # Image id -> the `docker save` archive that holds it, on at least one node.
    archives: dict[str, str]
    # Image id -> the processor that it is built for, where the lock says. A release of 0.1 lacks this.
    architectures: dict[str, str]
    registry_login: RegistryLoginSpec | None
    peer_port: int
    stall_seconds: int


class ArchivedImage(TypedDict):
    tags: list[str]
    architecture: str | None


class Missing(TypedDict):
    # Bytes still to be written, for each folder that is not whole. 0 also where the size is unknown.
    bytes: dict[str, int]
    # For each checkpoint that this node cannot complete by itself, the address of one of its files.
    hub: list[str]
    images: list[str]
    # The gateway's binary counts as one.
    virtualenvs: int
    # Folders of model.path that have changed since they were last checked.
    checks: list[str]
    # Files that were staged and verified, and have since been touched or removed.
    altered: list[str]


class ImageStock(TypedDict):
    """The images that a node can give to others."""

    # As `uname -m` says.
    machine: str
    images: list[str]


def adapter_role(name: str) -> str:
    return ADAPTER_PREFIX + name


def config_name(role: str) -> str:
    """The file that describes a checkpoint."""
    return "adapter_config.json" if role.startswith(ADAPTER_PREFIX) else "config.json"


def has_weights(paths: Iterable[str]) -> bool:
    return any(path.endswith((".safetensors", ".bin", ".pt", ".pth", ".gguf")) for path in paths)


def can_give(stock: ImageStock, image: str, machine: str) -> bool:
    """Whether a node can pass an image on. A registry's digest is another build on each kind of processor."""
    return image in stock["images"] and ("@" not in image or stock["machine"] == machine)


def is_complete(absent: Mapping[str, Any]) -> bool:
    return not any(absent.values())


def needs(server: ServerSpec, absent: Missing) -> list[str]:
    """In words, what a server needs of that which its node has yet to stage."""
    folders = [*absent["bytes"], *absent["checks"]] if server["role"] == "engine" else []
    weights = [f"verified weights in {folder}" for folder in folders]
    if container := server["container"]:
        return [
            *weights,
            *(f"the image {image}" for image in absent["images"] if image == container["image"]),
        ]
    return [*weights, *(["its packages"] if absent["virtualenvs"] else [])]
