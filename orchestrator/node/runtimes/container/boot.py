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
from orchestrator.spec.containers import ContainerRuntime

_UNIT = """\
# Written by m3deploy, which removes it with the container.
[Unit]
Description=Start {container} once its devices and mounts are there
After={after}
StartLimitIntervalSec=0

[Service]
ExecStart={command}
# Podman leaves the container's monitor here, which must outlive the script.
KillMode=process
Restart=on-failure
RestartSec=5
"""


def install(runtime: ContainerRuntime, node: Node, name: str) -> None:
    if not systemd.is_usable():
        return
    container, script = layout.unit_name(node.name, name), node.folder / "run/starter.py"
    python, command = os.path.realpath(sys.executable), shutil.which(runtime.name) or runtime.name
    words = [python, "-I", str(script), command, container, str(needs.file(node, name))]
    words += [] if runtime.has_daemon else ["always"]
    unit, link = _files(runtime, node, name)
    write_file(script, node.code["node/runtimes/container/starter.py"])
    text = _UNIT.format(container=container, after=runtime.unit_after, command=systemd.command_line(words))
    write_file(unit, text)
    link.parent.mkdir(exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(unit)


def installed(runtime: ContainerRuntime, node: Node) -> list[str]:
    """The servers that have such a unit."""
    pattern, _ = _files(runtime, node, "*")
    return sorted(path.stem.rpartition(".")[2] for path in pattern.parent.glob(pattern.name))


def remove(runtime: ContainerRuntime, node: Node, name: str) -> None:
    unit, link = _files(runtime, node, name)
    if unit.exists():
        # It may be waiting still.
        systemd.systemctl("stop", unit.name)
        link.unlink(missing_ok=True)
        unit.unlink()


def _files(runtime: ContainerRuntime, node: Node, name: str) -> tuple[Path, Path]:
    """The unit, and the link that enables it."""
    unit = systemd.unit_folder() / f"{runtime.unit_prefix}-{layout.unit_name(node.name, name)}.service"
    target = "multi-user" if os.geteuid() == 0 else "default"
    return unit, unit.parent / f"{target}.target.wants" / unit.name
