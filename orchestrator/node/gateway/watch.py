"""Marks an engine that hangs or fails, so that its guard turns the gateways away.

It runs beside the engine, with question.json, a copy of spec/metrics.py and nothing else of m3deploy:
watch.py PORT VERDICT_FILE STATUS_LOG HANG_SECONDS METRIC... Clients' requests only raise a doubt, since
they may be bad themselves. The watcher's own request, the least that runs the model, decides.

An engine hangs if its counters stand still and it does not answer that request. It fails if it answers that
request with a server error.

It also keeps a reading of the engine's metrics from some minutes ago, for `status`.
"""

from __future__ import annotations

import json
import re
import signal
import socket
import sys
import threading
import time
from collections import deque
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from orchestrator.spec.metrics import progress, totals

# Holds the path and the body of the watcher's own request.
QUESTION = "question.json"
PAUSE_SECONDS = 0.5
FAILURES_TO_EJECT = 2
ANSWERS_TO_RETURN = 4
# An engine whose queue is full answers 503. That is no failure if its counters moved this recently.
BUSY_SECONDS = 15


class StatusLog:
    """The guard's log of the statuses that clients got."""

    def __init__(self, path: Path) -> None:
        self.path, self.offset = path, 0

    def news(self) -> set[int]:
        text = b""
        with suppress(OSError), self.path.open("rb") as file:
            was_rotated = file.seek(0, 2) < self.offset
            file.seek(0 if was_rotated else self.offset)
            text = file.read()
            self.offset = file.tell()
        return set(map(int, re.findall(rb'"status":(\d+)', text)))


class EarlierReadings:
    """The metrics of each of the last five minutes. A file holds the oldest, after a line with its time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.readings: deque[tuple[float, bytes]] = deque(maxlen=5)

    def add(self, text: bytes) -> None:
        if self.readings and 0 <= time.time() - self.readings[-1][0] < 55:
            return
        self.readings.append((time.time(), text))
        draft = self.path.with_suffix(".draft")
        with suppress(OSError):
            draft.write_bytes(b"%f\n%b" % self.readings[0])
            draft.replace(self.path)

    def forget(self) -> None:
        self.readings.clear()
        with suppress(OSError):
            self.path.unlink()


class Watch:
    def __init__(
        self, port: int, verdict: Path, statuses: StatusLog, hang_seconds: float, metrics: list[str]
    ) -> None:
        self.path, self.body = json.loads(Path(__file__).with_name(QUESTION).read_bytes())
        # The names of the engine's counters.
        self.metrics = metrics
        self.port, self.verdict, self.statuses, self.hang_seconds = port, verdict, statuses, hang_seconds
        self.moved_at = self.well_at = time.monotonic()
        # None until the engine has loaded.
        self.counters: dict[str, float] | None = None
        self.has_served = self.in_doubt = self.failing = False
        # Of the watcher's own requests, in a row.
        self.failures = self.answers = 0
        self.recording = threading.Lock()
        self.earlier = EarlierReadings(verdict.with_name(f"{verdict.name}.metrics"))

    def run(self) -> None:
        threading.Thread(target=self.settle_doubts, daemon=True).start()
        while True:
            self.look()
            time.sleep(min(self.hang_seconds / 8, 5))

    def look(self) -> None:
        """Read the counters, and raise a doubt if they stand still."""
        before = self.counters
        has_served, self.has_served = self.has_served, False
        try:
            status, text = self.fetch("/metrics", None, self.hang_seconds / 4)
            self.counters = progress(totals(text.decode()), self.metrics) if status == HTTPStatus.OK else {}
            if status == HTTPStatus.OK:
                self.earlier.add(text)
        except ConnectionRefusedError:
            # Loading or dead, which the guard sees for itself.
            self.counters = None
            self.earlier.forget()
        except (OSError, HTTPException):
            pass
        if self.counters is None or self.counters != before:
            self.moved_at = self.well_at = time.monotonic()
        # A stream that fails has the status 200, but makes no token.
        elif has_served or time.monotonic() - self.well_at > self.hang_seconds / 4:
            self.in_doubt = True
        self.record()

    def settle_doubts(self) -> None:
        """Ask whenever there is a doubt. This has its own thread, as the request may wait in a long queue."""
        while True:
            statuses = self.statuses.news()
            self.has_served = self.has_served or HTTPStatus.OK in statuses
            if self.in_doubt or self.failures or self.failing or any(status >= 500 for status in statuses):
                self.ask()
                self.in_doubt = False
                self.record()
            time.sleep(PAUSE_SECONDS)

    def ask(self) -> None:
        try:
            status, _ = self.fetch(self.path, json.dumps(self.body).encode(), self.hang_seconds)
        except (ConnectionRefusedError, socket.timeout):
            return
        except (OSError, HTTPException):
            status = HTTPStatus.BAD_GATEWAY
        is_busy = status == HTTPStatus.SERVICE_UNAVAILABLE and time.monotonic() - self.moved_at < BUSY_SECONDS
        if status < 500 or is_busy:
            self.failures, self.answers = 0, self.answers + 1
            self.failing = self.failing and self.answers < ANSWERS_TO_RETURN
        else:
            self.failures, self.answers = self.failures + 1, 0
            self.failing = self.failing or self.failures >= FAILURES_TO_EJECT
        if status < 500:
            self.well_at = time.monotonic()

    def record(self) -> None:
        with self.recording:
            hangs = time.monotonic() - self.well_at > self.hang_seconds
            if (hangs or self.failing) and not self.verdict.exists():
                self.verdict.touch()
                hung = f"no answer and no progress for {self.hang_seconds:g} s"
                print("ejected:", "it fails the smallest request" if self.failing else hung, flush=True)
            elif not (hangs or self.failing) and self.verdict.exists():
                self.verdict.unlink()
                print("no longer ejected", flush=True)

    def fetch(self, path: str, body: bytes | None, timeout_seconds: float) -> tuple[int, bytes]:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=timeout_seconds)) as connection:
            connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read()


if __name__ == "__main__":
    # As a container's first process, it would ignore a signal that has no handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    port, verdict, statuses, hang_seconds, *metrics = sys.argv[1:]
    Watch(int(port), Path(verdict), StatusLog(Path(statuses)), float(hang_seconds), metrics).run()
