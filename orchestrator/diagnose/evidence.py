"""Turn a log's bytes into lines that are safe to print."""

import re
from typing import NamedTuple

from orchestrator.diagnose.signatures import pattern
from orchestrator.spec.text import printable

MAX_LINE_CHARS = 600
LINES_BEFORE = 2
LINES_AFTER = 3
# How rsyslog, Docker's JSON files and `cat -v` write the escape that starts a colour.
SPELLED_ESCAPE = re.compile(r"(?:#033|\\u001b|\^\[)(?=\[)")
SECRET_NAME = r"(?:api[_-]?key|access[_-]?key|password|passwd|secret|(?<![a-z])token|signature|credential)"
VALUE = r"""\[[^\]]*\]?|'[^']*'?|\\?"[^"]*"?|[^\s,;&)}]+"""
SECRETS = [
    re.compile(rf"""(?i)({SECRET_NAME}\\?['"]?(?:=|: ?)(?!None\b| ))(?:{VALUE})"""),
    re.compile(rf"""(?i)(--[a-z_-]{{0,20}}{SECRET_NAME}['",]* +)(?!-)(?:{VALUE})"""),
    re.compile(r"(?i)(\b(?:bearer|authorization: basic) )[\w.~+/=-]+"),
    re.compile(r"(://[^/\s:@]*:)[^/\s]+(?=@)"),
    re.compile(r"(https?://)[^/\s:@]+(?=@)"),
    re.compile(r"()\b(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{12,}|ms-[0-9a-f-]{36})"),
]


class Excerpt(NamedTuple):
    """One line of a log, with the text on both sides of it."""

    number: int
    before: bytes
    line: bytes
    after: bytes

    def shown(self) -> str:
        lines = [*self.before.splitlines()[-LINES_BEFORE:], self.line, *self.after.splitlines()[:LINES_AFTER]]
        return "\n".join(filter(None, map(shown_line, lines)))


def masked(text: str) -> str:
    for secret in SECRETS:
        text = secret.sub(r"\1***", text)
    return text


def shown_line(raw: bytes) -> str:
    line = masked(printable(SPELLED_ESCAPE.sub("\x1b", raw.decode(errors="replace")))).rstrip()
    if len(line) <= MAX_LINE_CHARS:
        return line
    return f"{line[: MAX_LINE_CHARS * 2 // 3]} ... {line[-MAX_LINE_CHARS // 3 :]}"


def advice_from(evidence: str, advice: tuple[tuple[str, str], ...]) -> list[str]:
    """The sentences whose values the log supplies."""
    text = evidence.encode()
    return [
        sentence.replace("{}", text[found.start(1) : found.end(1)].decode())
        for phrase, sentence in advice
        if (found := pattern(phrase).search(text.lower()))
    ]
