"""The devices and folders that a server was started with. After a reboot they may come late, or never."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Iterator

from orchestrator.node.runtimes.container.starter import is_absent
from orchestrator.node.state import folders
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_document, write_file, write_json
from orchestrator.node.system.tools import together
from orchestrator.spec import layout, placeholders
from orchestrator.spec.server import Mount, ServerSpec

FORMAT = 1
# A network mount whose server is gone never answers.
ANSWER_SECONDS = 5


def file(node: Node, name: str) -> Path:
    """The file that lists each path that a server needs, and for a mounted folder its inode."""
    return folders.path(node, name) / layout.NEEDS


def note(node: Node, server: ServerSpec, linked_folders: list[str]) -> None:
    """Write down a server's needs, for `status`, the unit that waits at boot, and the launch script."""
    inodes: dict[str, int | None] = dict.fromkeys(filter(os.path.exists, _devices(node, server)))
    guarded = []
    for mount in _mounts(node, server, linked_folders):
        source = str(node.path(mount["source"]))
        inodes[source] = _inode_if_mounted(node, source, mount["read_only"])
        state = layout.SYSTEM_STATE if server["container"] else str(node.root)
        target = placeholders.fill(mount["target"], {"state": state, "arch": os.uname().machine})
        if inodes[source] is not None and "\n" not in target:
            guarded.append(f"{inodes[source]} {target}\n")
    write_file(folders.path(node, server["name"]) / layout.MOUNTED, "".join(guarded))
    write_json(file(node, server["name"]), {"format": FORMAT, "inodes": inodes})


def absent(node: Node, name: str) -> list[str]:
    inodes = (read_document(file(node, name)) or {}).get("inodes", {})
    answers, _ = together(
        {path: partial(is_absent, path, inode) for path, inode in inodes.items()}, ANSWER_SECONDS
    )
    return [path for path in inodes if answers.get(path, True)]


def _devices(node: Node, server: ServerSpec) -> list[str]:
    if container := server["container"]:
        return [*container["devices"], *container["devices_if_present"]]
    control = node.pool_of(server["name"])["requirements"]["vendor"]["control_device"]
    return [control] if control and server["role"] == "engine" else []


def _mounts(node: Node, server: ServerSpec, linked_folders: list[str]) -> Iterator[Mount]:
    """The paths that a server needs mounted. A process sees its weights where they are."""
    in_place = list(linked_folders)
    if server["container"]:
        yield from server["container"]["mounts"]
    elif server["role"] == "engine":
        in_place += [checkpoint["folder"] for checkpoint in node.pool_of(server["name"])["checkpoints"]]
    yield from (Mount(source=folder, target=folder, read_only=True) for folder in in_place)


def _inode_if_mounted(node: Node, folder: str, read_only: bool) -> int | None:
    """A mounted folder's inode. None for a writable one below a mount point: boot may make it anew."""
    if node.folder in Path(folder).parents:
        return None
    with suppress(OSError):
        # The dot leaves files out, and wakes an automounter.
        status = os.stat(f"{folder}/.")
        if status.st_dev != os.stat("/").st_dev and (read_only or os.path.ismount(os.path.realpath(folder))):
            return status.st_ino
    return None
