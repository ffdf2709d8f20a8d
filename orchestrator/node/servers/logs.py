"""Servers' logs, with secrets masked before they leave the node."""

from __future__ import annotations

import queue
import subprocess
import threading
import time
from collections import deque
from pathlib import Path

from orchestrator.node import runtimes
from orchestrator.node.state import record, secrets
from orchestrator.node.system import session
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import write_file
from orchestrator.node.system.operations import operation

# Enough to reach the first cause under the tracebacks of sixteen ranks.
DIAGNOSIS_LINES = 3000
MAX_LINE_CHARACTERS = 4000

_followed: queue.Queue[tuple[str, str]] = queue.Queue(10_000)


@operation
def tail(node: Node, server: str, lines: int = DIAGNOSIS_LINES, seconds: int | None = None) -> list[str]:
    """The end of a server's log, or its last `seconds`. For one that was removed, what it had logged."""
    if server in record.started(node):
        try:
            with _read(node, server, lines, seconds, follow=False) as reader:
                text = "".join(deque(reader.stdout or [], lines))
        except OSError as error:
            text = str(error)
    else:
        path = _kept(node, server)
        text = path.read_text(encoding="utf-8") if path.exists() else ""
    mask = secrets.masker(node)
    return [mask(line)[:MAX_LINE_CHARACTERS] for line in text.splitlines()[-lines:] if lines]


def keep(node: Node, server: str) -> None:
    _kept(node, server).parent.mkdir(mode=0o700, exist_ok=True)
    write_file(_kept(node, server), "".join(f"{line}\n" for line in tail(node, server)), 0o600)


@operation
def failed(node: Node) -> list[str]:
    """The servers of which a failed start's log is kept."""
    return sorted(path.stem for path in (node.folder / "logs").glob("*.failed"))


@operation
def kept(node: Node, server: str, lines: int) -> list[str]:
    return _kept(node, server).read_text(encoding="utf-8").splitlines()[-lines:] if lines else []


@operation
def follow(node: Node, server: str, lines: int, seconds: int | None = None) -> None:
    reader, mask = _read(node, server, lines, seconds, follow=True), secrets.masker(node)
    session.on_exit.append(reader.kill)

    def pass_on() -> None:
        for line in reader.stdout or []:
            _followed.put((server, mask(line.rstrip("\n"))))
        _followed.put((server, "m3deploy: this server has stopped"))

    threading.Thread(target=pass_on, daemon=True).start()


@operation
def more(node: Node) -> list[tuple[str, str]]:
    """The followed lines so far, after waiting a little for the first."""
    try:
        first = _followed.get(timeout=5)
    except queue.Empty:
        return []
    return [first, *(_followed.get() for _ in range(_followed.qsize()))]


def _read(node: Node, server: str, lines: int, seconds: int | None, follow: bool) -> subprocess.Popen[str]:
    supervisor = runtimes.supervisor(record.started(node)[server]["runtime"])
    return subprocess.Popen(
        supervisor.log_command(
            node, server, lines, follow, None if seconds is None else time.time() - seconds
        ),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def _kept(node: Node, server: str) -> Path:
    return node.folder / "logs" / f"{server}.failed"
