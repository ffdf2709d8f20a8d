"""Follows a script's assignments and branches, and collects the commands that it would run."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

from orchestrator.importer.report import ImportReport
from orchestrator.importer.shell import syntax
from orchestrator.importer.shell.arithmetic import tested
from orchestrator.importer.shell.expansion import Variables
from orchestrator.importer.shell.tokens import Token
from orchestrator.importer.shell.values import ShellError, Word, has_gap, without_gaps

MAX_COMMANDS = 5000
MAX_VARIABLES = 1000
MAX_WORDS = 2000
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL | re.ASCII)
_DECLARATIONS = ("export", "declare", "typeset", "local", "readonly")
# What a terminal shows before a pasted command.
_PROMPT = re.compile(r"[$%]|\[?[\w.-]+@[\w.-]+:\S*[$#]")


class Invocation(NamedTuple):
    words: list[Word]
    env: dict[str, Word]
    folder: str | None
    # False in a branch that is not taken, a function that is never called, or a here-document.
    reached: bool


class Script:
    def __init__(
        self, report: ImportReport, given: Mapping[str, str], env: Mapping[str, Word] | None = None
    ) -> None:
        """The script's own assignments do not replace the `given` variables."""
        self.report, self.given = report, given
        values = dict(env or {}) | {name: Word(value, 0) for name, value in given.items()}
        self.variables = Variables(values, exported=env or ())
        self.exports_all = False
        self.functions: dict[str, syntax.Node] = {}
        self.calls: list[Invocation] = []
        self.reached = True
        self.commands = self.assignments = self.guesses = 0

    def read(self, text: str, first_line: int = 1) -> list[Invocation]:
        self.run(syntax.parse(text, first_line))
        for body in list(self.functions.values()):
            self.run_aside(body)
        return self.calls

    def run(self, node: syntax.Node) -> bool:
        """Follow a piece of the script, and say whether it succeeds. An unknown command does."""
        self.commands += 1
        if self.commands > MAX_COMMANDS:
            raise ShellError(f"it runs over {MAX_COMMANDS:,} commands", code="too-large")
        if self.variables.count() > MAX_VARIABLES:
            raise ShellError(f"it has over {MAX_VARIABLES:,} variables", code="too-large")
        match node:
            case syntax.Simple(words):
                return self.simple(words)
            case syntax.Chain(links):
                return self.chain(links)
            case syntax.Not(command):
                return not self.run(command)
            case syntax.If(branches, line):
                with self.reporting_guesses(line):
                    self.conditional(branches)
            case syntax.Case(subject, cases):
                with self.reporting_guesses(subject.line):
                    self.case(subject, cases)
            case syntax.Loop(head, body):
                self.loop(head, body)
            case syntax.Function(name, command):
                self.functions[name] = command
            case syntax.Heredoc(token):
                self.heredoc(token)
        return True

    def run_aside(self, node: syntax.Node) -> None:
        """Follow a branch that would not run: its commands are a last resort, its assignments undone."""
        was_reached, self.reached = self.reached, False
        try:
            with self.variables.restored():
                self.run(node)
        finally:
            self.reached = was_reached

    @contextmanager
    def reporting_guesses(self, line: int) -> Iterator[None]:
        """Warn if, within the block, a condition is guessed and a variable is assigned."""
        guesses, assignments = self.guesses, self.assignments
        yield
        if self.reached and self.guesses > guesses and self.assignments > assignments:
            message = "this condition was read with unknown variables unset, and every command succeeding"
            self.report.assumed(line, message, "Check what it sets, or decide it with --var NAME=VALUE.")

    def count_guess(self, is_guess: bool) -> None:
        if is_guess:
            self.guesses += 1

    def chain(self, links: list[tuple[str, syntax.Node]]) -> bool:
        succeeded, guesses = True, self.guesses
        for operator, node in links:
            if operator not in ("&&", "||"):
                guesses = self.guesses
                succeeded = self.run(node)
                continue
            with self.reporting_guesses(node.words[0].line if isinstance(node, syntax.Simple) else 0):
                self.count_guess(self.guesses > guesses)
                if succeeded == (operator == "&&"):
                    succeeded = self.run(node)
                else:
                    self.run_aside(node)
        return succeeded

    def conditional(self, branches: list[tuple[syntax.Chain, syntax.Chain]]) -> None:
        taken = False
        for condition, body in branches:
            calls = len(self.calls)
            holds = not taken and self.run(condition)
            self.count_guess(len(self.calls) > calls)
            (self.run if holds else self.run_aside)(body)
            taken = taken or holds

    def case(self, subject: Token, branches: list[tuple[list[Token], syntax.Chain]]) -> None:
        text, taken = self.variables.text(subject.text), False
        self.count_guess(has_gap(text))
        for patterns, body in branches:
            wanted = (self.variables.text(pattern.text) for pattern in patterns)
            holds = not taken and any(fnmatchcase(without_gaps(text), pattern) for pattern in wanted)
            (self.run if holds else self.run_aside)(body)
            taken = taken or holds

    def loop(self, head: list[Token], body: syntax.Chain) -> None:
        if not head:
            # Either it restarts the server, or it reads the script's own arguments.
            self.run_aside(body)
            return
        values = self.expanded(head[2:]) if head[1:] and head[1].text == "in" else []
        if not values:
            self.run_aside(body)
        for value in values:
            self.variables.put(head[0].text, [value])
            self.run(body)

    def heredoc(self, token: Token) -> None:
        try:
            self.run_aside(syntax.parse(self.variables.charged(token.text), token.line))
        except ShellError as error:
            # Most here-documents are not scripts.
            if error.code != "shell-syntax":
                raise

    def expanded(self, tokens: list[Token]) -> list[Word]:
        return [Word(field, token.line) for token in tokens for field in self.variables.fields(token.text)]

    def simple(self, tokens: list[Token]) -> bool:
        if _PROMPT.fullmatch(tokens[0].text):
            tokens = tokens[1:]
        count = next(
            (i for i, token in enumerate(tokens) if not ASSIGNMENT.fullmatch(token.text)), len(tokens)
        )
        prefix, rest = tokens[:count], tokens[count:]
        if not rest or rest[0].text in _DECLARATIONS:
            self.declare(prefix, export=False)
            options = "".join(token.text for token in rest if token.text.startswith("-"))
            self.declare(rest[1:], export=bool(rest) and (rest[0].text == "export" or "x" in options))
            return True
        words = _within_limit(self.expanded(_within_limit(rest)))
        if not prefix:
            return self.command(words)
        with self.variables.restored():
            self.declare(prefix, export=True)
            return self.command(words)

    def declare(self, tokens: list[Token], export: bool) -> None:
        for index, token in enumerate(tokens):
            match = ASSIGNMENT.fullmatch(token.text)
            quoted = None if match else ASSIGNMENT.fullmatch(self.variables.text(token.text))
            if match and token.kind == "array":
                self.assign(match[1], self.expanded(list(token.items)), appends=bool(match[2]))
            elif found := match or quoted:
                old = (self.variables.get(found[1]) or [])[:1] if found[2] else []
                text = self.variables.text(found[3]) if match else found[3]
                self.assign(found[1], [Word("".join(word.text for word in old) + text, token.line)])
            elif re.fullmatch(r"vllm|sglang|python[\d.]*|docker|nohup", token.text):
                # Lines that ran together when they were pasted.
                self.simple(tokens[index:])
                return
            if (export or self.exports_all) and token.text not in _DECLARATIONS:
                self.variables.export(found[1] if (found := match or quoted) else token.text)

    def assign(self, name: str, words: list[Word], appends: bool = False) -> None:
        self.assignments += 1
        if name not in self.given:
            old = self.variables.get(name) if appends else None
            self.variables.put(name, [*(old or []), *words])

    def command(self, words: list[Word]) -> bool:
        if not words:
            return True
        name, *arguments = (word.text for word in words)
        if name in ("[", "[[", "test", "((", "false"):
            return self.test(name, arguments)
        if name in self.functions:
            self.call(name, words[1:])
        elif name == "eval":
            self.run(syntax.parse(" ".join(arguments), words[0].line))
        elif name == "unset":
            for variable in arguments:
                self.variables.put(variable, None)
        elif name == "cd" and arguments:
            folder = posixpath.join(self.variables.text("$PWD"), arguments[-1])
            self.variables.put("PWD", [Word(folder, words[0].line)])
        elif name == "shift" and (positional := self.variables.get("@")) is not None:
            count = int(arguments[0]) if re.fullmatch(r"\d{1,3}", "".join(arguments)) else 1
            self.variables.put("@", positional[count:])
        elif name == "set":
            self.set_options(words[1:])
        else:
            self.collect(words)
        return True

    def collect(self, words: list[Word]) -> None:
        """Keep a command that is not the shell's own."""
        if words[0].text.startswith("-") and self.calls:
            message = "this line was joined to the command above, although no backslash leads to it"
            self.report.assumed(words[0].line, message, "In a shell these flags had no effect: check them.")
            self.calls[-1].words.extend(words)
            _within_limit(self.calls[-1].words)
        else:
            env, folder = self.variables.environment(), self.variables.text("$PWD")
            self.calls.append(
                Invocation(words, env, folder if folder.startswith("/") else None, self.reached)
            )

    def test(self, name: str, arguments: list[str]) -> bool:
        if name == "false":
            return False
        if name == "((":
            arguments = [*arguments[:1], "-ne", "0"]
        operands = [word for word in arguments if word not in ("]", "]]")]
        result = tested(operands)
        self.count_guess(result is None or any(map(has_gap, operands)))
        return operands[:1] != ["!"] if result is None else result

    def call(self, name: str, arguments: list[Word]) -> None:
        # Taken out while it runs, a function cannot call itself.
        body, outer = self.functions.pop(name), self.variables.get("@")
        self.variables.put("@", arguments)
        self.run(body)
        self.variables.put("@", outer)
        self.functions[name] = body

    def set_options(self, words: list[Word]) -> None:
        first = words[0].text if words else ""
        if first == "--":
            self.variables.put("@", words[1:])
        elif re.fullmatch(r"[-+]\w*a\w*", first):
            self.exports_all = first.startswith("-")


_Item = TypeVar("_Item", Token, Word)


def _within_limit(words: list[_Item]) -> list[_Item]:
    if len(words) > MAX_WORDS:
        raise ShellError(f"a command has over {MAX_WORDS:,} words", words[0].line, "too-large")
    return words
