"""Asking tools and files that may be absent or hang."""

from __future__ import annotations

import os
import threading
import time
from functools import partial
from typing import Callable, Mapping, TypeVar

from orchestrator.node.system.commands import NOT_FOUND, TIMED_OUT, CommandResult, run
from orchestrator.spec.findings import Fault

K = TypeVar("K")
V = TypeVar("V")

# A command run over SSH gets a short PATH, without the folders that vendors add in /etc/profile.d.
FOLDERS = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/snap/bin",
    "/opt/rocm/bin",
    "/usr/local/Ascend/driver/tools",
    "/usr/local/neuware/bin",
]
NO_ANSWER = "no answer in time"
# The last answer to each command that this session has asked, for `report`.
transcript: dict[str, CommandResult] = {}


def find(tool: str) -> str | None:
    paths = (os.path.join(folder, tool) for folder in [*os.get_exec_path(), *FOLDERS])
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def ask(command: str, timeout_seconds: float) -> CommandResult:
    tool, *arguments = command.split()
    path = find(tool)
    if path is None:
        return CommandResult(NOT_FOUND, "", f"{tool} is not installed")
    transcript[command] = run([path, *arguments], timeout_seconds, env={"LC_ALL": "C"})
    return transcript[command]


def ask_all(commands: Mapping[K, str], timeout_seconds: float) -> dict[K, CommandResult]:
    jobs = {key: partial(ask, command, timeout_seconds) for key, command in commands.items()}
    answers, unread = together(jobs, timeout_seconds + 1)
    return {**answers, **{key: CommandResult(TIMED_OUT, "", reason) for key, reason in unread.items()}}


def together(jobs: Mapping[K, Callable[[], V]], timeout_seconds: float) -> tuple[dict[K, V], dict[K, str]]:
    """Each job's result, or why there is none. One that is stuck, as on a dead mount, is left behind."""
    results: dict[K, V] = {}
    reasons: dict[K, str] = {}

    def work(key: K) -> None:
        try:
            results[key] = jobs[key]()
        except (OSError, ValueError, LookupError, TypeError, AttributeError, Fault) as error:
            reasons[key] = str(error) if isinstance(error, (OSError, Fault)) else repr(error)

    threads = [threading.Thread(target=work, args=(key,), daemon=True) for key in jobs]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + timeout_seconds
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    done = dict(results)
    return done, {key: reasons.get(key, NO_ANSWER) for key in jobs if key not in done}


def text_of(path: str) -> str:
    """Read a file. Empty if the node lacks or hides it."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
