"""What a file says about one process that it starts, in no format's terms."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from orchestrator.importer.docker import DockerRun
from orchestrator.importer.report import ImportReport
from orchestrator.importer.shell.values import ShellError, Word

MAX_BYTES = 256 << 10


@dataclass
class LaunchRecord:
    # Its own, so that nothing is said about the services that are not imported.
    report: ImportReport
    # Of the service or workload, in a file that can hold several.
    name: str = ""
    # It is one of these three: a shell script, a container, or a command on the host.
    script: str | None = None
    container: DockerRun | None = None
    command: list[Word] = field(default_factory=list)
    # The command's. A container has its own.
    env: dict[str, Word] = field(default_factory=dict)
    folder: str | None = None
    # What the scheduler tells a script, such as SLURM_NNODES.
    variables: dict[str, str] = field(default_factory=dict)
    # Variables that the format itself has put into the command.
    expanded: set[str] = field(default_factory=set)
    # The profile's reference for each unknown value that is a secret, as in {"$KEY": {"env": "KEY"}}.
    secrets: dict[str, dict[str, str]] = field(default_factory=dict)
    replicas: int = 1
    # The nodes of one replica, and the devices on each if the file says.
    nodes: int = 1
    devices: int | None = None
    # The engine's, where something other than the image's tag gives it.
    version: str | None = None
    # Another file, which holds a part of this record.
    unread: str | None = None
    # Keys of the profile that only this format has a say in.
    settings: dict[str, Any] = field(default_factory=dict)


def substituted(pattern: str, value: Callable[[re.Match[str]], str], text: str) -> str:
    """Fill in variables, which must not grow without end by naming each other."""
    if sum(len(value(match)) for match in re.finditer(pattern, text)) > MAX_BYTES:
        raise ShellError(f"its variables expand to over {MAX_BYTES >> 10} KiB", code="too-large")
    return re.sub(pattern, value, text)
