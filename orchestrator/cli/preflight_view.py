"""The table of nodes by checks."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

import click

from orchestrator.cli.output import COLUMN_GAP, columns
from orchestrator.monitor.preflight import NodeReport, PreflightReport
from orchestrator.plan.names import ranges
from orchestrator.spec.facts import CHECKS
from orchestrator.spec.text import counted

# Beyond this many, nodes with the same results share a row.
MAX_SEPARATE_NODES = 16
MAX_NAME_WIDTH = 30
_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "waived": "cyan", "unknown": "magenta"}


def table(nodes: Sequence[NodeReport], width: int) -> list[str]:
    """Lay out nodes by checks. Checks that do not fit side by side go on in another block."""
    checks = [check for check in ("reach", *CHECKS) if any(check in node.checks for node in nodes)]
    shared = len(nodes) > MAX_SEPARATE_NODES
    groups: dict[object, list[NodeReport]] = defaultdict(list)
    for node in nodes:
        groups[tuple(node.checks.items()) if shared else node.host].append(node)
    rows = [(_name_lines(group), group[0]) for group in groups.values()]
    first = max([len("node"), *(len(line) for names, _ in rows for line in names)])
    widths = {
        check: max(len(check), *(len(node.checks.get(check, "")) for _, node in rows)) for check in checks
    }
    lines = []
    for block in _blocks(widths, width - first):
        cells = [["node", *block]]
        for (name, *more_names), node in rows:
            states = [node.checks.get(check, "-") for check in block]
            cells.append([name, *(click.style(state, fg=_COLOURS.get(state)) for state in states)])
            cells += [[more, *("" for _ in block)] for more in more_names]
        header, *body = columns(cells)
        lines += [click.style(header, bold=True), *body, ""]
    return lines


def summary(report: PreflightReport) -> str:
    failed = {finding.node for finding in report.findings if finding.severity == "error"}
    unknown = sum(
        list(node.checks.values()).count("unknown") for node in report.nodes if node.host not in failed
    )
    of = counted(len(report.nodes), "node")
    text = f"{len(failed)} of {of} failed preflight" if failed else f"{of} passed preflight"
    return text + (f"; {unknown} of the checks could not tell." if unknown else ".")


def _name_lines(nodes: list[NodeReport]) -> list[str]:
    names = ", ".join(ranges(node.host for node in nodes))
    return textwrap.wrap(names, MAX_NAME_WIDTH, break_on_hyphens=False)


def _blocks(widths: dict[str, int], room: int) -> Iterator[list[str]]:
    block: list[str] = []
    for check in widths:
        if block and sum(len(COLUMN_GAP) + widths[name] for name in [*block, check]) > room:
            yield block
            block = []
        block.append(check)
    yield block
