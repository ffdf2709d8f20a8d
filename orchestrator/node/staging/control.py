"""Starting, watching and ending a node's staging job."""

from __future__ import annotations

import json
import os
import shutil
import signal
import time
from contextlib import suppress
from typing import Any, Callable, cast

from orchestrator.node.staging.chain import Orders
from orchestrator.node.staging.lease import is_dead, machine, process_identity
from orchestrator.node.staging.progress import JobStatus, disk_fault, job_folder
from orchestrator.node.staging.store import checkpoint_key, checkpoints
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_document, write_file, write_json
from orchestrator.node.system.operations import Call
from orchestrator.spec.digest import digest
from orchestrator.spec.findings import Fault
from orchestrator.spec.protocol import READY

FORMAT = 1
ORDERS = "orders.json"
PASSWORD = "password"
RESERVE = "ballast"
# Freed at the end, so that a job can report a full disk.
RESERVE_BYTES = 128 << 10
STOP_SECONDS = 5


def weights_id(node: Node) -> str:
    """A digest of the weights to stage, which is equal on the nodes of one run."""
    pools = node.deployment["pools"].values()
    return digest(
        sorted({checkpoint_key(checkpoint) for pool in pools for checkpoint in pool["checkpoints"]})
    )


def _goal(node: Node) -> str:
    """A digest of all that a job has to stage. A run attaches only to a job with its own goal."""
    servers = node.host["servers"]
    runtimes = [
        [server["container"] and server["container"]["image"], server["virtualenv"]] for server in servers
    ]
    staging, network = node.deployment["staging"], node.deployment.get("network")
    return digest([[staging, weights_id(node), checkpoints(node), network], runtimes])


def running(node: Node) -> dict[str, Any] | None:
    process = read_document(job_folder(node) / "job.json")
    return process if process and process["machine"] == machine() and not is_dead(process) else None


def current_orders(node: Node) -> Orders | None:
    """The orders of a running job that has the same goal."""
    process, document = running(node), read_document(job_folder(node) / ORDERS)
    return (
        cast(Orders, document["orders"]) if process and document and process["goal"] == _goal(node) else None
    )


def keep_password(node: Node, password: str) -> None:
    """Store the run's password, for `start` to put in the job's orders."""
    try:
        job_folder(node).mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file(job_folder(node) / PASSWORD, password, 0o600)
    except OSError as error:
        raise disk_fault(error, node.root) from None


def start(
    node: Node, orders: Orders, verify: bool, is_complete: bool, work: Callable[[str, bool], Call[None]]
) -> None:
    """Give the orders to the job that is running, or else to a new one.

    `work` makes the call that a new job runs, from its id and `verify`.
    """
    from orchestrator.node.staging import way_out
    from orchestrator.node.system import jobs

    folder = job_folder(node)
    document = {
        "format": FORMAT,
        "orders": orders,
        "password": (folder / PASSWORD).read_text(encoding="utf-8"),
    }
    process, report = running(node), status(node)
    state = report["state"] if report else "running"
    is_useful = state == "running" or (state == "done" and is_complete and not verify)
    attach = process and process["goal"] == _goal(node) and (process["verify"] or not verify) and is_useful
    if not attach:
        stop(node)
    try:
        (folder / PASSWORD).unlink(missing_ok=True)
        write_json(folder / ORDERS, document, 0o600)
        if attach:
            return
        (folder / RESERVE).write_bytes(os.urandom(RESERVE_BYTES))

        job = os.urandom(8).hex()
        pid = jobs.spawn(node, work(job, verify), folder / "job.log", way_out.job_environment(node))
        identity = {"machine": machine(), "pid": pid, "started": process_identity(pid) or "gone"}
        write_json(
            folder / "job.json",
            {"format": FORMAT, "job": job, "goal": _goal(node), "verify": verify, **identity},
        )
    except OSError as error:
        raise disk_fault(error, node.root) from None


def write_status(node: Node, report: JobStatus) -> None:
    """Write a job's status without fsync, which behind a download's dirty pages can take many seconds."""
    draft = job_folder(node) / "status.draft"
    draft.write_text(json.dumps(report), encoding="utf-8")
    draft.replace(job_folder(node) / "status.json")


def status(node: Node) -> JobStatus | None:
    """The latest job's status. None until it has written one."""
    process, report = (read_document(job_folder(node) / name) for name in ("job.json", "status.json"))
    return cast(JobStatus, report) if process and report and report["job"] == process["job"] else None


def watch(node: Node, seconds: float) -> JobStatus | None:
    """Wait until the job ends or `seconds` have passed, and return its status."""
    deadline = time.monotonic() + seconds
    while True:
        is_alive, report = running(node), status(node)
        if report and report["state"] != "running":
            return report
        if not is_alive:
            log = job_folder(node) / "job.log"
            said = log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
            detail = said.rpartition(READY)[2][-2000:].strip()
            clean_up(node)
            fix = "Run the command again: it resumes where it stopped."
            raise Fault("staging-failed", "staging was killed, or the node restarted", fix, detail or None)
        if time.monotonic() >= deadline:
            return report
        time.sleep(0.05)


def stop(node: Node) -> None:
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        if process := running(node):
            with suppress(ProcessLookupError):
                os.kill(process["pid"], signal_number)
            deadline = time.monotonic() + STOP_SECONDS
            while not is_dead(process) and time.monotonic() < deadline:
                time.sleep(0.02)
    clean_up(node)


def clean_up(node: Node) -> None:
    """Remove what holds a password."""
    for name in (ORDERS, RESERVE):
        (job_folder(node) / name).unlink(missing_ok=True)
    for login in job_folder(node).glob("login-*"):
        shutil.rmtree(login, ignore_errors=True)
