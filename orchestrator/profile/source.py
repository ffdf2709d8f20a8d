"""YAML text to plain data, with the position of every key."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from orchestrator.findings import Finding, Refusal
from orchestrator.profile.scalars import NULLS, Plain, scalar

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_REPEATED_CHARACTERS = 1_000_000

Key = tuple[str | int, ...]
_TAG_PREFIX = "tag:yaml.org,2002:"
# The tags that a scalar may carry, each with the types that its text may then have.
_SCALAR_TAGS: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "float": (int, float),
    "bool": (bool,),
    "null": (type(None),),
}
_COLLECTION_TAGS = {yaml.MappingStartEvent: "map", yaml.SequenceStartEvent: "seq"}
# What a web page or a word processor puts in place of the plain character.
_LOOKALIKES = {
    "\u00a0": "a no-break space",
    "\u3000": "a full-width space",
    "\u200b": "a zero-width space",
    "\uff1a": "a full-width colon",
    "\u201c": "a curly quote",
    "\u2018": "a curly quote",
    "\u2013": "a long dash",
    "\u2014": "a long dash",
}
_RETYPE = "Type it again as plain text, or put the value in straight quotes if it is meant."


class Position(NamedTuple):
    file: str
    line: int | None = None

    def finding(self, code: str, message: str, fix: str) -> Finding:
        return Finding(code, message, fix, file=self.file, line=self.line)


class Value(NamedTuple):
    """A map, list, scalar or null, and where its key stands."""

    data: "dict[str, Value] | list[Value] | str | None"
    position: Position
    # Values, levels and characters within it, aliases expanded.
    size: int = 1
    depth: int = 0
    characters: int = 0
    # Whether its key is followed by nothing at all, as against `null`.
    blank: bool = False

    def plain(self) -> Any:
        if isinstance(self.data, dict):
            return {key: item.plain() for key, item in self.data.items()}
        if isinstance(self.data, list):
            return [item.plain() for item in self.data]
        return self.data

    def without(self, *keys: str) -> "Value":
        """This map, less some of its keys."""
        assert isinstance(self.data, dict)
        return self._replace(data={key: item for key, item in self.data.items() if key not in keys})

    def has(self, key: Key) -> bool:
        return self.nearest(key)[1]

    def nearest(self, key: Key) -> tuple["Value", bool]:
        """The value at a key and True, or its nearest ancestor and False."""
        value = self
        for part in key:
            if isinstance(value.data, dict) and part in value.data:
                value = value.data[str(part)]
            elif isinstance(value.data, list) and str(part).isdigit() and int(part) < len(value.data):
                value = value.data[int(part)]
            else:
                return value, False
        return value, True


def parse(text: str, file: str) -> tuple[Value, list[Finding]]:
    """One document, and the mistakes in it that still let the rest be checked."""
    documents, findings = parse_all(text, file)
    if len(documents) > 1:
        message, fix = "a second YAML document starts here", "Keep one to a file."
        raise Refusal(*findings, documents[1].position.finding("yaml-syntax", message, fix))
    return documents[0] if documents else Value(None, Position(file, 1)), findings


def parse_all(text: str, file: str) -> tuple[list[Value], list[Finding]]:
    """As `parse`, for each document of a file that is not empty."""
    reader = _Reader(yaml.parse(text, yaml.CSafeLoader), file)
    try:
        return reader.documents(), reader.findings
    except yaml.MarkedYAMLError as error:
        raise Refusal(_syntax_finding(error, text, file)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        message, fix = "this line holds a control character", "Remove it, and save the file as UTF-8."
        raise Refusal(Position(file, line).finding("yaml-syntax", message, fix)) from None


def _syntax_finding(error: yaml.MarkedYAMLError, text: str, file: str) -> Finding:
    lines = text.split("\n")
    number = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    position, line = Position(file, number + 1), lines[number]
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return position.finding("yaml-syntax", "this line is indented with a tab", "Indent with spaces.")
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")) or "\n<<<<<<< " in text:
        return position.finding("yaml-syntax", "the file holds a merge conflict", "Resolve the conflict.")
    if "nesting depth" in str(error.problem):
        return position.finding("too-large", f"nesting is deeper than {MAX_DEPTH} levels", "Flatten it.")
    if line.startswith("```"):
        return position.finding("yaml-syntax", "this line is a Markdown fence", "Remove both fences.")
    if re.search(r"\[[^\]\"']*[\w-]\[\d", line):
        return position.finding("yaml-syntax", "a range inside [...] needs quotes", 'Write ["gpu-[01:16]"].')
    # The parser may notice only on the next line.
    for near in range(number, max(0, number - 1) - 1, -1):
        if stranger := _lookalike(lines[near].partition("#")[0]):
            return Position(file, near + 1).finding("yaml-syntax", f"this line holds {stranger}", _RETYPE)
    since = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    return position.finding(
        "yaml-syntax",
        f"this is not valid YAML: {error.problem}{since}",
        "Check the indentation, and quote a value that holds ': ', '[' or '{' or starts with a symbol.",
    )


def _lookalike(text: str) -> str | None:
    return next((name for character, name in _LOOKALIKES.items() if character in text), None)


class _Reader:
    """Builds values from parser events, so that limits apply before anything is expanded."""

    def __init__(self, events: Iterator[Any], file: str) -> None:
        self.events, self.file = events, file
        self.anchors: dict[str, Value] = {}
        self.findings: list[Finding] = []
        self.repeated_characters = 0

    def documents(self) -> list[Value]:
        documents = [
            self.value(next(self.events), 0)
            for event in self.events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        return [document for document in documents if document.data is not None]

    def refusal(self, position: Position, message: str, fix: str, code: str = "yaml-syntax") -> Refusal:
        return Refusal(*self.findings, position.finding(code, message, fix))

    def value(self, event: Any, depth: int) -> Value:
        position = Position(self.file, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            return self.alias(str(event.anchor), position)
        tag = self.tag(event, position)
        if isinstance(event, yaml.ScalarEvent):
            text = self.tagged(tag, event.value, position) if tag in _SCALAR_TAGS else _scalar(event, tag)
            blank = not (event.value or event.style or tag)
            value = Value(text, position, characters=len(event.value), blank=blank)
            if not event.style and (stranger := _lookalike(event.value[:1] + event.value[-1:])):
                raise self.refusal(position, f"this line holds {stranger}", _RETYPE)
        else:
            self.check_limits(position, 0, depth)
            data = self.mapping(depth) if isinstance(event, yaml.MappingStartEvent) else self.sequence(depth)
            items = list(data.values()) if isinstance(data, dict) else data
            levels = 1 + max((item.depth for item in items), default=0)
            characters = sum(item.characters for item in items)
            characters += sum(map(len, data)) if isinstance(data, dict) else 0
            value = Value(data, position, 1 + sum(item.size for item in items), levels, characters)
            self.check_limits(position, value.size, value.depth)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def alias(self, anchor: str, position: Position) -> Value:
        if anchor not in self.anchors:
            message = "this alias names no anchor that is complete above it"
            raise self.refusal(
                position, message, "Define the anchor first, or quote text that starts with *."
            )
        self.repeated_characters += self.anchors[anchor].characters
        if self.repeated_characters > MAX_REPEATED_CHARACTERS:
            message = f"the aliases up to here repeat more than {MAX_REPEATED_CHARACTERS:,} characters"
            fix = "Use fewer aliases, and engine.files for long text."
            raise self.refusal(position, message, fix, "too-large")
        return self.anchors[anchor]._replace(position=position)

    def tag(self, event: Any, position: Position) -> str | None:
        """The name of the event's tag. Only those of JSON's types are read."""
        if not event.tag:
            return None
        name = str(event.tag).removeprefix(_TAG_PREFIX)
        known = [_COLLECTION_TAGS[type(event)]] if type(event) in _COLLECTION_TAGS else ["str", *_SCALAR_TAGS]
        if name == event.tag or name not in known:
            message = f"YAML tags are not supported here, other than !!{', !!'.join(known)}"
            raise self.refusal(position, message, "Remove the tag, or quote text that starts with !.")
        return name

    def tagged(self, tag: str, text: str, position: Position) -> Plain | None:
        """A scalar of its tag's type, whether or not it is quoted."""
        meant = scalar(text)
        if type(meant) not in _SCALAR_TAGS[tag]:
            raise self.refusal(position, f"this value is no !!{tag}", "Correct it, or remove the tag.")
        return None if meant is None else Plain(json.dumps(float(meant) if tag == "float" else meant))

    def check_limits(self, position: Position, size: int, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.refusal(
                position, f"nesting is deeper than {MAX_DEPTH} levels", "Flatten it.", "too-large"
            )
        if size > MAX_VALUES:
            message = f"there are more than {MAX_VALUES:,} values here once aliases are expanded"
            raise self.refusal(position, message, "Use fewer aliases, and ranges for nodes.", "too-large")

    def sequence(self, depth: int) -> list[Value]:
        items = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.value(event, depth + 1))
        return items

    def mapping(self, depth: int) -> dict[str, Value]:
        own: dict[str, Value] = {}
        merges: list[Value] = []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.value(event, depth + 1)
            item = self.value(next(self.events), depth + 1)._replace(position=key.position)
            if not isinstance(key.data, str):
                raise self.refusal(key.position, "a key must be text", "Quote a value that starts with {{.")
            if key.data == "<<" and isinstance(key.data, Plain):
                merges.append(item)
            elif key.data in own:
                message = f"{key.data} is given twice, here and on line {own[key.data].position.line}"
                self.findings.append(
                    key.position.finding("duplicate-key", message, "Join the two, or remove one.")
                )
            else:
                own[str(key.data)] = item
        return self.merged(merges, own) | own

    def merged(self, merges: list[Value], own: dict[str, Value]) -> dict[str, Value]:
        """What a map's `<<` lines give. YAML says which of one list's maps wins, but not which line."""
        merged: dict[str, Value] = {}
        lines: dict[str, int | None] = {}
        for merge in merges:
            given: dict[str, Value] = {}
            for source in merge.data if isinstance(merge.data, list) else [merge]:
                if not isinstance(source.data, dict):
                    raise self.refusal(merge.position, "<< merges only maps", "Point it at a map's anchor.")
                given = source.data | given
            for key in sorted(given.keys() & merged.keys() - own.keys()):
                message = f"{key} is given twice, by this << and by that on line {lines[key]}"
                fix = "Write one `<<: [*first, *second]`, in which the first wins."
                self.findings.append(merge.position.finding("duplicate-key", message, fix))
            merged |= given
            lines |= dict.fromkeys(given, merge.position.line)
        return merged


def _scalar(event: Any, tag: str | None) -> str | None:
    if event.style or tag == "str":
        return str(event.value)
    return None if event.value in NULLS else Plain(event.value)


def decoded(content: bytes, file: str) -> str:
    """Decode a user's file, without the BOM and CRLF that editors add. Refuse one that is not UTF-8."""
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        position = Position(file, content[: error.start].count(b"\n") + 1)
        raise Refusal(position.finding("file-unreadable", "this is not UTF-8", "Save it as UTF-8.")) from None
