"""A part of a YAML document, which refuses to be read as what it is not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn

from orchestrator.findings import Refusal
from orchestrator.importer.shell.values import Word, gaps, has_gap
from orchestrator.profile.source import Value


@dataclass(frozen=True)
class YamlPart:
    """A key that is missing or null reads as empty text, an empty list or an empty map."""

    value: Value
    key: str = "the document"
    # What the format does to text as it is read, such as filling in variables.
    expand: Callable[[str], str] = str

    def __bool__(self) -> bool:
        return self.value.data is not None

    def __getitem__(self, key: str) -> "YamlPart":
        return self.entries().get(key, replace(self, value=Value(None, self.value.position), key=key))

    def has(self, key: str) -> bool:
        return isinstance(self.value.data, dict) and key in self.value.data

    @property
    def line(self) -> int:
        return self.value.position.line or 1

    def entries(self) -> dict[str, "YamlPart"]:
        if not isinstance(data := self.value.data or {}, dict):
            self.refuse("is not a map")
        return {key: replace(self, value=item, key=key) for key, item in data.items()}

    def items(self) -> list["YamlPart"]:
        if not isinstance(data := self.value.data or [], list):
            self.refuse("is not a list")
        return [replace(self, value=item) for item in data]

    def text(self) -> str:
        if isinstance(self.value.data, dict | list):
            self.refuse("holds a map or a list where text belongs", "Put that value in quotes.")
        if has_gap(self.value.data or ""):
            self.refuse("holds a NUL character", "Remove it.")
        return self.expand(self.value.data or "")

    def word(self) -> Word:
        return Word(self.text(), self.line)

    def is_true(self) -> bool:
        return self.text().lower() in ("true", "yes", "on")

    def count(self, default: int = 0) -> int:
        text = self.text() or str(default)
        if has_gap(text):
            self.refuse(f"needs {gaps(text)[0]}, whose value is not known", "Give it with --var NAME=VALUE.")
        if not (text.isascii() and text.isdecimal() and len(text) < 7):
            self.refuse("is not a whole number", "Write the number.")
        return int(text)

    def refuse(self, what: str, fix: str = "Check its indentation and its dashes.") -> NoReturn:
        raise Refusal(self.value.position.finding("import-unreadable", f"{self.key} {what}", fix))
