"""Keeps a server's log file within bounds, and notes when it grew, for as long as the server runs.

This file runs alone: log_keeper.py LOG PID. The server appends to the log itself, so it never waits for this.
A full log is copied to LOG.1 and emptied. Each line of LOG.times is a time, and the log's size at that time.
"""

from __future__ import annotations

import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 100 * 2**20


def older(log: Path) -> Path:
    return log.with_name(f"{log.name}.1")


def times(log: Path) -> Path:
    return log.with_name(f"{log.name}.times")


def size_at(log: Path, moment: float) -> int:
    """How much of a log had been written by this time."""
    with suppress(FileNotFoundError):
        notes = (line.split() for line in times(log).read_text(encoding="ascii").splitlines())
        return max((int(note[1]) for note in notes if len(note) == 2 and float(note[0]) <= moment), default=0)
    return 0


def tend(log: Path, noted_size: int) -> int:
    """Note that the log has grown, and rotate it if it is full. Returns its size."""
    size = log.stat().st_size
    # On a full disk the note and the copy fail, and emptying the log matters all the more.
    if size != noted_size:
        with suppress(OSError), times(log).open("a", encoding="ascii") as notes:
            notes.write(f"{time.time():.1f} {size}\n")
    if size <= MAX_BYTES:
        return size
    with suppress(OSError):
        shutil.copyfile(log, older(log))
    os.truncate(log, 0)
    times(log).replace(times(older(log)))
    return 0


def _runs(pid: str) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    return False


def main(log: Path, pid: str) -> None:
    # Whoever started this goes on at once.
    if os.fork():
        return
    os.setsid()
    os.closerange(0, 3)
    size, tended_at = -1, 0.0
    while _runs(pid):
        if time.monotonic() - tended_at >= 1:
            tended_at = time.monotonic()
            with suppress(OSError):
                size = tend(log, size)
        # Short, so that this is gone as soon as the server is.
        time.sleep(0.1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
