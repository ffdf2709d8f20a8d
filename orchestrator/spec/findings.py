"""How a node reports a problem."""

from __future__ import annotations

from typing import Literal, TypedDict


class NodeFinding(TypedDict):
    code: str
    message: str
    fix: str
    severity: Literal["error", "warning", "note"]
    detail: str | None


class Fault(Exception):
    """An expected failure of an operation, which the laptop shows as a finding for this node."""

    def __init__(self, code: str, message: str, fix: str, detail: str | None = None) -> None:
        super().__init__(message)
        self.finding = NodeFinding(code=code, message=message, fix=fix, severity="error", detail=detail)
