"""The detached process that stages everything on one node, and outlives the session that began it."""

from __future__ import annotations

import os
import signal
import threading
import time
import traceback
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Literal

from orchestrator.node.runtimes import virtualenv
from orchestrator.node.staging import caddy, control, images, model_path, model_path_check
from orchestrator.node.staging.absent import absent_images, absent_virtualenvs, lacks_gateway
from orchestrator.node.staging.peers import Peers
from orchestrator.node.staging.progress import JobProgress, JobStatus, disk_fault, job_folder
from orchestrator.node.staging.serving import PeerServer, ServedCheckpoint
from orchestrator.node.staging.store import checkpoint_key, checkpoints
from orchestrator.node.staging.weights import Stager
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.listing import total_bytes

REPORT_SECONDS = 0.5
REMIND_SECONDS = 4
IDLE_SECONDS = 20
WIND_DOWN_SECONDS = 2
MIN_HANG_SECONDS = 120


@operation
def run(node: Node, job: str, verify: bool) -> None:
    os.umask(0o022)
    running = _Job(node, job, verify)
    signal.signal(signal.SIGTERM, lambda *_: running.dismissed.set())
    try:
        running.work()
        running.linger()
    finally:
        control.clean_up(node)
    # Threads that are stuck in a transfer must not keep the process, and with it the port.
    os._exit(0)


class _Job:
    def __init__(self, node: Node, job: str, verify: bool) -> None:
        self.node, self.job, self.verify = node, job, verify
        self.progress = JobProgress()
        self.dismissed, self.finished = threading.Event(), threading.Event()
        orders, stall_seconds = job_folder(node) / control.ORDERS, node.deployment["staging"]["stall_seconds"]
        self.peers = Peers(orders, control.weights_id(node), self.progress, stall_seconds)
        self.served = {
            checkpoint_key(entry): ServedCheckpoint() for entry in checkpoints(node) if entry["managed"]
        }
        self.server: PeerServer | None = None
        self.failure: BaseException | None = None

    def work(self) -> None:
        self.follow_orders()
        threading.Thread(target=self.remind_peers, daemon=True).start()
        pool = ThreadPoolExecutor(2)
        runtime = pool.submit(self.stage_runtime)
        tasks = [runtime, pool.submit(self.stage_weights, runtime)]
        while not self.dismissed.is_set():
            done, pending = wait(tasks, REPORT_SECONDS, FIRST_EXCEPTION)
            self.failure = next(filter(None, (task.exception() for task in done)), None)
            if pending and runtime.done():
                self.failure = self.failure or self.disk_hang()
            if self.failure or not pending:
                break
            self.follow_orders()
            with suppress(OSError):
                self.report("running")
        else:
            self.failure = Fault(
                "staging-failed", "staging was cancelled", "Run the command again to resume."
            )
        self.progress.stop.set()
        self.finished.set()
        if self.server and self.failure:
            self.server.fail(self.failure)
        wait(tasks, WIND_DOWN_SECONDS)
        # Make room for the last status, in case the disk is full.
        (job_folder(self.node) / control.RESERVE).unlink(missing_ok=True)
        self.report("failed" if self.failure else "done")

    def disk_hang(self) -> Fault | None:
        """Detect a dead network mount, which blocks a thread for ever with no timeout."""
        limit = max(MIN_HANG_SECONDS, images.QUIET_FACTOR * self.node.deployment["staging"]["stall_seconds"])
        if time.monotonic() < self.progress.alive_until + limit:
            return None
        message = f"a disk has not answered for {limit} s while {self.progress.doing or 'staging'}"
        return Fault("transfer-stalled", message, "Check the node's mounts and its kernel log.")

    def linger(self) -> None:
        """Serve until no peer has asked for a while, and the slowest has had the time to begin."""
        while self.server and not self.dismissed.wait(0.2):
            self.follow_orders()
            now = time.monotonic()
            is_awaited = now < self.peers.since + self.peers.orders["patience_seconds"]
            if not is_awaited and now > self.server.last_asked + IDLE_SECONDS:
                return

    def follow_orders(self) -> None:
        self.peers.refresh()
        own = self.peers.orders["serve"]
        if own and not self.server:
            try:
                self.server = PeerServer(self.node, own, self.peers.password, self.served)
            except OSError as error:
                self.progress.note(
                    f"cannot serve peers at {own['address']} port {own['port']}: {error.strerror}"
                )

    def remind_peers(self) -> None:
        while not self.finished.wait(REMIND_SECONDS):
            self.peers.remind()

    def stage_runtime(self) -> None:
        if absent := absent_images(self.node):
            images.bring(self.node, absent, self.peers, self.progress)
        for environment in absent_virtualenvs(self.node):
            self.progress.show_preparing("installing the virtual environment")
            virtualenv.ensure(self.node, environment)
        if lacks_gateway(self.node):
            self.progress.show_preparing("installing the gateway")
            caddy.stage_caddy(self.node)
        self.progress.show_preparing("")
        self.progress.pause(0)

    def stage_weights(self, runtime: Future[None]) -> None:
        for checkpoint in checkpoints(self.node):
            if checkpoint["managed"]:
                served = self.served[checkpoint_key(checkpoint)]
                stager = Stager(self.node, checkpoint, served, self.peers, self.progress, runtime.result)
                stager.stage(self.verify)
            elif self.verify or not model_path.is_checked(self.node, checkpoint):
                self.progress.begin(
                    f"checking {checkpoint['folder']}", total_bytes(checkpoint["files"] or {})
                )
                model_path_check.check(self.node, checkpoint, self.progress.count)
        self.progress.begin("")

    def report(self, state: Literal["running", "done", "failed"]) -> None:
        progress = self.progress
        status = JobStatus(
            format=control.FORMAT,
            job=self.job,
            state=state,
            doing=progress.doing,
            preparing=progress.preparing,
            done_bytes=progress.done_bytes,
            total_bytes=progress.total_bytes,
            bytes_per_second=progress.rate(),
            received=dict(progress.received),
            notes=list(progress.notes),
            suspects=sorted(set(progress.suspects)),
            finding=self.finding(self.failure) if self.failure else None,
        )
        control.write_status(self.node, status)

    def finding(self, failure: BaseException) -> NodeFinding:
        if isinstance(failure, OSError):
            failure = disk_fault(failure, self.node.root)
        if isinstance(failure, Fault):
            return failure.finding
        trace = "".join(traceback.format_exception(type(failure), failure, failure.__traceback__))
        return Fault("staging-failed", "staging crashed", "Report this as a bug in m3deploy.", trace).finding
