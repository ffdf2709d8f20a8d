"""What is still to be fetched, and whether there is room for it."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import TYPE_CHECKING

from orchestrator.node.staging import absent
from orchestrator.node.staging import ops as staging
from orchestrator.node.system.commands import run
from orchestrator.node.system.tools import text_of, together
from orchestrator.spec.meter import SYSTEM_PATH, is_meter

if TYPE_CHECKING:
    from orchestrator.node.system.context import Node
    from orchestrator.spec.facts import Disk, Supplies

# File systems that keep their contents, and that a program may write to.
DISKS = re.compile(r"ext[234]|xfs|btrfs|zfs|f2fs|nfs4?|lustre|gpfs|beegfs|ceph|wekafs|virtiofs")
PYTHON_PROBE = "import ensurepip, sys, venv; print('%d.%d' % sys.version_info[:2])"


def read(node: Node, all_pools: Node, timeout_seconds: float) -> Supplies:
    """Read what one pool lacks. The room on the disks is counted for `all_pools`, which share them."""
    missing = staging.missing(node, with_images=False)
    in_all = missing if all_pools.pools == node.pools else staging.missing(all_pools, with_images=False)
    disks: list[Disk] = []
    for folder, size in in_all["bytes"].items():
        add(disks, str(node.path(folder)), size, 0)
    if in_all["virtualenvs"]:
        add(disks, str(node.root), 0, len(absent.absent_virtualenvs(all_pools)))
    pythons = {}
    if missing["virtualenvs"]:
        environments = filter(None, (server["virtualenv"] for server in node.host["servers"]))
        for name in {environment["python"] for environment in environments}:
            answer = run([name, "-I", "-S", "-c", PYTHON_PROBE], timeout_seconds)
            pythons[name] = answer.out.strip() if answer.ok else answer.err.strip().rpartition("\n")[2]
    wants_weights = any(server["role"] == "engine" for server in node.host["servers"])
    return {
        "wants_weights": wants_weights,
        "disks": disks,
        "hub_urls": missing["hub"],
        "weights": staging.problems(node) if wants_weights else [],
        "pythons": pythons,
        "haproxy": _haproxy(node, timeout_seconds),
    }


def _haproxy(node: Node, timeout_seconds: float) -> str | None:
    if not any(is_meter(server) and not server["container"] for server in node.host["servers"]):
        return None
    path = f"{node.root}/bin:{os.environ.get('PATH', os.defpath)}:{SYSTEM_PATH}"
    return run(["haproxy", "-vv"], timeout_seconds, env={"PATH": path}).out


def add(disks: list[Disk], folder: str, size_bytes: int, unsized: int, by_daemon: bool = False) -> None:
    """Charge a folder, which need not exist yet, to its file system."""
    nearest = os.path.realpath(folder)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    mount = nearest
    while not os.path.ismount(mount):
        mount = os.path.dirname(mount)
    device = os.stat(mount).st_dev
    disk = next((disk for disk in disks if os.stat(disk["mount"]).st_dev == device), None)
    if disk is None:
        disk = {
            "mount": mount,
            "folders": [],
            "free_bytes": _free_bytes(nearest),
            "needed_bytes": 0,
            "unsized": 0,
            "unwritable": [],
            "larger": None,
        }
        disks.append(disk)
    disk["folders"].append(folder)
    disk["needed_bytes"] += size_bytes
    disk["unsized"] += unsized
    if not by_daemon and not os.access(nearest, os.W_OK | os.X_OK):
        disk["unwritable"].append(nearest)


def suggest(disks: list[Disk]) -> None:
    """Find the roomiest file system, if any of `disks` is short."""
    short = [disk for disk in disks if disk["needed_bytes"] > disk["free_bytes"]]
    if not short:
        return
    rows = [line.split() for line in text_of("/proc/mounts").splitlines()]
    mounts = [
        row[1].replace("\\040", " ") for row in rows if DISKS.fullmatch(row[2]) and row[3].startswith("rw")
    ]
    free, _ = together({mount: partial(_free_bytes, mount) for mount in mounts}, 2)
    roomiest = max(filter(os.path.isdir, sorted(free, key=len)), key=free.__getitem__, default=None)
    for disk in short:
        if roomiest and free[roomiest] > disk["needed_bytes"]:
            disk["larger"] = (roomiest, free[roomiest])


def _free_bytes(path: str) -> int:
    usage = os.statvfs(path)
    return usage.f_bavail * usage.f_frsize
