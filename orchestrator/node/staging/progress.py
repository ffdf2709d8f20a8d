"""A staging job's status and common faults, and the counters and stop signal that its threads share."""

from __future__ import annotations

import errno
import threading
import time
from collections import deque
from pathlib import Path
from typing import Literal, TypedDict

from orchestrator.node.system.context import Node
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.staging import NOT_AT_HAND

RATE_WINDOW_SECONDS = 20


class JobStatus(TypedDict):
    format: int
    job: str
    state: Literal["running", "done", "failed"]
    # What is being done for the weights, and for the image or environment.
    doing: str
    preparing: str
    done_bytes: int
    total_bytes: int
    bytes_per_second: float
    # Bytes by where they came from: hub, peers, disk.
    received: dict[str, int]
    notes: list[str]
    # Peers that sent a file which they take for good.
    suspects: list[str]
    finding: NodeFinding | None


class Stopped(Exception):
    """Another thread has failed, and has said why."""


class HubFault(Fault):
    """A failure that every node would meet in its turn, so that those downstream need not try."""


FREE_SPACE = (
    "Free space: `m3deploy prune` removes unused weights and images, "
    "and with --rollback also those kept only to roll back to."
)


def job_folder(node: Node) -> Path:
    return node.folder / "staging"


def not_at_hand(what: str) -> Fault:
    """The fault for what a job lacks when it may ask no hub and no registry."""
    fix = (
        "Let the nodes reach each other on storage.peer_port and the nine ports after it, and run this again."
    )
    return Fault(NOT_AT_HAND, f"neither this node nor a peer that it reaches has {what}", fix)


def disk_fault(error: OSError, place: Path) -> Fault:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        fix = f"{FREE_SPACE} Or set storage.weights. What was fetched is kept."
        return Fault("disk-full", f"the disk that holds {place} is full", fix)
    fix = "Make it writable for this account, or set storage.weights or ssh.become."
    return Fault("storage-unusable", f"cannot use {error.filename or place}: {error.strerror or error}", fix)


class JobProgress:
    def __init__(self) -> None:
        self.doing = self.preparing = ""
        self.done_bytes = self.total_bytes = 0
        self.received: dict[str, int] = {}
        self.notes: list[str] = []
        self.suspects: list[str] = []
        self.stop = threading.Event()
        self.alive_until = time.monotonic()
        self._lock = threading.Lock()
        self._samples: deque[tuple[float, int]] = deque()

    def begin(self, doing: str, total_bytes: int = 0, done_bytes: int = 0) -> None:
        with self._lock:
            self.doing, self.total_bytes, self.done_bytes = doing, total_bytes, done_bytes
            self._samples = deque([(time.monotonic(), done_bytes)])

    def show(self, doing: str) -> None:
        """Say what is being done for the weights now. The counts go on."""
        self.doing = doing

    def show_preparing(self, preparing: str) -> None:
        self.preparing = preparing

    def mirror(self, doing: str, total_bytes: int, done_bytes: int) -> None:
        """Show another node's counts. The rate goes on, as it does not after `begin`."""
        self.doing, self.total_bytes, self.done_bytes = doing, total_bytes, done_bytes

    def count(self, length: int, origin: str | None = None) -> None:
        self.pause(0)
        with self._lock:
            self.done_bytes += length
            if origin:
                self.received[origin] = self.received.get(origin, 0) + length

    def pause(self, seconds: float) -> None:
        """Wait, and show that the job lives. Every loop calls it, so silence means that a disk hangs."""
        self.alive_until = max(self.alive_until, time.monotonic() + seconds)
        if self.stop.is_set() or (seconds and self.stop.wait(seconds)):
            raise Stopped

    def note(self, text: str) -> None:
        with self._lock:
            if text not in self.notes and len(self.notes) < 50:
                self.notes.append(text)

    def suspect(self, host: str) -> None:
        self.suspects.append(host)

    def rate(self) -> float:
        with self._lock:
            now = time.monotonic()
            self._samples.append((now, self.done_bytes))
            while len(self._samples) > 2 and now - self._samples[1][0] > RATE_WINDOW_SECONDS:
                self._samples.popleft()
            since, before = self._samples[0]
            return max(0, self.done_bytes - before) / max(now - since, 0.001)
