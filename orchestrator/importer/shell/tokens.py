"""A script as words and operators. Words keep their quotes."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from orchestrator.importer.shell.values import ShellError

# A backslash still continues the line if spaces or a comment have crept in after it.
CONTINUATION = re.compile(r"\\(?:[ \t]+#[^\n]*|[ \t]*)(?:\n|\Z)")
# Also a no-break space from a web page, and the `\ ` that is left when continued lines are joined.
_BLANK = re.compile(rf"(?:[ \t\r\xa0]|{CONTINUATION.pattern}|\\ )+|#[^\n]*")
_OPERATOR = re.compile(r";;&?|;&|&&|\|\||\|&|[;&|()\n]")
_HEREDOC = re.compile(r"<<(?!<)-?[ \t]*(['\"\\]?)([\w.-]+)['\"]?")
_REDIRECT = re.compile(r"(?:&>>?|\d{0,3}(?:<<<|>>|[<>][&|]?))(?!\()[ \t]*")
_ARRAY = re.compile(r"[A-Za-z_]\w*\+?=\(")
# As documentation writes what the reader must fill in.
PLACEHOLDER = re.compile(r"<[A-Za-z][\w./:-]{0,80}>")
_PLAIN = re.compile(r"[^ \t\r\xa0\n;&|()<>'\"`$\\]+")
_CLOSERS = {"'": "'", '"': '"', "`": "`", "$'": "'", "${": "}", "$(": ")", "<(": ")", ">(": ")", "(": ")"}


class Token(NamedTuple):
    kind: Literal["word", "operator", "array", "heredoc"]
    text: str
    line: int
    # The elements of an array, whose text is NAME= or NAME+=.
    items: tuple["Token", ...] = ()


def opener_at(text: str, start: int) -> str | None:
    return next((one for one in (text[start : start + 2], text[start : start + 1]) if one in _CLOSERS), None)


def end_of_enclosed(text: str, start: int) -> int:
    """The index after the quote, substitution or bracket that opens at `start`."""
    opener = opener_at(text, start)
    assert opener
    index = start + len(opener)
    while index < len(text):
        if text[index] == _CLOSERS[opener]:
            return index + 1
        inner = opener_at(text, index)
        if text[index] == "\\" and opener != "'":
            index += 2
        elif inner and _nests(opener, inner):
            index = end_of_enclosed(text, index)
        else:
            index += 1
    raise ShellError(f"the {opener} on this line is never closed")


def _nests(outer: str, inner: str) -> bool:
    if outer in ("'", "$'", "`"):
        return False
    if outer == '"':
        return inner in ("${", "$(", "`")
    return outer != "${" or inner in ("${", "$(", "`", '"', "'")


def tokens(text: str, first_line: int = 1) -> list[Token]:
    scanner = _Scanner(text, first_line)
    try:
        return list(scanner.all())
    except ShellError as error:
        raise ShellError(error.message, scanner.line) from None


class _Scanner:
    def __init__(self, text: str, line: int) -> None:
        self.text = text
        self.index = 0
        self.line = line
        self.heredocs: list[str] = []

    def move(self, end: int) -> str:
        passed = self.text[self.index : end]
        self.index, self.line = end, self.line + passed.count("\n")
        return passed

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.index):
            self.move(match.end())
        return match

    def all(self) -> Iterator[Token]:
        in_test = False
        while self.index < len(self.text):
            line = self.line
            if self.take(_BLANK):
                continue
            if self.text.startswith("((", self.index):
                yield Token("word", "((", line)
                yield Token("word", f"${self.move(end_of_enclosed(self.text, self.index))}", line)
            elif match := self.take(_HEREDOC):
                self.heredocs.append(match[2])
            elif not PLACEHOLDER.match(self.text, self.index) and self.take(_REDIRECT):
                self.word()
            elif match := self.take(_OPERATOR):
                in_test = in_test and match[0] not in ("\n", ";")
                yield Token("word" if in_test else "operator", match[0], line)
                if match[0] == "\n":
                    yield from self.heredoc_bodies()
            elif match := self.take(_ARRAY):
                yield Token("array", match[0][:-1], line, tuple(self.elements()))
            else:
                word = self.word() or self.move(self.index + 1)
                in_test = word == "[[" or (in_test and word != "]]")
                yield Token("word", word, line)

    def word(self) -> str:
        text, end = self.text, self.index
        while end < len(text):
            if match := _PLAIN.match(text, end) or PLACEHOLDER.match(text, end):
                end = match.end()
            elif match := CONTINUATION.match(text, end):
                # A flag at the start of the next line was not meant to be glued to this word.
                if match[0] != "\\\n" or text.startswith("--", match.end()):
                    break
                end = match.end()
            elif text[end] == "\\":
                end += 2
            elif opener_at(text, end) not in (None, "("):
                end = end_of_enclosed(text, end)
            elif text[end] == "$":
                end += 1
            else:
                break
        return self.move(end)

    def elements(self) -> Iterator[Token]:
        while self.index < len(self.text):
            line = self.line
            if self.take(_BLANK):
                continue
            if word := self.word():
                yield Token("word", word, line)
            elif self.move(self.index + 1) == ")":
                return
        raise ShellError("an array's ( is never closed")

    def heredoc_bodies(self) -> Iterator[Token]:
        while self.heredocs:
            line = self.line
            ending = re.compile(rf"^[ \t]*{re.escape(self.heredocs.pop(0))}$|\Z", re.MULTILINE)
            end = ending.search(self.text, self.index)
            assert end
            yield Token("heredoc", self.move(end.start()), line)
            self.move(end.end())
