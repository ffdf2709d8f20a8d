"""The process table."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Iterable, NamedTuple


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    # Clock ticks since boot. With the id, it names a process for good.
    start: int

    @property
    def uptime_seconds(self) -> int:
        since_boot = float(Path("/proc/uptime").read_text().split()[0])
        return max(0, int(since_boot - self.start / os.sysconf("SC_CLK_TCK")))


def find(pid: int) -> Process | None:
    """Look a process up. None for one that has ended, even if nobody has reaped it."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if fields[0] == b"Z" else Process(pid, int(fields[1]), int(fields[3]), int(fields[19]))


def table() -> list[Process]:
    return list(filter(None, (find(int(name)) for name in os.listdir("/proc") if name.isdigit())))


def families(leaders: Iterable[int]) -> set[int]:
    """These processes, those of the sessions that they lead, and all their descendants."""
    family, processes = set(leaders), table()
    while (
        joining := {
            process.pid for process in processes if process.parent in family or process.session in family
        }
        - family
    ):
        family |= joining
    return family & {process.pid for process in processes}
