"""Reading nested maps that an outside tool or a user wrote."""

from __future__ import annotations

from typing import Any


def value_at(document: Any, *key: str) -> Any:
    """The value at a key of nested maps. None if any part is missing or is no map."""
    for part in key:
        document = document.get(part) if isinstance(document, dict) else None
    return document
