"""Find the lines of a log that matter, a block at a time.

Hundreds of phrases against every line would take minutes on a large log. A block's distinct words are few,
and so are its lines without their digits. They are collected first, and only phrases that they hold are
looked for.
"""

import re
import string
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from orchestrator.diagnose.evidence import Excerpt
from orchestrator.diagnose.signatures import Kind, Signature, catalog, pattern, pieces, words

BLOCK_BYTES = 1 << 20
# A block is read with this much of its neighbours, so that no phrase or context is cut at its edge.
CONTEXT_BYTES = 16384
# What stands this far before a match is near it.
NEAR_BYTES = 8192
# Of a longer line, only this much on each side of a match counts.
REACH_BYTES = 2048
# In a block with no start and no request served, more repeats of one error than this add nothing.
MAX_REPEATS = 100
MAX_WORD_BYTES = 200

DIGITS = string.digits.encode()
# Each of these starts with plain text, which `re` finds many times faster than a choice.
EXCEPTIONS = [
    re.compile(name + rb'(?:: |\r?$|\\n")', re.MULTILINE)
    for name in (rb"Error(?<=\wError)(?:_\w+)?", rb"Exception(?:(?<=\wException)|(?=: ))")
]
TROUBLE = [re.compile(word) for word in (b"ERROR", b"CRITICAL", b"FATAL", rb"Traceback \(most recent")]
# The last level before a match is the line's. A launcher that relays each line as "- INFO -" sets none.
# PyTorch gives the reason why CUDA cannot start only as a warning.
LEVEL = re.compile(
    rb"(?P<error>NCCL WARN|\b(?:ERROR|CRITICAL|FATAL)\b|Error: Warning:|Warning: CUDA init)"
    rb"|(?<![=_A-Z])(?:DEBUG|INFO(?! - )|WARNING|WARN)\b|Warning:|\[[WI]\d* |\b[WI]\d{4} \d"
)

# Of several matches on one line, the highest counts.
SIGNATURE_PRIORITY = 3
MARKER_PRIORITY = 2
LOW_PRIORITIES = {Kind.EXCEPTION: 1, Kind.TROUBLE: 0}
# The stronger comes first.
SIGNS_OF_LIFE = (Kind.ANSWERING, Kind.SERVING)
# These count at any log level. The rest are errors, and do not count where they are logged as less.
AT_ANY_LEVEL = (Kind.STEP, Kind.PROGRESS, Kind.READY, Kind.STOPPING, Kind.HINT)


def is_below_error_level(line: bytes) -> bool:
    levels = list(LEVEL.finditer(line))
    return bool(levels) and levels[-1]["error"] is None


def is_exception(line: bytes) -> bool:
    return any(wanted.search(line) for wanted in EXCEPTIONS)


class Block(NamedTuple):
    text: bytes
    lowered: bytes
    start: int
    end: int

    def line_around(self, position: int) -> tuple[int, int]:
        low, high = max(position - REACH_BYTES, 0), min(position + REACH_BYTES, len(self.text))
        # Progress bars end in a carriage return, and the next message follows on the same line.
        start = max(self.text.rfind(b"\n", low, position) + 1, low)
        start = max(self.text.rfind(b"\r", start, position) + 1, start)
        end = self.text.find(b"\n", position, high)
        return start, high if end < 0 else end

    def has(self, phrases: Iterable[str], start: int, end: int) -> bool:
        return any(pattern(phrase).search(self.lowered, max(start, 0), end) for phrase in phrases)


class Event(NamedTuple):
    kind: Kind
    line: int
    block: Block
    position: int
    signature: Signature | None = None

    def excerpt(self) -> Excerpt:
        text = self.block.text
        start, end = self.block.line_around(self.position)
        before = text[max(start - CONTEXT_BYTES, 0) : start]
        if start > CONTEXT_BYTES:
            # The first piece may be part of a line, with a secret whose name was cut off.
            before = before.partition(b"\n")[2]
        line = text[start:end] if end - start <= REACH_BYTES else text[max(start, self.position - 120) : end]
        if start and text[start - 1] not in b"\r\n":
            before, line = b"", b"... " + text[self.position : end]
        return Excerpt(self.line, before, line, text[end : end + NEAR_BYTES].partition(b"\n")[2])


def blocks(chunks: Iterable[bytes]) -> Iterator[Block]:
    buffer, start = bytearray(), 0
    for chunk in chunks:
        # NULs come with Docker's stream headers, logs truncated in place, and PowerShell's UTF-16.
        buffer += chunk.replace(b"\0", b"")
        if len(buffer) >= BLOCK_BYTES:
            text, limit = bytes(buffer), len(buffer) - CONTEXT_BYTES
            end = text.rfind(b"\n", limit - CONTEXT_BYTES, limit) + 1 or limit
            yield Block(text, text.lower(), start, end)
            del buffer[: end - CONTEXT_BYTES]
            start = CONTEXT_BYTES
    text = bytes(buffer)
    yield Block(text, text.lower(), start, len(text))


