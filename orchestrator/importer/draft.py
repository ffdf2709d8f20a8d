"""A profile in the making. Each step takes the flags and variables that it can carry over."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from orchestrator.catalog import Accelerator
from orchestrator.engines import size
from orchestrator.engines.arguments import as_word
from orchestrator.engines.flags import FlagTable, has_data
from orchestrator.importer.launch import LaunchRecord
from orchestrator.importer.options import Option
from orchestrator.importer.report import ImportReport
from orchestrator.importer.server import ServerCommand
from orchestrator.importer.shell.values import Word, gaps


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


@dataclass
class ProfileDraft:
    launch: LaunchRecord
    server: ServerCommand
    table: FlagTable
    accelerator: Accelerator | None
    options: dict[str, Option]
    env: dict[str, Word]
    report: ImportReport
    # Whether the input is a launch script that m3deploy rendered.
    is_ours: bool
    # By dotted key.
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def knows_version(self) -> bool:
        """Whether the catalog has this engine version's own flags, and not only those of a nearby one."""
        return has_data(self.table.engine, self.settings["engine.version"])

    def peek(self, flag: str, default: Any = None) -> Any:
        return self.options[flag].value if flag in self.options else default

    def text(self, flag: str) -> str:
        """A flag's value if it is text, and else empty text."""
        return as_text(self.peek(flag))

    def take(self, flag: str, default: Any = None) -> Any:
        return self.options.pop(flag).value if flag in self.options else default

    def take_if(self, flag: str, value: Any) -> bool:
        """Take a flag only if it has this value."""
        found = flag in self.options and as_word(self.peek(flag)) == as_word(value)
        if found:
            self.take(flag)
        return found

    def take_count(self, flag: str) -> int | None:
        """Take a flag's value if it is a number above 0. Any other value stays a flag."""
        number = size(self.table.engine, as_word(self.peek(flag, "")))
        if number is None or number < 1:
            return None
        self.take(flag)
        return number

    def drop(self, flag: str) -> int:
        """Leave a flag out, and return its line."""
        return self.options.pop(flag).line

    def restate(self, flag: str, value: Any, line: int) -> None:
        self.options[flag] = Option(value, line)

    def take_variable(self, name: str) -> Word:
        return self.env.pop(name)

    def take_variables(self, names: Iterable[str]) -> list[Word]:
        """Take those of these variables that are set."""
        return [self.env.pop(name) for name in names if name in self.env]

    def line(self, flag: str) -> int:
        return self.options[flag].line if flag in self.options else self.server.line

    def put(self, key: str, value: Any) -> None:
        if value is not None:
            self.settings[key] = value

    def unresolved(self, what: str, text: str, line: int, outcome: str = "is left out") -> None:
        """Warn that `text` needs variables whose values are not known."""
        sources = " and ".join(dict.fromkeys(gaps(text)))
        message = f"{what} {outcome}: the value of {sources} is not known"
        fix = "Import again with --var NAME=VALUE, or set it in the profile."
        self.report.add("unresolved-variable", line, message, fix, "warning")
