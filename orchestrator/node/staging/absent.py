"""The images, virtual environments and programs that this node has yet to stage."""

from __future__ import annotations

from orchestrator.node import runtimes
from orchestrator.node.system.context import Node
from orchestrator.spec import gateway
from orchestrator.spec.server import VirtualEnv


def needed_images(node: Node) -> list[str]:
    return sorted({server["container"]["image"] for server in node.host["servers"] if server["container"]})


def absent_images(node: Node) -> list[str]:
    return [
        image for image in needed_images(node) if not runtimes.images(node.container_runtime).inspect(image)
    ]


def absent_virtualenvs(node: Node) -> list[VirtualEnv]:
    wanted = {str(server["virtualenv"]): server["virtualenv"] for server in node.host["servers"]}
    if not any(wanted.values()):
        return []
    from orchestrator.node.runtimes.virtualenv import is_ready

    return [environment for environment in wanted.values() if environment and not is_ready(node, environment)]


def lacks_gateway(node: Node) -> bool:
    """Whether a gateway or guard runs here as a process, and Caddy is not installed."""
    if all(server["role"] == "engine" or server["container"] for server in node.host["servers"]):
        return False
    settings = node.deployment["gateway"]
    download = settings["download"] if settings else None
    return download is not None and not node.path(gateway.caddy_path(download)).is_file()
