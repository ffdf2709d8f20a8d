"""One change at a time. The lock is a flock, so it ends with the process that holds it."""

from __future__ import annotations

import fcntl
import os
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator, TypedDict

from orchestrator.node.state import record
from orchestrator.node.system import session
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_json
from orchestrator.node.system.operations import operation
from orchestrator.spec.findings import Fault
from orchestrator.spec.layout import SYSTEM_STATE

# A file that holds disk space between changes and is removed for each,
# so that a full disk does not stop `destroy` or `apply`.
RESERVE = "reserve"
RESERVE_BYTES = 8 << 20
RESERVE_STEP_BYTES = 128 << 10


class LockHolder(TypedDict):
    token: str
    pid: int
    by: str
    action: str
    since: str


@contextmanager
def flocked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    descriptor = _open(path)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


@operation
def acquire(node: Node, token: str, by: str, action: str, since: str) -> str:
    """Take the lock until this session ends. A holder that has fallen silent is waited out.

    Returns the path of a copy of the session's code, so that playbook tasks need not send it again.
    """
    path = node.folder / "lock"
    descriptor = _open(path)
    first_seen, deadline = os.fstat(descriptor).st_mtime_ns, time.monotonic() + session.SILENCE_SECONDS + 5
    while not _try_lock(descriptor, fcntl.LOCK_EX):
        if os.fstat(descriptor).st_mtime_ns != first_seen or time.monotonic() > deadline:
            os.close(descriptor)
            current = holder(node)
            raise _reached_twice(node) if current and current["token"] == token else _locked(node)
        time.sleep(0.1)
    if os.fstat(descriptor).st_nlink == 0:  # `destroy` held it, and removed it
        os.close(descriptor)
        return acquire(node, token, by, action, since)
    (node.folder / RESERVE).unlink(missing_ok=True)
    write_json(
        node.folder / "holder.json",
        LockHolder(token=token, pid=os.getpid(), by=by, action=action, since=since),
    )
    node.hold_lock(token)
    session.on_heartbeat.append(lambda: os.utime(descriptor))
    # A playbook outlives a killed m3deploy. Its running step finishes first, and its next one is refused.
    with flocked(node.folder / "steps.lock"):
        write_json(node.folder / "code.json", dict(node.code))
    session.on_exit.append(lambda: _tidy(node, descriptor))
    return str(node.folder / "code.json")


def _tidy(node: Node, descriptor: int) -> None:
    """Remove the lock's files, and the folder too if the change wrote no record."""
    if os.fstat(descriptor).st_nlink == 0:  # `destroy` has removed them
        return
    for name in ("holder.json", "code.json"):
        (node.folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        if record.exists(node.folder):
            _fill_reserve(node)
        else:
            for name in ("steps.lock", "lock"):
                (node.folder / name).unlink(missing_ok=True)
            node.folder.rmdir()


def _fill_reserve(node: Node) -> None:
    """Set disk space aside in steps, so that a disk with too little room for all of it still keeps most."""
    with (node.folder / RESERVE).open("wb") as reserve:
        for offset in range(0, RESERVE_BYTES, RESERVE_STEP_BYTES):
            os.posix_fallocate(reserve.fileno(), offset, RESERVE_STEP_BYTES)


@operation
def holder(node: Node) -> LockHolder | None:
    try:
        descriptor = os.open(node.folder / "lock", os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        if _try_lock(descriptor, fcntl.LOCK_SH):
            return None
        found: LockHolder | None = read_json(node.folder / "holder.json")
        return found
    finally:
        os.close(descriptor)


def described(who: LockHolder) -> str:
    return f"{who['by']} ({who['action']}, since {who['since']})"


@contextmanager
def step(node: Node) -> Iterator[None]:
    """Run a step only if this change holds the lock. The bundle alone has no token, and needs a free lock."""
    with flocked(node.folder / "steps.lock", fcntl.LOCK_SH):
        current = holder(node)
        if current and current["token"] != node.token:
            raise _locked(node)
        if node.token and not current:
            raise Fault("lock-lost", "this change no longer holds the lock", "Run the command again.")
        yield


@operation
def release_by_force(node: Node, token: str) -> None:
    """End the session of this holder, and of no later one."""
    while (current := holder(node)) and current["token"] == token:
        with suppress(ProcessLookupError):
            os.kill(current["pid"], signal.SIGKILL)
        time.sleep(0.05)


def _open(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _reached_twice(node: Node) -> Fault:
    message = f"this node and another of {node.name} are one machine, or share the folder {node.root}"
    fix = (
        "If you renamed a node, add `--forget OLD_NAME` to `apply`. "
        f"If homes are shared, set ssh.become, or let this account write {SYSTEM_STATE} on each node."
    )
    return Fault("locked", message, fix)


def _locked(node: Node) -> Fault:
    current = holder(node)
    who = described(current) if current else "another change"
    fix = "Wait for it to finish. The lock ends with its holder; if that hangs, run `m3deploy unlock`."
    return Fault("locked", f"{node.name} is being changed by {who}", fix)
