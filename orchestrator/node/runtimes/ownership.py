"""Files that a container wrote as root."""

from __future__ import annotations

import os
from pathlib import Path

from orchestrator.node import runtimes
from orchestrator.node.state import stored
from orchestrator.node.system.context import Node
from orchestrator.spec.containers import CONTAINER_RUNTIMES
from orchestrator.spec.server import runtime_of


def take_back(node: Node, folder: Path) -> None:
    """Give this account what containers wrote in a folder as root, such as a compile cache or a CA."""
    # Of every kept release, as the servers may be gone already.
    servers = [server for version in stored.versions(node) for server in version.host["servers"]]
    containers = [server["container"] for server in servers if server["container"]]
    for runtime, image in sorted({(runtime_of(each).name, each["image"]) for each in containers}):
        if not _has_foreign_files(folder):
            return
        runtimes.containers(CONTAINER_RUNTIMES[runtime]).change_owner(folder, image)


def _has_foreign_files(folder: Path) -> bool:
    account = os.geteuid()
    return account != 0 and any(
        os.lstat(os.path.join(parent, name)).st_uid != account
        for parent, subfolders, files in os.walk(folder)
        for name in [*subfolders, *files]
    )
