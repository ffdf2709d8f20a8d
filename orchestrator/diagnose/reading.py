"""Read an error from the lines around it: its type, its message, its origin and the phase of the start."""

import re
from itertools import dropwhile, takewhile
from typing import NamedTuple

from orchestrator.diagnose.evidence import Excerpt
from orchestrator.diagnose.scan import is_below_error_level
from orchestrator.diagnose.signatures import Kind, catalog, data_file, mentions, pattern

MESSAGE_LINES = 8
# A frame's source, with its carets, takes up to this many lines.
SOURCE_LINES = 8
# A reason stands at most this many lines before a death, not counting the death's own traceback.
COMPLAINT_LINES = 30

TYPE = re.compile(rb"\b(\w*(?:Error|Exception))\b")
# vLLM starts each line with the file that logged it, which says nothing about the error.
LOGGER = re.compile(rb"^.{0,200}?\.py:\d+\] ", re.MULTILINE)
TRACEBACK = b"Traceback (most recent"
FRAME = re.compile(rb'File \\?"[^"]+", line \d+')


class LoggedError(NamedTuple):
    type: str
    message: bytes
    # The innermost frame that is not plumbing, with its source, and the line of the error itself.
    origin: bytes
    phase: str | None


def read_error(excerpt: Excerpt) -> LoggedError:
    line = LOGGER.sub(b"", excerpt.line)
    named = TYPE.search(line)
    continued = takewhile(_continues_message, excerpt.after.splitlines()[:MESSAGE_LINES])
    # Pydantic follows its message with a dump of the settings.
    message = LOGGER.sub(b"", b"\n".join([line, *continued])).partition(b"[type=")[0]
    origin = b"\n".join([*_origin(excerpt.before), line])
    return LoggedError(named[1].decode() if named else "", message, origin, _phase(excerpt.before))


def _continues_message(line: bytes) -> bool:
    starts_another = TRACEBACK in line or FRAME.search(line) or _tells_of_death(line)
    return not (starts_another or is_below_error_level(line))


def _tells_of_death(line: bytes) -> bool:
    return mentions(line, catalog().markers[Kind.DYING] + catalog().markers[Kind.DEAD])


def _origin(before: bytes) -> list[bytes]:
    lines = before.rpartition(TRACEBACK)[2].splitlines()
    frames = [index for index, line in enumerate(lines) if FRAME.search(line)]
    if not frames or len(lines) - frames[-1] > SOURCE_LINES:
        return []
    own = [index for index in frames if not mentions(lines[index], data_file("kinds")["plumbing"])]
    innermost = (own or frames)[-1]
    return lines[innermost : innermost + 2]


def _phase(before: bytes) -> str | None:
    """The phase of the last frame or line of progress that belongs to one."""
    lowered = before.lower()
    signs = [
        (found.start(), phase)
        for phase, phrases in data_file("kinds")["phases"].items()
        for phrase in phrases
        for found in pattern(phrase).finditer(lowered)
    ]
    return str(max(signs)[1]) if signs else None


def last_complaint(death: Excerpt) -> Excerpt:
    """Go back from a death that gives no reason to the first of the last lines that complain, if any do."""
    lines = death.before.split(b"\n")[:-1]
    end = next((index for index, line in enumerate(lines) if TRACEBACK in line), len(lines))
    backwards = reversed(range(max(0, end - COMPLAINT_LINES), end))
    from_last = dropwhile(lambda index: not _complains(lines[index]), backwards)
    first = min(takewhile(lambda index: _complains(lines[index]), from_last), default=None)
    if first is None:
        return death
    after = b"\n".join([*lines[first + 1 :], death.line, death.after])
    return Excerpt(death.number - len(lines) + first, b"\n".join(lines[:first]), lines[first], after)


def _complains(line: bytes) -> bool:
    known = catalog()
    is_beside_the_point = FRAME.search(line) or mentions(line, known.harmless + known.echoes)
    return mentions(line, known.complaints) and not (is_beside_the_point or is_below_error_level(line))
