"""The systemd unit that runs `starter.py` for a container at each boot.

systemd is never told of it, and finds it at the next boot: a `daemon-reload` can take containers' GPUs away.
"""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from orchestrator.node.runtimes import needs, systemd
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import write_file
from orchestrator.spec import layout

_UNIT = """\
# Written by m3deploy, which removes it with the container.
[Unit]
Description=Start {container} once its devices and mounts are there
After=docker.service
StartLimitIntervalSec=0

[Service]
ExecStart={command}
Restart=on-failure
RestartSec=5
"""


def install(node: Node, name: str) -> None:
    if not systemd.is_usable():
        return
    container, script = layout.unit_name(node.name, name), node.folder / "run/starter.py"
    python, docker = os.path.realpath(sys.executable), shutil.which("docker") or "docker"
    words = [python, "-I", str(script), docker, container, str(needs.file(node, name))]
    unit, link = _files(node, name)
    write_file(script, node.code["node/runtimes/docker/starter.py"])
    write_file(unit, _UNIT.format(container=container, command=systemd.command_line(words)))
    link.parent.mkdir(exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(unit)


def installed(node: Node) -> list[str]:
    """The servers that have such a unit."""
    pattern, _ = _files(node, "*")
    return sorted(path.stem.rpartition(".")[2] for path in pattern.parent.glob(pattern.name))


def remove(node: Node, name: str) -> None:
    unit, link = _files(node, name)
    if unit.exists():
        # It may be waiting still.
        systemd.systemctl("stop", unit.name)
        link.unlink(missing_ok=True)
        unit.unlink()


def _files(node: Node, name: str) -> tuple[Path, Path]:
    """The unit, and the link that enables it."""
    unit = systemd.unit_folder() / f"start-{layout.unit_name(node.name, name)}.service"
    target = "multi-user" if os.geteuid() == 0 else "default"
    return unit, unit.parent / f"{target}.target.wants" / unit.name
