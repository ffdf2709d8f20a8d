"""The known wordings, read from profiles/catalog/signatures."""

import re
from collections.abc import Iterable
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

from orchestrator.resources import catalog_file

TOPICS = ("model", "network", "node", "settings")


class Kind(Enum):
    """What a line of a log shows."""

    # A signature's rank. A cause names the fault, a symptom follows from one, and a hint also shows on
    # healthy servers.
    CAUSE = "cause"
    SYMPTOM = "symptom"
    HINT = "hint"
    # Errors that no signature matches: an exception, a native abort, or any other line at error level.
    EXCEPTION = "exception"
    ABORT = "abort"
    TROUBLE = "trouble"
    # The markers of course.yaml.
    STARTING = "starting"
    STEP = "step"
    PROGRESS = "progress"
    READY = "ready"
    ANSWERING = "answering"
    SERVING = "serving"
    STOPPING = "stopping"
    CHAINED = "chained"
    DYING = "dying"
    DEAD = "dead"


class Signature(NamedTuple):
    code: str
    message: str
    fix: str
    phrases: list[str]
    rank: Kind
    # If any are given, one of these phrases must stand within a few dozen lines.
    near: tuple[str, ...] = ()
    # A phrase with {} for a value, and the sentence that puts the value to use.
    advice: tuple[tuple[str, str], ...] = ()


class Catalog(NamedTuple):
    signatures: list[Signature]
    markers: dict[Kind, list[str]]
    echoes: list[str]
    harmless: list[str]
    aftermath: list[str]
    complaints: list[str]


def data_file(name: str) -> Any:
    return catalog_file(f"signatures/{name}.yaml")


@cache
def catalog() -> Catalog:
    signatures = [_signature(entry) for topic in TOPICS for entry in data_file(topic)]
    course = data_file("course")
    markers = {Kind(name): phrases for name, phrases in course["markers"].items()}
    return Catalog(signatures, **course | {"markers": markers})


def _signature(entry: dict[str, Any]) -> Signature:
    converted: dict[str, Any] = {
        "rank": Kind(entry.get("rank", "cause")),
        "near": tuple(entry.get("near", ())),
        "advice": tuple(entry.get("advice", {}).items()),
    }
    return Signature(**entry | converted)


@cache
def pattern(phrase: str) -> re.Pattern[bytes]:
    """Match a phrase in lower-cased text: * is a stretch of one line, and {} a value to keep."""
    source = re.escape(phrase.lower()).replace(r"\ \*\ ", r"[^\r\n]{0,300}?")
    return re.compile(source.replace(r"\{\}", r"([\w.+/-]{0,99}\w)").encode())


def mentions(text: bytes, phrases: Iterable[str]) -> bool:
    lowered = text.lower()
    return any(pattern(phrase).search(lowered) for phrase in phrases)


@cache
def words(phrase: str) -> list[bytes]:
    """What must be in a text without its digits for the phrase to match, the most telling word first."""
    return sorted(re.findall(rb"[^\s\d*{}]+", phrase.lower().encode()), key=len, reverse=True)


@cache
def pieces(phrase: str) -> list[bytes]:
    """The stretches of a phrase that are fixed text, without their digits."""
    return re.split(rb" \* |\{\}", re.sub(rb"\d", b"", phrase.lower().encode()))
