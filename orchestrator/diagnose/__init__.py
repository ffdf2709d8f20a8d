"""Name the cause of a failed start from the engine's log."""

import re
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import BinaryIO

from orchestrator.diagnose.scan import BLOCK_BYTES, events
from orchestrator.diagnose.verdict import judge
from orchestrator.findings import Finding, Refusal

# Control characters and bytes that are not UTF-8. They make up about half of a compressed file.
NOT_TEXT = re.compile(r"[\x01-\x08\x0e-\x1a\x1c-\x1f\ufffd]")
MAX_NOT_TEXT_SHARE = 0.25


def causes_in(lines: Iterable[str], failure_code: str | None = None) -> list[Finding]:
    """Name a failed start's cause, with any other error of that start that may be the real one.

    `failure_code` is the finding by which the failure was noticed.
    """
    if failure_code == "transfer-failed":
        # The engine goes on answering requests, and each would make the cause look harmless.
        lines = (line for line in lines if "HTTP/1.1" not in line)
    return judge(events(line.removesuffix("\n").encode(errors="replace") + b"\n" for line in lines)).causes()


def diagnose_stream(stream: BinaryIO) -> list[Finding]:
    """Give a log's cause as an error, then anything else worth knowing. It takes constant memory."""
    head = stream.read(BLOCK_BYTES)
    sample = head.replace(b"\0", b"")[:4096].decode(errors="replace")
    if len(NOT_TEXT.findall(sample)) > MAX_NOT_TEXT_SHARE * len(sample):
        fix = "If it is compressed, unpack it first, as in `zcat server.log.gz | m3deploy diagnose -`."
        raise Refusal(Finding("file-unreadable", "This file is not a log's text.", fix))
    return judge(events(chain([head], iter(partial(stream.read, BLOCK_BYTES), b"")))).findings()
