"""Name the cause of a failed start from the engine's log."""

import re
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import BinaryIO

from orchestrator.diagnose.scan import BLOCK_BYTES, events
from orchestrator.diagnose.verdict import WholeLog, judge
from orchestrator.findings import Finding, Refusal

# Control characters and bytes that are not UTF-8. They make up about half of a compressed file.
NOT_TEXT = re.compile(r"[\x01-\x08\x0e-\x1a\x1c-\x1f\ufffd]")
MAX_NOT_TEXT_SHARE = 0.25


def diagnose(lines: Iterable[str]) -> list[Finding]:
    """Give the cause as an error, then anything else worth knowing. A healthy log gives no error."""
    return _judged(lines).findings()


def causes_in(lines: Iterable[str]) -> list[Finding]:
    """Name a failed start's cause, with any other error of that start that may be the real one."""
    return _judged(lines).causes()


def _judged(lines: Iterable[str]) -> WholeLog:
    return judge(events(line.removesuffix("\n").encode(errors="replace") + b"\n" for line in lines))


def diagnose_stream(stream: BinaryIO) -> list[Finding]:
    """Diagnose a file, in constant memory however long its lines are."""
    head = stream.read(BLOCK_BYTES)
    sample = head.replace(b"\0", b"")[:4096].decode(errors="replace")
    if len(NOT_TEXT.findall(sample)) > MAX_NOT_TEXT_SHARE * len(sample):
        fix = "If it is compressed, unpack it first, as in `zcat server.log.gz | m3deploy diagnose -`."
        raise Refusal(Finding("file-unreadable", "This file is not a log's text.", fix))
    return judge(events(chain([head], iter(partial(stream.read, BLOCK_BYTES), b"")))).findings()
