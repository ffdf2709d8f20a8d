"""Results go to standard output, and everything else to standard error."""

import json
import re
import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from orchestrator.findings import Finding, Refusal
from orchestrator.spec.text import printable

if TYPE_CHECKING:
    from rich.console import Console

# Where click's context keeps the chosen --format.
FORMAT = "m3deploy.format"
PRINTED = "m3deploy.printed"
MAX_NAMED_NODES = 8
COLUMN_GAP = "  "
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay cells, which may be coloured, out in plain columns that no width cuts short and grep can read."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    padded = (
        [cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows
    )
    return [COLUMN_GAP.join(cells).rstrip() for cells in padded]


def _width(cell: str) -> int:
    return len(click.unstyle(cell))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    heading, *lines = columns([[printable(cell) for cell in row] for row in (header, *rows)])
    click.echo("\n".join([click.style(heading, bold=True), *lines]))


def print_findings(findings: Iterable[Finding], err: bool = False) -> None:
    """Print findings, and once only what several nodes share."""
    nodes: dict[Finding, list[str]] = defaultdict(list)
    for finding in findings:
        nodes[finding._replace(node=None)] += [finding.node] if finding.node else []
    for finding, names in nodes.items():
        label = click.style(f"{finding.severity}[{finding.code}]", fg=_COLOURS[finding.severity], bold=True)
        lines = [f"{label} {_place(finding, list(dict.fromkeys(names)))}".rstrip(), wrapped(finding.message)]
        lines += [f"  | {line}" for line in printable(finding.detail or "").splitlines()]
        lines += [wrapped(f"fix: {finding.fix}")] if finding.fix else []
        click.echo("\n".join(lines), err=err)


def print_early(findings: list[Finding]) -> None:
    """Print findings before the command ends. The refusal that ends it does not repeat them."""
    print_findings(findings, err=True)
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


def print_refusal(refusal: Refusal, output_format: str) -> None:
    if output_format == "json":
        print_json({"ok": False, "findings": [finding.as_json() for finding in refusal.findings]})
    elif output_format == "github":
        click.echo("\n".join(map(github_annotation, refusal.findings)))
    else:
        printed = click.get_current_context().meta.get(PRINTED, [])
        findings = [finding for finding in refusal.findings if finding not in printed]
        print_findings(
            each_fix_once(findings) if all(finding.node for finding in findings) else findings, err=True
        )


def github_annotation(finding: Finding) -> str:
    def escaped(text: str, also: str = "") -> str:
        return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", text)

    properties = {"file": finding.file, "line": finding.line, "title": finding.code}
    listed = ",".join(f"{name}={escaped(str(value), ':,')}" for name, value in properties.items() if value)
    level = "notice" if finding.severity == "note" else finding.severity
    return f"::{level} {listed}::" + escaped(f"{finding.message}\nfix: {finding.fix}")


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


def _place(finding: Finding, nodes: list[str]) -> str:
    position = ":".join(str(part) for part in (finding.file, finding.line) if part)
    more = f" and {len(nodes) - MAX_NAMED_NODES} more" if len(nodes) > MAX_NAMED_NODES else ""
    return printable(" ".join(filter(None, [", ".join(nodes[:MAX_NAMED_NODES]) + more, position])))
