"""The owner of the terminal, and the only reader of --format.

Results go to standard output, and everything else to standard error.
"""

import json
import re
import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import click

from orchestrator.cli.result import Aside, Findings, Result, Text, plain
from orchestrator.findings import Finding, Refusal
from orchestrator.plan.names import listed
from orchestrator.spec.text import printable

# Where click's context keeps the chosen --format, and the findings that `print_early` has shown.
FORMAT = "m3deploy.format"
PRINTED = "m3deploy.printed"
MAX_NAMED_NODES = 8
COLUMN_GAP = "  "
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def _format() -> str:
    return str(click.get_current_context().meta.get(FORMAT, "text"))


def conclude(result: Result) -> int:
    """Print a command's result, and return its exit code."""
    if _format() != "json":
        show(result.formats.get(_format(), result.text))
    elif result.document is not None:
        click.echo(json.dumps({"ok": result.ok, **plain(result.document)}, indent=2))
    if result.reminder:
        say(result.reminder)
    return result.exit_code


def show(text: Text) -> None:
    """Print text now, as a plan is before its question. It keeps out of the way of a JSON document."""
    for line in text:
        click.echo(line, nl=isinstance(line, str), err=isinstance(line, Aside) or _format() == "json")


def stream(document: NamedTuple, line: str) -> None:
    """Print one entry of a stream. As JSON, it is one line too."""
    click.echo(json.dumps(plain(document)) if _format() == "json" else line)


def say(line: str) -> None:
    click.echo(line, err=True)


def warn(findings: Iterable[Finding]) -> None:
    """Print findings that are not the command's result."""
    show(map(Aside, described(findings)))


def confirm(
    question: str, yes: bool, harmless: bool = False, effect: str = "changes what is running"
) -> None:
    """At a terminal, ask. Without one, only what is harmless goes ahead unasked."""
    if yes:
        return
    if sys.stdin.isatty():
        if not click.confirm(question, err=True):
            raise Refusal(Finding("declined", "nothing was changed", "Run it again when you are ready."))
    elif not harmless:
        message = f"this {effect}, and there is no terminal to ask at"
        raise Refusal(Finding("confirmation-needed", message, "Add --yes."))


def ask_password(user: str) -> str:
    if not sys.stdin.isatty():
        message = "--install-key needs a password, and there is no terminal to ask at"
        raise Refusal(Finding("secret-unset", message, "Add --set ssh.password.env=VARIABLE."))
    return str(click.prompt(f"Password of {user}", hide_input=True, err=True))


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay cells, which may be coloured, out in plain columns that no width cuts short and grep can read."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    padded = (
        [cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows
    )
    return [COLUMN_GAP.join(cells).rstrip() for cells in padded]


def _width(cell: str) -> int:
    return len(click.unstyle(cell))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    heading, *lines = columns([[printable(cell) for cell in row] for row in (header, *rows)])
    return [click.style(heading, bold=True), *lines]


def described(findings: Iterable[Finding]) -> Iterator[str]:
    """Put findings into words, and once only what several nodes share."""
    nodes: dict[Finding, list[str]] = defaultdict(list)
    for finding in findings:
        nodes[finding._replace(node=None)] += [finding.node] if finding.node else []
    for finding, names in nodes.items():
        label = click.style(f"{finding.severity}[{finding.code}]", fg=_COLOURS[finding.severity], bold=True)
        lines = [f"{label} {_place(finding, list(dict.fromkeys(names)))}".rstrip(), wrapped(finding.message)]
        lines += [f"  | {line}" for line in printable(finding.detail or "").splitlines()]
        lines += [wrapped(f"fix: {finding.fix}")] if finding.fix else []
        yield "\n".join(lines)


def print_early(findings: list[Finding]) -> None:
    """Print findings before the command ends. The refusal that ends it does not repeat them."""
    warn(findings)
    click.get_current_context().meta.setdefault(PRINTED, []).extend(findings)


def each_fix_once(findings: Iterable[Finding]) -> list[Finding]:
    """Sort findings, worst first. Of the faults that one fix mends, only the last keeps it."""
    groups: dict[tuple[str, str, str], list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: list(_COLOURS).index(finding.severity)):
        groups[finding.severity, finding.code, finding.fix].append(finding)
    shown = []
    for group in groups.values():
        last = list(dict.fromkeys((finding.message, finding.detail) for finding in group))[-1]
        shown += [each if (each.message, each.detail) == last else each._replace(fix="") for each in group]
    return shown


def refused(refusal: Refusal) -> Result:
    """The result of a command that was refused."""
    printed = click.get_current_context().meta.get(PRINTED, [])
    findings = [finding for finding in refusal.findings if finding not in printed]
    if all(finding.node for finding in findings):
        findings = each_fix_once(findings)
    return Result(
        Findings(refusal.findings),
        map(Aside, described(findings)),
        ok=False,
        formats={"github": map(github_annotation, refusal.findings)},
    )


def github_annotation(finding: Finding) -> str:
    def escaped(text: str, also: str = "") -> str:
        return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", text)

    properties = {"file": finding.file, "line": finding.line, "title": finding.code}
    settings = ",".join(f"{name}={escaped(str(value), ':,')}" for name, value in properties.items() if value)
    level = "notice" if finding.severity == "note" else finding.severity
    return f"::{level} {settings}::" + escaped(f"{finding.message}\nfix: {finding.fix}")


def wrapped(text: str, indent: str = "  ", hanging: str | None = None) -> str:
    """Indent text, and fold it for a terminal. In a pipe or a log, it stays on one line for grep."""
    if not sys.stdout.isatty():
        return textwrap.indent(printable(text), indent)
    wrapper = textwrap.TextWrapper(
        min(shutil.get_terminal_size().columns, 110),
        indent,
        indent if hanging is None else hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(map(wrapper.fill, printable(text).splitlines()))


def outline(text: str) -> str:
    """Fold titles and their indented entries. What is folded off stands further in than either."""
    return wrapped(text, "", hanging="    ")


def patch(text: str) -> Text:
    """Colour a unified diff for a terminal. In a pipe it stays exact, so that it can be applied."""
    if not sys.stdout.isatty():
        return [text.encode()]
    colours = {"+": "green", "-": "red", "@": "cyan"}
    return [click.style(line, fg=colours.get(line[:1])) for line in printable(text).splitlines()]


def _place(finding: Finding, nodes: list[str]) -> str:
    position = ":".join(str(part) for part in (finding.file, finding.line) if part)
    return printable(" ".join(filter(None, [listed(nodes, MAX_NAMED_NODES), position])))
