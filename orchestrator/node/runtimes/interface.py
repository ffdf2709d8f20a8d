"""What a runtime offers. mypy checks each module or class that implements a protocol."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Mapping, NamedTuple, Protocol

from orchestrator.node.system.context import Node
from orchestrator.spec.containers import ContainerRuntime
from orchestrator.spec.observed import Instance
from orchestrator.spec.server import ServerSpec

if TYPE_CHECKING:
    from orchestrator.spec.facts import DockerFacts

RATE_LIMIT = (
    "The registry limits pulls, and counts all nodes behind one address together. "
    "Set storage.registry_login, give the nodes a mirror, or use an archive; or wait."
)


class LocalImage(NamedTuple):
    runtime: ContainerRuntime
    id: str
    tags: list[str]
    digests: list[str]
    size_bytes: int


class ContainerUse(NamedTuple):
    """What a container reads."""

    name: str
    image_id: str
    mounted: list[Path]


class RegistryCredentials(NamedTuple):
    registry: str
    user: str
    password: str
    # Where they may lie during a pull, in a folder named login-*.
    scratch: Path


class TransferProgress(Protocol):
    # What is being done, in words.
    preparing: str

    def show_preparing(self, preparing: str) -> None: ...

    def pause(self, seconds: float) -> None:
        """Raise if the transfer is to stop."""


class Supervisor(Protocol):
    """Keeps servers running. `node` holds the files of the server's release."""

    def start(
        self, node: Node, server: ServerSpec, variables: Mapping[str, str], linked_folders: list[str]
    ) -> None:
        """Start a server. Links in its weights lead to `linked_folders`, so it must see those too."""

    def inspect(self, node: Node, names: list[str]) -> dict[str, Instance]:
        """Those of these servers that exist."""

    def existing(self, node: Node) -> list[str]:
        """The deployment's servers that exist, whatever the record says."""

    def remove(self, node: Node, name: str, timeout_seconds: int) -> None:
        """Stop it, and leave no trace. One that does not exist is fine."""

    def log_command(self, node: Node, name: str, lines: int, follow: bool, since: float | None) -> list[str]:
        """The command that prints the log's last lines, or with `since` all from that time on."""


class Reader(Protocol):
    """What `preflight` and `status` ask of Docker or Podman."""

    def root_folder(self) -> str:
        """The folder that holds the containers and their logs."""

    def read(self, images: list[str], timeout_seconds: float, ask_registry: bool) -> DockerFacts: ...

    def container_names(self, timeout_seconds: float) -> dict[str, str]:
        """Each container's name by its id."""
