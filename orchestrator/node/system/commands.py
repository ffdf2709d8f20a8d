"""Running commands."""

from __future__ import annotations

import os
import signal
import subprocess
from contextlib import suppress
from typing import Callable, Mapping, NamedTuple, Sequence, TypeVar

NOT_FOUND = 127
TIMED_OUT = 124
T = TypeVar("T")


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def ok(self) -> bool:
        return self.status == 0


def run(
    argv: Sequence[str], timeout_seconds: float = 60, stdin: str = "", env: Mapping[str, str] | None = None
) -> CommandResult:
    """Run a command. One that is missing or hangs is a result too, with a shell's status for it."""
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, **(env or {})},
            start_new_session=True,
        )
    except OSError as error:
        return CommandResult(NOT_FOUND, "", str(error))
    try:
        out, err = process.communicate(stdin, timeout_seconds)
    except subprocess.TimeoutExpired:
        # No waiting afterwards: a tool stuck in a driver ignores even SIGKILL.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        return CommandResult(TIMED_OUT, "", f"{argv[0]} did not finish in {timeout_seconds:g} s")
    return CommandResult(process.returncode, out, err)


def at_once(action: Callable[[str], T], names: Sequence[str]) -> list[T]:
    """Do something for each name, all at the same time."""
    if len(names) < 2:
        return list(map(action, names))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(len(names)) as pool:
        return list(pool.map(action, names))
