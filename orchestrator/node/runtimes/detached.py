"""Servers as plain processes in a session of their own. Nothing restarts them."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Mapping

from orchestrator.node.runtimes import log_files
from orchestrator.node.system import processes
from orchestrator.node.system.commands import run
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_json
from orchestrator.spec import layout
from orchestrator.spec.findings import Fault
from orchestrator.spec.observed import Instance
from orchestrator.spec.server import ServerSpec

KILL_SECONDS = 60
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR")


def start(node: Node, server: ServerSpec, variables: Mapping[str, str], linked_folders: list[str]) -> None:
    name = server["name"]
    script = node.path(layout.server_folder(node.name, name)) / layout.SCRIPT
    # As under systemd, the server gets nothing from the shell that happened to start it.
    inherited = {variable: os.environ[variable] for variable in _INHERITED if variable in os.environ}
    with log_files.fresh(node, name).open("ab") as log:
        child = subprocess.Popen(
            ["/bin/sh", str(script)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=script.parent,
            env={**inherited, **variables},
            start_new_session=True,
        )
    process = processes.find(child.pid)
    saved = {"pid": child.pid, "start": process and process.start, "boot": _boot()}
    try:
        write_json(_pid_file(node, name), saved)
    except OSError:
        # With no note of it, nothing could ever stop it.
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        raise
    run([*log_files.keeper_command(node, name), str(child.pid)])


def inspect(node: Node, names: list[str]) -> dict[str, Instance]:
    found = {}
    for name in names:
        if saved := read_json(_pid_file(node, name)):
            process = processes.find(saved["pid"])
            if process and (process.start, _boot()) != (saved["start"], saved["boot"]):
                process = None
            found[name] = Instance(
                running=process is not None,
                state="is running" if process else "has exited",
                refusal=None,
                restarts=0,
                pid=process.pid if process else None,
                uptime_seconds=process.uptime_seconds if process else None,
                drift=[],
            )
    return found


def existing(node: Node) -> list[str]:
    pattern = _pid_file(node, "*")
    return sorted(path.name.partition(".")[0] for path in pattern.parent.glob(pattern.name))


def remove(node: Node, name: str, timeout_seconds: int) -> None:
    saved = read_json(_pid_file(node, name))
    leader = saved and processes.find(saved["pid"])
    # After a reboot, or once its session is empty, the id may be a stranger's.
    if saved and saved["boot"] == _boot() and (not leader or leader.start == saved["start"]):
        family = processes.families([saved["pid"]])
        if not _ended(family, [saved["pid"]] if leader else list(family), signal.SIGTERM, timeout_seconds):
            family = processes.families([saved["pid"], *family])
            if not _ended(family, list(family), signal.SIGKILL, KILL_SECONDS):
                fix = "A process that is stuck in the driver needs a reboot."
                raise Fault("stop-failed", f"{name} (process {saved['pid']}) does not end", fix)
    _pid_file(node, name).unlink(missing_ok=True)


log_command = log_files.read_command


def _ended(family: set[int], targets: list[int], number: int, timeout_seconds: float) -> bool:
    for pid in targets:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
    deadline = time.monotonic() + timeout_seconds
    while any(map(processes.find, family)):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _pid_file(node: Node, name: str) -> Path:
    return node.folder / "run" / f"{name}.process.json"


def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
