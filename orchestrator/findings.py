"""What m3deploy has to say about a profile, a node or a log."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Finding(NamedTuple):
    code: str
    message: str
    fix: str
    severity: Severity = "error"
    file: str | None = None
    line: int | None = None
    node: str | None = None
    # Another program's own words, such as the end of a log.
    detail: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value is not None}


class Refusal(Exception):
    """An expected failure. The command prints its findings and exits with 1."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__("; ".join(finding.message for finding in findings))
        self.findings = list(findings)


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def waived(findings: Iterable[Finding], reasons: Mapping[str, str]) -> list[Finding]:
    """Turn each finding whose code the profile waives into a note that carries the reason."""
    return [
        finding._replace(severity="note", message=f"{finding.message} (waived: {reasons[finding.code]})")
        if finding.code in reasons
        else finding
        for finding in findings
    ]


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name that a mistyped one most likely stands for."""
    return next(iter(get_close_matches(word, sorted(known), n=1)), None)


def did_you_mean(word: str, known: Iterable[str], otherwise: str) -> str:
    """The fix for a mistyped name: the closest known one, or `otherwise` if none is close."""
    guess = closest(word, known)
    return f"Did you mean {guess}?" if guess else otherwise
