"""Starts a container at boot, once its devices and mounts are there.

Docker tries once, and gives up; Podman does not try. systemd runs this file alone, so it imports nothing of
m3deploy. Arguments: the runtime's command, the container's name, the file that `needs.note` wrote, and
"always" if the runtime does not try.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

MAX_PAUSE_SECONDS = 30
COMMAND_SECONDS = 300
# NVIDIA's device files are made on first use, and a runtime looks for them before anything has used them.
_NVIDIA_MAKERS = (
    ["nvidia-smi", "-L"],
    ["nvidia-modprobe", "-u", "-c=0"],
    ["nvidia-container-cli", "--load-kmods", "info"],
)


def is_absent(path: str, inode: int | None) -> bool:
    """With an inode, another folder that is empty does not count: it is what lies under a mount."""
    try:
        return os.stat(path).st_ino != inode and inode is not None and not os.listdir(path)
    except PermissionError:
        # Docker's daemon can see into a folder that is closed to this account.
        return False
    except OSError:
        return True


def main(command: str, container: str, needs_file: str, when: str = "if it failed") -> None:
    needed = json.loads(Path(needs_file).read_bytes())["inodes"]
    start = _start if when == "always" else _start_if_failed
    said, pause_seconds = None, 1.0
    while obstacle := _awaited(needed) or start(command, container):
        if obstacle != said:
            print(obstacle, flush=True)
        for maker in _NVIDIA_MAKERS if "/dev/nvidia" in obstacle else ():
            with suppress(FileNotFoundError):
                _run(*maker)
        said = obstacle
        time.sleep(pause_seconds)
        pause_seconds = min(1.2 * pause_seconds, MAX_PAUSE_SECONDS)


def _awaited(needed: dict[str, int | None]) -> str | None:
    absent = [path for path, inode in needed.items() if is_absent(path, inode)]
    return f"waiting for {', '.join(absent)}" if absent else None


def _start_if_failed(command: str, container: str) -> str | None:
    result = _run(command, "container", "inspect", container)
    if result.returncode:
        return None if "no such container" in result.stderr.lower() else result.stderr or "no answer"
    state = json.loads(result.stdout)[0]["State"]
    # One that somebody stopped has no error, and stays stopped.
    return _start(command, container) if state["Status"] == "exited" and state["Error"] else None


def _start(command: str, container: str) -> str | None:
    """The runtime's words if this is to be tried again."""
    result = _run(command, "start", container)
    return (result.stderr or "no answer") if result.returncode else None


def _run(*argv: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, capture_output=True, text=True, errors="replace", timeout=COMMAND_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
