"""The log of a server that has neither Docker nor the system's journal to keep it."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path

from orchestrator.node.runtimes.log_keeper import older, size_at, times
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import write_file


def fresh(node: Node, name: str) -> Path:
    log = _path(node, name)
    log.parent.mkdir(mode=0o700, exist_ok=True)
    for earlier in (times(log), older(log), times(older(log))):
        earlier.unlink(missing_ok=True)
    log.write_bytes(b"")
    return log


def keeper_command(node: Node, name: str) -> list[str]:
    """Install log_keeper.py, and return its command, to which the server's process id is added."""
    script = node.folder / "run" / f"{name}.log_keeper.py"
    write_file(script, node.code["node/runtimes/log_keeper.py"])
    return [os.path.realpath(sys.executable), "-IS", str(script), str(_path(node, name))]


def read_command(node: Node, name: str, lines: int, follow: bool, since: float | None) -> list[str]:
    """The command that prints the log's last lines, or all since a time."""

    def tail(log: Path, *options: str) -> str:
        part = ["-n", str(lines)] if since is None else ["-c", f"+{size_at(log, since) + 1}"]
        return shlex.join(["tail", *part, *options, str(log)])

    log = _path(node, name)
    before = f"{tail(older(log))}; " if older(log).exists() and (since or not follow) else ""
    return ["sh", "-c", f"{before}exec {tail(log, '-F') if follow else tail(log)}"]


def _path(node: Node, name: str) -> Path:
    return node.folder / "logs" / f"{name}.log"
