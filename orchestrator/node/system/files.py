"""Reading files, and replacing them whole."""

from __future__ import annotations

import json
import os
import threading
from pathlib import Path
from typing import Any


def read_document(path: Path) -> dict[str, Any] | None:
    """Read a JSON file whose content can be found out again. None if it is absent or damaged."""
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return document if isinstance(document, dict) else None


def write_file(path: Path, text: str, mode: int = 0o644) -> None:
    """Replace a file whole, so that a crash leaves the old one or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}.draft")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, document: object, mode: int = 0o644) -> None:
    write_file(path, json.dumps(document, indent=1, sort_keys=True) + "\n", mode)


def read_json(path: Path) -> Any:
    """A file's document, or None if there is no such file."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        return None
