"""From a word as written to the arguments that it becomes."""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import NamedTuple

from orchestrator.importer.shell.arithmetic import calculated
from orchestrator.importer.shell.tokens import PLACEHOLDER, end_of_enclosed, opener_at
from orchestrator.importer.shell.values import ShellError, Word, gap, has_gap

MAX_EXPANDED_CHARACTERS = 2 << 20
# Longer text is not searched for a pattern's every possible end.
_MAX_TRIMMED = 1000
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!])", re.ASCII)
_BRACED = re.compile(r"([A-Za-z_]\w*|\d+|[@*])(?:\[([^\]]*)\])?(:?[-=?+]|##?|%%?|//?|,,|\^\^|$)(.*)", re.S)
_LITERAL = re.compile(r"[^\\'\"`$<>]+|.", re.S)
_ESCAPE = re.compile(r"\\(?:[abfnrtv\\'\"]|x[0-9a-fA-F]{2}|u[0-9a-cA-C][0-9a-fA-F]{3})")


class Piece(NamedTuple):
    text: str
    # Whether white space in it parts arguments, as in a variable without quotes.
    splits: bool = False


_BETWEEN = Piece(" ", splits=True)


class Variables:
    """Every variable is a list, as in bash, where $A is ${A[0]}."""

    def __init__(self, values: Mapping[str, Word], exported: Iterable[str]) -> None:
        self._values = {name: [word] for name, word in values.items()}
        self._exported = set(exported)
        # The names that have been expanded.
        self.read: set[str] = set()
        self._characters = 0

    def count(self) -> int:
        return max(len(self._values), len(self._exported))

    def get(self, name: str) -> list[Word] | None:
        return self._values.get(name)

    def put(self, name: str, words: list[Word] | None) -> None:
        """Assign to a variable. None unsets it."""
        if words is None:
            self._values.pop(name, None)
        else:
            self._values[name] = words

    def export(self, name: str) -> None:
        self._exported.add(name)

    def environment(self) -> dict[str, Word]:
        return {name: words[0] for name in sorted(self._exported) if (words := self.get(name))}

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Undo the block's assignments and exports when it ends."""
        before = dict(self._values), set(self._exported)
        try:
            yield
        finally:
            self._values, self._exported = before

    def fields(self, raw: str) -> list[str]:
        """Expand a word into the arguments that it becomes."""
        fields: list[str] = []
        is_open = False
        for text, splits in self._pieces(self.charged(raw)):
            for index, part in enumerate(re.split(r"[ \t\n]+", text) if splits else [text]):
                is_open = is_open and index == 0
                if is_open:
                    fields[-1] += part
                elif part or not splits:
                    fields.append(part)
                    is_open = True
        return fields

    def text(self, raw: str, quoted: bool = False) -> str:
        """Expand a word without splitting it, as in an assignment or, if `quoted`, in double quotes."""
        return "".join(piece.text for piece in self._pieces(self.charged(raw), quoted))

    def _pieces(self, raw: str, quoted: bool = False) -> Iterator[Piece]:
        index = 0
        if not quoted and re.match(r"~(/|$)", raw):
            yield from self._parameter("HOME", quoted=True)
            index = 1
        while index < len(raw):
            opener = opener_at(raw, index)
            if raw[index] == "\\":
                following = raw[index + 1 : index + 2]
                kept = "\\" if quoted and following not in '$`"\\' else ""
                yield Piece("", splits=True) if following == "\n" else Piece(kept + following)
                index += 2
            elif opener in ("${", "$(", "`", '"') or (opener not in (None, "(") and not quoted):
                assert opener
                end = end_of_enclosed(raw, index)
                yield from self._enclosed(opener, raw[index + len(opener) : end - 1], quoted)
                index = end
            elif match := _VARIABLE.match(raw, index):
                yield from self._parameter(match[1], quoted)
                index = match.end()
            elif not quoted and (match := PLACEHOLDER.match(raw, index)):
                yield Piece(gap(match[0]))
                index = match.end()
            else:
                match = _LITERAL.match(raw, index)
                assert match
                yield Piece(match[0])
                index = match.end()

    def _enclosed(self, opener: str, inner: str, quoted: bool) -> Iterator[Piece]:
        if opener == "'":
            yield Piece(inner)
        elif opener == "$'":
            yield Piece(
                _ESCAPE.sub(lambda match: codecs.decode(match[0], "unicode_escape").strip("\0"), inner)
            )
        elif opener == '"':
            yield from self._pieces(inner, quoted=True) if inner else [Piece("")]
        elif opener == "${":
            yield from self._parameter(inner, quoted)
        else:
            yield Piece(self._substitution(inner), splits=not quoted)

    def _substitution(self, command: str) -> str:
        """The output of a $(...), for the few commands whose output follows from their text."""
        if command.startswith("(") and command.endswith(")"):
            number = calculated(self.text(f'"{command}"'), lambda name: self.text(f"${name}"))
            return gap("$((...))") if number is None else str(number)
        if command.lstrip().startswith("#"):
            return ""
        if command.strip() == "pwd":
            return self.text("$PWD")
        if match := re.fullmatch(r"\s*(cat\s|<|basename\s)\s*([^\s|;&]+)\s*", command):
            path = self.text(match[2])
            return path.rstrip("/").rpartition("/")[2] if "basename" in match[1] else gap(f"$(cat {path})")
        return gap("$(...)")

    def _parameter(self, expression: str, quoted: bool) -> Iterator[Piece]:
        match = _BRACED.fullmatch(expression)
        if not match:
            yield Piece(gap("${...}"))
            return
        name, subscript, operator, operand = match.groups()
        items = self._items(name, subscript)
        is_set = items is not None and (not operator.startswith(":") or any(items))
        action = operator.lstrip(":")
        if action == "=" and not is_set:
            items = [self.text(f'"{operand}"' if quoted else operand)]
            self._values[name] = [Word(items[0], 0)]
        elif action == "+" or (action == "-" and not is_set):
            if action == "-" or is_set:
                yield from self._operand(operand, quoted)
            elif quoted:
                yield Piece("")
            return
        if items is None:
            yield Piece(gap(f"${name}"))
            return
        joined = "*" in (name, subscript)
        for index, item in enumerate(items):
            yield from [Piece(" ", not quoted) if joined else _BETWEEN] if index else []
            yield Piece(self._transformed(self.charged(item), action, operand), splits=not quoted)

    def _operand(self, operand: str, quoted: bool) -> Iterator[Piece]:
        """Expand the operand of ${A:+--flag "$A"}, in which a bare space parts two arguments."""
        index = 0
        while index < len(operand):
            end = index
            while end < len(operand) and (quoted or not operand[end].isspace()):
                is_opener = not quoted and opener_at(operand, end) not in (None, "(")
                step = 2 if operand[end] == "\\" else 1
                end = end_of_enclosed(operand, end) if is_opener else end + step
            yield from self._pieces(operand[index:end], quoted)
            yield from [_BETWEEN] if end < len(operand) else []
            index = end + 1
        yield from [Piece("")] if quoted and not operand else []

    def _items(self, name: str, subscript: str | None) -> list[str] | None:
        # With no arguments of its own, a script has only those that --var gave by number.
        if name.isdigit() and int(name[:6]) and "@" in self._values:
            name, subscript = "@", str(int(name[:6]) - 1)
        elif name in "@*":
            name, subscript = "@", "@"
        self.read.add(name)
        if name not in self._values:
            return None
        items = [word.text for word in self._values[name]]
        if subscript in ("@", "*"):
            return items
        position = calculated(self.text(subscript or "0"), lambda other: self.text(f"${other}"))
        return [items[position]] if position is not None and 0 <= position < len(items) else None

    def charged(self, text: str) -> str:
        """Charge text to the script's limit. Each piece costs a little more, so that short ones count too."""
        self._characters += len(text) + 32
        if self._characters > MAX_EXPANDED_CHARACTERS:
            message = f"its loops and variables expand to over {MAX_EXPANDED_CHARACTERS >> 20} MiB"
            raise ShellError(message, code="too-large")
        return text

    def _transformed(self, value: str, action: str, operand: str) -> str:
        """Apply the operator of ${A,,}, ${A^^}, ${A/old/new}, ${A#prefix} or ${A%suffix}."""
        if action in ("", "-", "=", "?"):
            return value
        if has_gap(value) or len(value) > _MAX_TRIMMED:
            return gap("${...}")
        if action in (",,", "^^"):
            return value.lower() if action == ",," else value.upper()
        if action.startswith("/"):
            old, new = [*re.split(r"(?<!\\)/", operand, maxsplit=1), ""][:2]
            if re.search(r"[*?\[]|^[#%]|^$", old) or has_gap(self.text(old)):
                return gap("${...}")
            return self.charged(
                value.replace(self.text(old) or "\0", self.text(new), -1 if action == "//" else 1)
            )
        pattern, cuts = self.text(operand), range(len(value) + 1)
        self.charged(value * 10)
        if action.startswith("#"):
            rests = [value[cut:] for cut in cuts if fnmatchcase(value[:cut], pattern)]
        else:
            rests = [value[:cut] for cut in cuts if fnmatchcase(value[cut:], pattern)]
        return (min if len(action) == 2 else max)(rests, key=len, default=value)
