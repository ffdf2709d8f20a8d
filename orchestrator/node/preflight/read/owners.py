"""Who holds a device or a port. A survey imports this only when one is in use."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from orchestrator.node import runtimes
from orchestrator.node.preflight.read.tools import holder
from orchestrator.node.system.tools import text_of
from orchestrator.spec.containers import CONTAINER_RUNTIMES
from orchestrator.spec.layout import unit_name
from orchestrator.spec.record import RUNTIMES

if TYPE_CHECKING:
    from orchestrator.node.system.context import Node
    from orchestrator.spec.facts import Facts

LISTENING = "0A"


def identify(node: Node, facts: Facts, timeout_seconds: float) -> bool:
    """Fill in the holders in `facts`, and tell whether a server of this deployment runs."""
    ports = facts.get("ports", [])
    listeners = _listeners({port["port"] for port in ports})
    for port in ports:
        if pid := listeners.get(port["port"]):
            port["holder"] = holder(pid, "")
    devices = facts["accelerators"]["devices"] if "accelerators" in facts else []
    holders = [process for device in devices for process in device["holders"]]
    holders += [port["holder"] for port in ports if port["holder"]]
    names: dict[str, str] = {}
    for runtime in CONTAINER_RUNTIMES.values():
        names.update(runtimes.reader(runtime).container_names(timeout_seconds))
    ours = {name for name in names.values() if name.startswith(unit_name(node.name, ""))}
    own_pids: set[int] = set()
    # Only Docker's servers can always be told by their cgroups, so ask the other runtimes for their pids.
    if any(runtimes.supervisor(runtime).existing(node) for runtime in RUNTIMES if runtime != "docker"):
        from orchestrator.node.runtimes import inventory

        own_pids = inventory.own_pids(node)
    for process in holders:
        if ids := re.findall(r"[0-9a-f]{64}", text_of(f"/proc/{process['pid']}/cgroup")):
            process["container"] = names.get(ids[-1], ids[-1][:12])
        process["ours"] = process["container"] in ours or process["pid"] in own_pids
        if process["name"] in ("", "N/A") or process["name"].startswith("["):
            process["name"] = text_of(f"/proc/{process['pid']}/comm").strip()
    return bool(ours or own_pids)


def _listeners(ports: set[int]) -> dict[int, int]:
    """Port -> pid, for the processes that this account may look into."""
    if not ports:
        return {}
    rows = [line.split() for table in ("tcp", "tcp6") for line in text_of(f"/proc/net/{table}").splitlines()]
    sockets = {
        f"socket:[{row[9]}]": port
        for row in rows
        if row[3] == LISTENING and (port := int(row[1].rpartition(":")[2], 16)) in ports
    }
    found: dict[int, int] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")) if sockets else ():
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(FileNotFoundError):
                    if port := sockets.get(os.readlink(f"/proc/{pid}/fd/{descriptor}"), 0):
                        found.setdefault(port, int(pid))
    return found