class Match(NamedTuple):
    kind: Kind
    signature: Signature | None = None
    phrase: str = ""
    position: int = 0
    line_start: int = 0

    def priority(self) -> tuple[int, ...]:
        """Rank this among the matches of its line. Of two signatures, the more specific one wins."""
        if self.signature:
            return SIGNATURE_PRIORITY, self.kind is Kind.CAUSE, bool(self.signature.near), len(self.phrase)
        return (LOW_PRIORITIES.get(self.kind, MARKER_PRIORITY),)


def events(chunks: Iterable[bytes]) -> Iterator[Event]:
    line = 1
    for block in blocks(chunks):
        counted = block.start
        for match in BlockReader(block).matches():
            line += block.text.count(b"\n", counted, match.position)
            counted = match.position
            yield Event(match.kind, line, block, match.position, match.signature)
        line += block.text.count(b"\n", counted, block.end)


class BlockReader:
    def __init__(self, block: Block) -> None:
        self.block = block
        # The block's distinct lines, without their digits.
        self.shapes = b"\n".join(set(block.lowered.translate(None, DIGITS).split(b"\n")))
        self.vocabulary = b" ".join(
            word if len(word) <= MAX_WORD_BYTES else word[:MAX_WORD_BYTES] + word[-MAX_WORD_BYTES:]
            for word in set(self.shapes.split())
        )
        self.echoes = self.possible(catalog().echoes)
        self.harmless = self.possible(catalog().harmless)
        self.markers = {marker: self.possible(phrases) for marker, phrases in catalog().markers.items()}
        self.signs = [(sign, pattern(phrase)) for sign in SIGNS_OF_LIFE for phrase in self.markers.pop(sign)]
        is_eventful = self.signs or self.markers[Kind.STARTING] or self.markers[Kind.READY]
        self.repeats = None if is_eventful else MAX_REPEATS

    def possible(self, phrases: list[str]) -> list[str]:
        """Those of the phrases whose fixed text is all somewhere in the block."""
        with_words = (it for it in phrases if all(word in self.vocabulary for word in words(it)))
        return [it for it in with_words if all(piece in self.shapes for piece in pieces(it))]

    def search(self, wanted: re.Pattern[bytes], text: bytes, sought: Match) -> Iterator[Match]:
        """The first match in each line, where it counts."""
        position = self.block.start
        while (found := wanted.search(text, position)) and found.start() < self.block.end:
            start, end = self.block.line_around(found.start())
            if self.counts(sought, start, found.start(), end):
                yield sought._replace(position=found.start(), line_start=start)
            position = max(end, found.end())

    def searches(self) -> Iterator[Iterator[Match]]:
        text, lowered = self.block.text, self.block.lowered
        for signature in catalog().signatures:
            for phrase in self.possible(signature.phrases):
                yield self.search(pattern(phrase), lowered, Match(signature.rank, signature, phrase))
        for marker, phrases in self.markers.items():
            for phrase in phrases:
                yield self.search(pattern(phrase), lowered, Match(marker))
        for wanted in EXCEPTIONS:
            yield self.search(wanted, text, Match(Kind.EXCEPTION))
        for wanted in TROUBLE:
            yield islice(self.search(wanted, text, Match(Kind.TROUBLE)), 1)

    def matches(self) -> list[Match]:
        best: dict[int, Match] = {}
        for search in self.searches():
            for match in islice(search, self.repeats):
                if match.line_start not in best or match.priority() > best[match.line_start].priority():
                    best[match.line_start] = match
        found = sorted(best.values(), key=lambda match: match.position)
        return sorted(found + self.signs_of_life(found), key=lambda match: match.position)

    def signs_of_life(self, found: list[Match]) -> list[Match]:
        """Find the first sign of life after each other match. Most lines of a healthy log are such signs."""
        edges = [self.block.start, *(match.position for match in found), self.block.end]
        signs = []
        for start, end in pairwise(edges):
            for sign, wanted in self.signs:
                if hit := wanted.search(self.block.lowered, start, end):
                    signs.append(Match(sign, position=hit.start()))
                    break
        return signs

    def counts(self, match: Match, start: int, position: int, end: int) -> bool:
        """Whether a match is real: not quoted, and not logged as something that the engine got over."""
        block = self.block
        if match.kind is Kind.STARTING:
            return True
        if match.kind not in AT_ANY_LEVEL and (
            is_below_error_level(block.text[start : position + 1]) or block.has(self.harmless, start, end)
        ):
            return False
        if block.has(self.echoes, start, position):
            return False
        near = match.signature.near if match.signature else ()
        return not near or block.has(near, position - NEAR_BYTES, position + REACH_BYTES)
