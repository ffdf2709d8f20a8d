"""One server's process: its command, its container or virtual environment, and its place in a replica."""

from __future__ import annotations

from typing import Iterable, Literal, Mapping, TypedDict

from orchestrator.spec import placeholders
from orchestrator.spec.addresses import local_address
from orchestrator.spec.containers import CONTAINER_RUNTIMES, DOCKER, ContainerRuntime, ContainerRuntimeName
from orchestrator.spec.placeholders import NODE_FACT


class Mount(TypedDict):
    source: str
    target: str
    read_only: bool


class _OnlyWhereNeeded(TypedDict, total=False):
    # Variables that the container runtime itself reads. The launch script sets all others.
    env: dict[str, str]
    # In place of the image's own.
    user: str
    # Left out for Docker. Placement sets it, for all containers of a host alike.
    runtime: ContainerRuntimeName


class Container(_OnlyWhereNeeded):
    """How a server runs in a container. Network and IPC are always the host's."""

    image: str
    keep_entrypoint: bool
    gpus: list[str]
    devices: list[str]
    devices_if_present: list[str]
    mounts: list[Mount]
    group_add: list[str]
    cap_add: list[str]
    security_opt: list[str]
    ulimits: dict[str, int]
    shm_bytes: int | None


class VirtualEnv(TypedDict):
    python: str
    packages: list[str]
    find_links: list[str]


class _NotInOlderReleases(TypedDict, total=False):
    # Of the replica's nodes, so that a rank on a node that has since been replaced cannot join it.
    id: str


class Group(_NotInOlderReleases):
    """A server's place in a replica that spans nodes."""

    rank: int
    size: int
    head: str
    watch_port: int


class ServerSpec(TypedDict):
    """One long-running process. Any change to it, and nothing else, restarts the server."""

    name: str
    role: Literal["engine", "guard", "gateway"]
    replica: str
    group: Group | None
    argv: list[str]
    env: dict[str, str]
    # Variable -> the secret that the launch script reads into it.
    secret_env: dict[str, str]
    # Every secret that the server reads as it starts; a new value restarts it.
    secrets: list[str]
    # Name -> text, written beside the launch script.
    files: dict[str, str]
    devices: list[int]
    bind: str
    # None on a rank that serves no HTTP.
    port: int | None
    # Every fixed port that it listens on.
    ports: list[int]
    stop_timeout_seconds: int
    container: Container | None
    virtualenv: VirtualEnv | None


def runtime_of(container: Container) -> ContainerRuntime:
    return CONTAINER_RUNTIMES[container.get("runtime", "docker")]


def common_runtime(servers: Iterable[ServerSpec]) -> ContainerRuntime:
    """What runs the containers of one host in one release. Docker, if there are none."""
    return next((runtime_of(server["container"]) for server in servers if server["container"]), DOCKER)


def facts_in(server: ServerSpec) -> set[str]:
    """The node facts that a server's launch script needs."""
    found = set(NODE_FACT.findall("\n".join([*server["argv"], *server["env"].values()])))
    return found | {"head_address"} if server["group"] else found


def own_address(server: ServerSpec, facts: Mapping[str, str]) -> str:
    """Where this node itself reaches a server."""
    return local_address(placeholders.fill(server["bind"], facts))
