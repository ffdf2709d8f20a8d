"""What a command returns. `output.conclude` prints it in the chosen format, and gives the exit code."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from orchestrator.findings import Finding


class Aside(str):
    """A line for standard error, among a result's text."""


# A line or several. Bytes are written as they are, with no newline added.
Text = Iterable[str | bytes]


class Result(NamedTuple):
    # Its fields, after `ok`, are the JSON document. A tuple with an `as_json` gives its own.
    # None after a stream, and for a command with no --format.
    document: "NamedTuple | None"
    text: Text = ()
    # If not, the exit code is 1.
    ok: bool = True
    # If so, the exit code is 3.
    differs: bool = False
    # The text in each further --format, such as markdown.
    formats: Mapping[str, Text] = {}
    # Said last, on standard error, in every format.
    reminder: str | None = None

    @property
    def exit_code(self) -> int:
        if not self.ok:
            return 1
        return 3 if self.differs else 0


class Findings(NamedTuple):
    findings: list[Finding]


def plain(value: Any) -> Any:
    """Turn named tuples, at any depth, into JSON's objects."""
    if hasattr(value, "as_json"):
        return plain(value.as_json())
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value
