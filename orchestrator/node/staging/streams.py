"""How many files come from the hub at once. A CDN limits each connection, so one does not fill the link."""

from __future__ import annotations

import threading
import time
from contextlib import contextmanager
from typing import Iterator

from orchestrator.node.staging.progress import JobProgress, Stopped

MAX_STREAMS = 32
MAX_FIRST_STREAMS = 8
# Each stream is a process, which a small download does not repay.
BYTES_PER_STREAM = 256 << 20
# A sample of the rate lasts this long, and until this much has come for each stream.
SAMPLE_SECONDS = 2
SAMPLE_BYTES = 4 << 20
WORTHWHILE_GAIN = 1.25


class Streams:
    """Starts with a few streams, and doubles them for as long as that makes the download faster."""

    def __init__(self, total_bytes: int, progress: JobProgress) -> None:
        self.count = min(MAX_FIRST_STREAMS, 1 + total_bytes // BYTES_PER_STREAM)
        self._progress = progress
        self._free, self._first_in_line = threading.Semaphore(self.count), threading.Lock()
        self._sample_began, self._bytes_before = time.monotonic(), 0
        self._rate_before_doubling = 0.0
        self._are_starting = True
        self._failure: Exception | None = None

    @contextmanager
    def one(self) -> Iterator[None]:
        """Wait for a stream and hold it. The first in line watches the rate meanwhile."""
        with self._first_in_line:
            while not self._free.acquire(timeout=0.1):
                self.adjust(time.monotonic(), self._progress.received.get("hub", 0))
        try:
            if self._progress.stop.is_set():
                raise Stopped
            # The job hears of a failure only after its stream is free for the next file.
            if self._failure:
                raise self._failure
            yield
        except Exception as failure:
            self._failure = self._failure or failure
            raise
        finally:
            self._free.release()

    def adjust(self, now: float, received_bytes: int) -> None:
        """End the sample if it is long enough, and add streams if the last ones added have paid off."""
        seconds, size = now - self._sample_began, received_bytes - self._bytes_before
        if seconds < SAMPLE_SECONDS or size < SAMPLE_BYTES * self.count:
            return
        self._sample_began, self._bytes_before = now, received_bytes
        if self._are_starting:
            self._are_starting = False
        elif size / seconds > WORTHWHILE_GAIN * self._rate_before_doubling:
            self._rate_before_doubling, self._are_starting = size / seconds, True
            for _ in range(min(self.count, MAX_STREAMS - self.count)):
                self.count += 1
                self._free.release()
