"""One writer for a revision, among the deployments of a node and the nodes of a shared file system.

flock would be simpler, but Lustre and GPFS can grant it to every node at once. Creating a file is atomic on
all of them. The holder keeps rewriting it, and a waiter takes over once it has watched it stand still.
"""

from __future__ import annotations

import json
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.node.staging.progress import JobProgress
from orchestrator.node.system import processes
from orchestrator.node.system.files import read_document

BEAT_SECONDS = 1
STALE_SECONDS = 30
LENGTH = 1024


def process_identity(pid: int) -> str | None:
    """An id that tells a process from a later one with its number, on any machine."""
    process = processes.find(pid)
    return str(process.start) if process else None


def machine() -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot} {os.readlink('/proc/self/ns/pid')} {os.getuid()}"


def lease_path(work: Path) -> Path:
    return work.with_name(f"{work.name}.lease")


def is_dead(holder: dict[str, Any]) -> bool:
    """Whether a holder has surely ended, which can be known only on its own machine."""
    return holder.get("machine") == machine() and process_identity(holder["pid"]) != holder["started"]


class Lease:
    def __init__(self, work: Path, host: str, progress: JobProgress) -> None:
        self._path, self._progress = lease_path(work), progress
        pid = os.getpid()
        self._own = {"host": host, "machine": machine(), "pid": pid, "started": process_identity(pid)}
        self._released = threading.Event()
        self._seen: tuple[object, float] = (None, time.monotonic())
        self.holder: dict[str, Any] = {}

    def take(self) -> bool:
        """Try once. While another has it, `holder` says who, and how far it is."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        except FileExistsError:
            self.holder = read_document(self._path) or {}
            if self.holder != self._seen[0]:
                self._seen = (self.holder, time.monotonic())
            if not is_dead(self.holder) and time.monotonic() - self._seen[1] < STALE_SECONDS:
                return False
            # Should two take over at once, both write the same bytes to the same places.
            self._path.unlink(missing_ok=True)
            self._seen = (None, 0)
            return self.take()
        self._inode = os.fstat(descriptor).st_ino
        # An empty lease counts too, and is all that `prune` can take on a full disk.
        with suppress(OSError):
            self._beat(descriptor)
        threading.Thread(target=self._keep, args=(descriptor,), daemon=True).start()
        return True

    def release(self) -> None:
        self._released.set()
        with suppress(OSError):
            if self._path.stat().st_ino == self._inode:
                self._path.unlink()

    def _keep(self, descriptor: int) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(OSError):
                self._beat(descriptor)
                os.fsync(descriptor)
        os.close(descriptor)

    def _beat(self, descriptor: int) -> None:
        counts = {"done_bytes": self._progress.done_bytes, "total_bytes": self._progress.total_bytes}
        text = json.dumps({**self._own, **counts, "beat": time.monotonic()})
        os.pwrite(descriptor, text.ljust(LENGTH).encode(), 0)
