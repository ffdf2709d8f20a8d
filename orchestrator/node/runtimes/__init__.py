"""What keeps a server running: Docker, systemd, or nothing.

The rest of `node` reaches a runtime only through these functions. Each imports its part when it is first
used, since most calls need few of them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping

from orchestrator.node.system.context import Node
from orchestrator.spec.observed import Instance
from orchestrator.spec.record import Runtime
from orchestrator.spec.server import ServerSpec

if TYPE_CHECKING:
    from orchestrator.node.runtimes.interface import Containers, Daemon, Images, Supervisor, Transfers


def supervisor(runtime: Runtime) -> Supervisor:
    if runtime == "docker":
        return containers()
    from orchestrator.node.runtimes import detached, systemd

    if runtime == "systemd":
        return systemd
    return detached


def containers() -> Containers:
    from orchestrator.node.runtimes.docker import containers

    return containers


def images() -> Images:
    from orchestrator.node.runtimes.docker import images

    return images


def transfers() -> Transfers:
    from orchestrator.node.runtimes.docker import transfers

    return transfers


def daemon() -> Daemon:
    from orchestrator.node.runtimes.docker import daemon

    return daemon


def choose(server: ServerSpec) -> Runtime:
    from orchestrator.node.runtimes import systemd

    if server["container"]:
        return "docker"
    return "systemd" if systemd.is_usable() else "detached"


def instances(node: Node, run_by: Mapping[str, Runtime]) -> dict[str, Instance]:
    """Those of these servers that exist."""
    found: dict[str, Instance] = {}
    for runtime in sorted(set(run_by.values())):
        found.update(supervisor(runtime).inspect(node, [name for name in run_by if run_by[name] == runtime]))
    return found
