"""What tells this machine from every other, and which deployment it belongs to."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypedDict

from orchestrator.node.state import record
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.record import Record


class Introduction(TypedDict):
    machine: str
    record: Record | None


@operation
def introduce(node: Node) -> Introduction:
    return Introduction(machine=machine(), record=record.read(node))


def machine() -> str:
    """An id that is the same for every account and address of one running machine, and for no other.

    Cloned images share /etc/machine-id and host keys, but each boot draws a new boot id. Containers share
    that, but not their namespaces. Clones of a running machine's memory differ at least in their names.
    """
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    namespaces = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("net", "pid")]
    return " ".join([boot_id, *namespaces, os.uname().nodename])
