"""What keeps a server running: Docker, Podman, systemd, or nothing.

The rest of `node` reaches a runtime only through these functions. Each imports its part when it is first
used, since most calls need few of them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping

from orchestrator.node.system.context import Node
from orchestrator.spec.containers import CONTAINER_RUNTIMES, ContainerRuntime
from orchestrator.spec.observed import Instance
from orchestrator.spec.record import Runtime
from orchestrator.spec.server import ServerSpec, runtime_of

if TYPE_CHECKING:
    from orchestrator.node.runtimes.container.containers import Containers
    from orchestrator.node.runtimes.container.images import Images
    from orchestrator.node.runtimes.container.transfers import Transfers
    from orchestrator.node.runtimes.interface import Reader, Supervisor


def supervisor(runtime: Runtime) -> Supervisor:
    if runtime in CONTAINER_RUNTIMES:
        return containers(CONTAINER_RUNTIMES[runtime])
    from orchestrator.node.runtimes import detached, systemd

    if runtime == "systemd":
        return systemd
    return detached


def containers(runtime: ContainerRuntime) -> Containers:
    from orchestrator.node.runtimes.container.containers import Containers

    return Containers(runtime)


def images(runtime: ContainerRuntime) -> Images:
    from orchestrator.node.runtimes.container.images import Images

    return Images(runtime)


def transfers(runtime: ContainerRuntime) -> Transfers:
    from orchestrator.node.runtimes.container.transfers import Transfers

    return Transfers(runtime)


def reader(runtime: ContainerRuntime) -> Reader:
    from orchestrator.node.runtimes.container import docker, podman

    readers: dict[str, Reader] = {"docker": docker, "podman": podman}
    return readers[runtime.name]


def choose(server: ServerSpec) -> Runtime:
    from orchestrator.node.runtimes import systemd

    if server["container"]:
        return runtime_of(server["container"]).name
    return "systemd" if systemd.is_usable() else "detached"


def instances(node: Node, run_by: Mapping[str, Runtime]) -> dict[str, Instance]:
    """Those of these servers that exist."""
    found: dict[str, Instance] = {}
    for runtime in sorted(set(run_by.values())):
        found.update(supervisor(runtime).inspect(node, [name for name in run_by if run_by[name] == runtime]))
    return found
