"""The operating system: memory, limits, files and ports."""

from __future__ import annotations

import errno
import os
import re
import resource
import socket
from typing import TYPE_CHECKING

from orchestrator.node.runtimes import systemd
from orchestrator.node.system.network import proxy_facts
from orchestrator.node.system.tools import text_of
from orchestrator.spec.placeholders import NODE_FACT, STATE
from orchestrator.spec.server import runtime_of

if TYPE_CHECKING:
    from orchestrator.node.system.context import Node
    from orchestrator.spec.facts import MachineFacts, Port
    from orchestrator.spec.server import ServerSpec


def read(node: Node) -> MachineFacts:
    containers = [server["container"] for server in node.host["servers"] if server["container"]]
    staged = [entry["folder"] for entry in node.pool["checkpoints"]]
    staged += [STATE, node.deployment["staging"]["root"]]
    mounts = {mount["source"] for container in containers for mount in container["mounts"]}
    given = [str(node.path(path)) for path in mounts if not any(_within(path, own) for own in staged)]
    devices = {path for container in containers for path in container["devices"]}
    control = node.pool["requirements"]["vendor"]["control_device"] or ""
    available = re.search(r"^MemAvailable: *(\d+)", text_of("/proc/meminfo"), re.MULTILINE)
    shm = os.statvfs("/dev/shm") if os.path.isdir("/dev/shm") else None
    memlock = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    has_own_rights = not containers or node.container_runtime.is_rootless()
    closed = has_own_rights and os.path.exists(control) and not os.access(control, os.R_OK | os.W_OK)
    return {
        "cpu_architecture": os.uname().machine,
        "is_root": os.geteuid() == 0,
        "has_systemd": os.path.isdir("/run/systemd/system"),
        "keeps_units": systemd.is_usable(),
        "memory_total_mib": memory_total_mib(),
        "memory_available_mib": int(available[1]) >> 10 if available else None,
        "shm_total_mib": shm.f_blocks * shm.f_frsize >> 20 if shm else None,
        "shm_free_mib": shm.f_bavail * shm.f_frsize >> 20 if shm else None,
        "memlock_bytes": -1 if memlock == resource.RLIM_INFINITY else memlock,
        "proxy": proxy_facts(os.environ),
        "absent_devices": sorted(filter(_is_absent, devices)),
        "closed_devices": [control] if closed else [],
        "absent_mounts": sorted(filter(_is_absent, given)),
    }


def memory_total_mib() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20


def blocked_ports(servers: list[ServerSpec]) -> list[Port]:
    blocked: list[Port] = []
    for server in servers:
        for port in server["ports"]:
            stated = port == server["port"] and not NODE_FACT.search(server["bind"])
            bind = server["bind"] if stated else "0.0.0.0"
            try:
                bound(bind, port).close()
            except OSError as error:
                entry: Port = {"port": port, "bind": bind, "problem": "taken", "holder": None}
                if error.errno == errno.EACCES and not _answers(bind, port):
                    # A container's root may take a low port that this account may not.
                    if server["container"] and not runtime_of(server["container"]).is_rootless():
                        continue
                    entry["problem"] = "privileged"
                elif error.errno not in (errno.EACCES, errno.EADDRINUSE):
                    entry["problem"] = "no-address"
                blocked.append(entry)
    return blocked


def bound(address: str, port: int) -> socket.socket:
    """Bind a port as a server would, so that connections in TIME_WAIT do not count."""
    listener = socket.socket(_family(address))
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
    except OSError:
        listener.close()
        raise
    return listener


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _answers(address: str, port: int) -> bool:
    with socket.socket(_family(address)) as caller:
        caller.settimeout(1)
        return caller.connect_ex((address, port)) == 0


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _is_absent(path: str) -> bool:
    """Whether a path surely is not there. Docker can see into a folder that is closed to this account."""
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False
