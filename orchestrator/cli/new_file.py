"""A file that a command writes at its end, never in place of another."""

import os
from pathlib import Path

from orchestrator.findings import Finding, Refusal


def require_free(path: Path) -> None:
    """Refuse before the work what would otherwise fail after it."""
    if os.path.lexists(path):
        raise Refusal(Finding("file-exists", f"{path} exists", "Name another file, or remove it."))
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise Refusal(Finding("file-unwritable", f"cannot write in {path.parent}", "Name another folder."))


def write(path: Path, content: bytes, mode: int = 0o666) -> None:
    require_free(path)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)
