"""Servers as systemd units: the system's for root, and a lingering account's own."""

from __future__ import annotations

import json
import os
import pwd
import time
from pathlib import Path
from typing import Iterator, Mapping

from orchestrator.node.runtimes import log_files, needs
from orchestrator.node.system import processes
from orchestrator.node.system.commands import CommandResult, run
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_file, write_json
from orchestrator.spec import layout
from orchestrator.spec.findings import Fault
from orchestrator.spec.observed import Instance
from orchestrator.spec.server import ServerSpec

_PROPERTIES = "LoadState,ActiveState,SubState,MainPID,NRestarts,ExecMainStatus,UnitFileState,DropInPaths"


def is_usable() -> bool:
    """Whether systemd can keep servers running. Without lingering, an account's units end at logout."""
    if not os.path.isdir("/run/systemd/system"):
        return False
    return _is_root() or os.path.exists(f"/var/lib/systemd/linger/{pwd.getpwuid(os.geteuid()).pw_name}")


def start(node: Node, server: ServerSpec, variables: Mapping[str, str], linked_folders: list[str]) -> None:
    name = server["name"]
    text = node.files[f"{name}.service"]
    if not _is_root():
        text = _for_an_account(text, node, name)
    needs.note(node, server, linked_folders)
    write_json(_started_file(node, name), {"unit": text, "at": time.time()})
    write_file(_unit_file(node, name), text)
    for arguments in (["daemon-reload"], ["enable", "--now", _unit(node, name)]):
        result = systemctl(*arguments)
        if not result.ok:
            raise Fault("start-failed", "cannot start the unit", "systemd's own words are above.", result.err)


def inspect(node: Node, names: list[str]) -> dict[str, Instance]:
    result = systemctl("show", f"--property={_PROPERTIES}", *(_unit(node, name) for name in names))
    if not result.ok:
        raise Fault("node-error", "systemd does not answer", "Look at systemd on this node.", result.err)
    found = {}
    for name, block in zip(names, result.out.strip().split("\n\n")):
        unit = dict(line.partition("=")[::2] for line in block.splitlines())
        if unit["LoadState"] == "not-found" and unit["ActiveState"] == "inactive":
            continue
        running = unit["SubState"] == "running"
        process = processes.find(int(unit["MainPID"])) if running else None
        exited = f"exited with {unit['ExecMainStatus']}"
        states = {"running": "is running", "auto-restart": f"{exited} and is restarting", "failed": exited}
        found[name] = Instance(
            running=running,
            state=states.get(unit["SubState"], f"is {unit['ActiveState']}"),
            refusal=None,
            restarts=int(unit["NRestarts"]),
            pid=process.pid if process else None,
            uptime_seconds=process.uptime_seconds if process else None,
            drift=list(_drift(node, name, unit)),
        )
    return found


def existing(node: Node) -> list[str]:
    prefix = layout.unit_name(node.name, "")
    return sorted(path.stem[len(prefix) :] for path in unit_folder().glob(_unit(node, "*")))


def remove(node: Node, name: str, timeout_seconds: int) -> None:
    unit, path = _unit(node, name), _unit_file(node, name)
    systemctl("stop", unit, timeout_seconds=timeout_seconds + 120)
    if any(instance["pid"] for instance in inspect(node, [name]).values()):
        raise Fault("stop-failed", f"{unit} does not stop", "A process stuck in the driver needs a reboot.")
    systemctl("disable", unit)
    # Takes away this unit's own drop-ins and masks, which would outlive the file.
    systemctl("revert", unit)
    path.unlink(missing_ok=True)
    systemctl("daemon-reload")
    systemctl("reset-failed", unit)
    _started_file(node, name).unlink(missing_ok=True)


def log_command(node: Node, name: str, lines: int, follow: bool, since: float | None) -> list[str]:
    if not _is_root():
        return log_files.read_command(node, name, lines, follow, since)
    started_at = (read_json(_started_file(node, name)) or {"at": 0})["at"]
    journal = ["journalctl", "--quiet", "--no-pager", "--output=cat", f"--unit={_unit(node, name)}"]
    start = f"--since=@{max(started_at, since or 0):.6f}"
    if since is not None:
        return [*journal, start, "--lines=all", *(["--follow"] if follow else [])]
    if follow:
        return [*journal, f"--lines={lines}", "--follow"]
    # Before systemd 254, --since with --lines gives the first lines, unless they are read backwards.
    return ["sh", "-c", '"$@" | tac', "sh", *journal, start, f"--lines={lines}", "--reverse"]


def _for_an_account(text: str, node: Node, name: str) -> str:
    """Adapt a unit to an account that is not root. It logs to a file, as it may not see the journal."""
    log = str(log_files.fresh(node, name)).replace("%", "%%")
    text = text.replace(layout.SYSTEM_STATE, str(node.root).replace("%", "%%"))
    keeper = command_line(log_files.keeper_command(node, name))
    logging = f"StandardOutput=append:{log}\nStandardError=inherit\nExecStartPost=-{keeper} $MAINPID\n"
    return text.replace("[Service]\n", f"[Service]\n{logging}", 1)


def command_line(words: list[str]) -> str:
    """A command as a unit file spells it."""
    quoted = " ".join(json.dumps(word, ensure_ascii=False) for word in words)
    return quoted.replace("%", "%%").replace("$", "$$")


def _drift(node: Node, name: str, unit: Mapping[str, str]) -> Iterator[str]:
    path, started = _unit_file(node, name), read_json(_started_file(node, name))
    if not started or not path.is_file() or path.read_text(encoding="utf-8") != started["unit"]:
        yield "its unit file was edited or removed"
    if f"{path}.d/" in unit["DropInPaths"]:
        yield "its unit has a drop-in"
    if unit["UnitFileState"] != "enabled":
        yield "its unit is not enabled"


def systemctl(*arguments: str, timeout_seconds: float = 60) -> CommandResult:
    if _is_root():
        return run(["systemctl", *arguments], timeout_seconds)
    bus = {"XDG_RUNTIME_DIR": f"/run/user/{os.geteuid()}"}
    return run(["systemctl", "--user", *arguments], timeout_seconds, env=bus)


def unit_folder() -> Path:
    return Path("/etc/systemd/system") if _is_root() else Path.home() / ".config/systemd/user"


def _is_root() -> bool:
    return os.geteuid() == 0


def _unit(node: Node, name: str) -> str:
    return f"{layout.unit_name(node.name, name)}.service"


def _unit_file(node: Node, name: str) -> Path:
    return unit_folder() / _unit(node, name)


def _started_file(node: Node, name: str) -> Path:
    return node.folder / "run" / f"{name}.unit.json"
