"""One file on its way in. Peers read it while it grows, all but the last byte, which waits for the hash."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from orchestrator.node.staging.hashing import read_into
from orchestrator.node.staging.progress import JobProgress, disk_fault
from orchestrator.node.staging.store import Stamp, stamp
from orchestrator.spec.hashes import Hasher

WRITE_BACK_BYTES = 4 << 20


class Part:
    def __init__(self, name: str, size: int, checksum: str, path: Path, progress: JobProgress) -> None:
        self.name, self.size, self.checksum = name, size, checksum
        # Where it grows and then, once verified, wherever it lies.
        self.path = path
        self.have = 0
        self.verified = False
        self.stamp: Stamp = None
        # Counts the times that it was thrown away, so that a reader knows its bytes were bad.
        self.attempt = 0
        self.changed = threading.Condition()
        self._progress = progress
        self._hasher = Hasher(checksum, size)
        self._descriptor: int | None = None
        self._unwritten_from = 0
        self.overran = False

    @property
    def readable_bytes(self) -> int:
        return self.size if self.verified else min(self.have, self.size - 1)

    @property
    def is_full(self) -> bool:
        return self.have == self.size

    def wait_past(self, offset: int, attempt: int, seconds: float) -> int:
        """How many bytes of that attempt can be read from `offset` on."""
        with self.changed:
            self.changed.wait_for(lambda: self.readable_bytes > offset or self.attempt != attempt, seconds)
            return max(0, self.readable_bytes - offset) if self.attempt == attempt else 0

    def accept(self, path: Path, seen: Stamp) -> None:
        """Take a verified file, which looked as `seen` before it was read."""
        with self.changed:
            self.path, self.stamp, self.have, self.verified = path, seen, self.size, True
            self.changed.notify_all()

    def note_moved(self, path: Path) -> None:
        self.path = path

    def resume(self) -> None:
        """Hash what an earlier run left."""
        if not self.path.exists():
            return
        length = read_into(self._hasher, self.path, self._progress.count)
        with self.changed:
            self.have = self._unwritten_from = length
        if length >= self.size:
            self.settle()

    def write(self, data: bytes | memoryview, origin: str) -> None:
        if self.have + len(data) > self.size:
            self.overran, data = True, data[: self.size - self.have]
        try:
            written = 0
            while written < len(data):
                written += os.pwrite(self._open(), data[written:], self.have + written)
            self._start_write_back(self.have + written)
        except OSError as error:
            raise disk_fault(error, self.path.parent.parent) from None
        with self.changed:
            self.have += len(data)
            self.changed.notify_all()
        self._hasher.update(data)
        self._progress.count(len(data), origin)

    def settle(self) -> bool:
        """The sender has finished: keep the file if it is right, and else start over."""
        if self.overran or not self.is_full or self._hasher.result() != self.checksum:
            self.discard()
            return False
        try:
            # A network file system sets the time, and reports a full disk, only now.
            if self._descriptor is not None or not self.size:
                os.fsync(self._open())
            self._close()
            self.path.chmod(0o444)
        except OSError as error:
            raise disk_fault(error, self.path.parent.parent) from None
        self.accept(self.path, stamp(self.path))
        return True

    def discard(self) -> None:
        with suppress(OSError):
            self._close()
        self._progress.count(-self.have)
        with self.changed:
            self.path.unlink(missing_ok=True)
            self.have, self.attempt, self.overran = 0, self.attempt + 1, False
            self._hasher, self._unwritten_from = Hasher(self.checksum, self.size), 0
            self.changed.notify_all()

    def _start_write_back(self, end: int) -> None:
        """Have the disk work while more arrives, so that little is left for the fsync that peers wait for."""
        start = self._unwritten_from
        if sys.platform == "linux" and end - start >= WRITE_BACK_BYTES:
            # For dirty pages this advice starts the write without waiting, and most stay in the cache.
            os.posix_fadvise(self._open(), start, end - start, os.POSIX_FADV_DONTNEED)
            self._unwritten_from = end

    def _open(self) -> int:
        if self._descriptor is None:
            with suppress(FileNotFoundError):
                self.path.chmod(0o644)
            self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o644)
        return self._descriptor

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
