"""What a runtime offers. Each protocol is implemented by a module, and mypy checks that."""

from __future__ import annotations

from pathlib import Path
from typing import IO, Any, ContextManager, Mapping, NamedTuple, Protocol

from orchestrator.node.system.context import Node
from orchestrator.spec.facts import DockerFacts
from orchestrator.spec.observed import Instance
from orchestrator.spec.server import ServerSpec

# An earlier Docker's seccomp profile denies clone3, with which glibc 2.34 (Ubuntu 22.04) starts a thread.
SECCOMP_ALLOWS_THREADS = (20, 10, 10)
RATE_LIMIT = (
    "The registry limits pulls, and counts all nodes behind one address together. "
    "Set storage.registry_login, give Docker a mirror, or use an archive; or wait."
)


class LocalImage(NamedTuple):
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


class Containers(Supervisor, Protocol):
    def start_at_boot(self, node: Node, name: str) -> None:
        """Where there is systemd, have it start a container that Docker could not start at boot."""

    def run_python_command(self, image: str, label: str) -> list[str]:
        """The command for an image's Python, in a new container with the node's network and no mounts."""

    def exec_python_command(self, node: Node, name: str) -> list[str]:
        """The command for the Python in a running server's container."""

    def change_owner(self, folder: Path, image: str) -> None:
        """Give everything in a folder to the folder's own owner."""

    def uses(self) -> list[ContainerUse]:
        """What each container on the node uses, whoever made it, and stopped ones too."""


class Images(Protocol):
    def inspect(self, reference: str) -> LocalImage | None: ...

    def adopt(self, reference: str, configuration: Mapping[str, Any]) -> None:
        """Let a pinned reference stand for the loaded image that has this configuration, if there is one."""

    def was_loaded(self, reference: str) -> bool:
        """Whether the image is here, and did not come from a registry."""

    def configuration(self, reference: str) -> dict[str, Any]:
        """What `adopt` needs on another node."""

    def present(self) -> dict[str, str]:
        """The id of every image, by each tag and by that id itself."""

    def tag(self, image_id: str, name: str) -> None: ...

    def remove(self, image: LocalImage) -> str | None:
        """Returns the runtime's words if it refuses."""


class Transfers(Protocol):
    """Each returns None, or the runtime's words if it fails. Silence for `quiet_seconds` is a Fault."""

    def pull(
        self, image: str, login: RegistryCredentials | None, progress: TransferProgress, quiet_seconds: int
    ) -> str | None: ...

    def load(self, archive: IO[bytes], progress: TransferProgress, quiet_seconds: int) -> str | None: ...

    def save(self, image: str) -> ContextManager[IO[bytes]]:
        """An image of this node, as an archive for `load`."""


class Daemon(Protocol):
    """What `preflight` and `status` ask."""

    def root_folder(self) -> str:
        """The folder that holds the containers and their logs."""

    def read(self, images: list[str], timeout_seconds: float, ask_registry: bool) -> DockerFacts: ...

    def container_names(self, timeout_seconds: float) -> dict[str, str]:
        """Each container's name by its id."""
