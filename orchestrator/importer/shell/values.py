"""Text with gaps: the parts that only running the script could tell."""

import re
from typing import NamedTuple

# No script holds a NUL, and in hex the source passes unharmed through `eval` and `sh -c`.
_GAP = re.compile("\0([0-9a-f]*)\0")
# In a variable's name, these say that it holds several arguments.
FLAG_WORDS = {"ARG", "ARGS", "ARGUMENTS", "OPT", "OPTS", "OPTION", "OPTIONS", "FLAG", "FLAGS", "EXTRA", "@"}


class Word(NamedTuple):
    text: str
    line: int


class ShellError(Exception):
    def __init__(self, message: str, line: int | None = None, code: str = "shell-syntax") -> None:
        super().__init__(message)
        self.message, self.line, self.code = message, line, code


def gap(source: str) -> str:
    """Make a gap that is shown as `source`: $NAME, $(cat FILE) or $(...)."""
    return f"\0{shown(source).encode().hex()}\0"


def has_gap(text: str) -> bool:
    return "\0" in text


def gaps(text: str) -> list[str]:
    return [bytes.fromhex(source).decode() for source in _GAP.findall(text)]


def whole_gap(text: str) -> str | None:
    """The source of a text that is one gap and nothing else."""
    return gaps(text)[0] if _GAP.fullmatch(text) else None


def name_words(text: str) -> list[str]:
    """The words in the name of an unknown variable: EXTRA and ARGS for $extra_args. Other text has none."""
    return re.findall(r"[A-Z]+|@", (whole_gap(text) or "").upper())


def shown(text: str) -> str:
    return _GAP.sub(lambda match: bytes.fromhex(match[1]).decode(), text)


def without_gaps(text: str) -> str:
    return _GAP.sub("", text)
