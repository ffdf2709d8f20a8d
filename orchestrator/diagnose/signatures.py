"""The known wordings, read from profiles/catalog/signatures."""

import re
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

import yaml

from orchestrator.resources import data_folder


class Kind(Enum):
    """What a line of a log shows."""

    # A signature's rank. A cause names the fault, a symptom follows from one, and a hint also shows on
    # healthy servers.
    CAUSE = "cause"
    SYMPTOM = "symptom"
    HINT = "hint"
    # Errors that no signature matches: an exception, or any other line at error level.
    EXCEPTION = "exception"
    TROUBLE = "trouble"
    # The markers of course.yaml.
    STARTING = "starting"
    PROGRESS = "progress"
    READY = "ready"
    ANSWERING = "answering"
    SERVING = "serving"
    STOPPING = "stopping"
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


@cache
def catalog() -> Catalog:
    folder = data_folder("profiles") / "catalog" / "signatures"
    files: dict[str, Any] = {
        path.stem: yaml.load(path.read_bytes(), yaml.CSafeLoader) for path in sorted(folder.glob("*.yaml"))
    }
    course = files.pop("course")
    signatures = [_signature(entry) for entries in files.values() for entry in entries]
    markers = {Kind(name): phrases for name, phrases in course["markers"].items()}
    return Catalog(signatures, markers, course["echoes"], course["harmless"])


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


@cache
def words(phrase: str) -> list[bytes]:
    """What must be in a text for the phrase to match, the most telling word first."""
    return sorted(re.findall(rb"[a-z]+", phrase.lower().encode()), key=len, reverse=True)
