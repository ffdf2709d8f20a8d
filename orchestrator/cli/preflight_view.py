"""The table of nodes by checks."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import click

from orchestrator.cli.output import COLUMN_GAP, columns
from orchestrator.monitor.preflight import NodeReport, PreflightReport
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
    rows = [
        (
            textwrap.wrap(_ranges(node.host for node in group), MAX_NAME_WIDTH, break_on_hyphens=False),
            group[0],
        )
        for group in groups.values()
    ]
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


def _blocks(widths: dict[str, int], room: int) -> Iterator[list[str]]:
    block: list[str] = []
    for check in widths:
        if block and sum(len(COLUMN_GAP) + widths[name] for name in [*block, check]) > room:
            yield block
            block = []
        block.append(check)
    yield block


def _ranges(hosts: Iterable[str]) -> str:
    """Names as a profile would list them: gpu-[01:16]."""
    runs: list[tuple[str, list[str]]] = []
    for host in sorted(hosts, key=lambda host: (len(host), host)):
        stem, digits, _ = [*re.split(r"(\d+)$", host), "", ""][:3]
        before = runs[-1][1][-1] if runs and runs[-1][0] == stem else ""
        if digits and before and str(int(before) + 1).zfill(len(before)) == digits:
            runs[-1][1].append(digits)
        else:
            runs.append((stem, [digits]))
    return ", ".join(stem + (f"[{run[0]}:{run[-1]}]" if len(run) > 1 else run[0]) for stem, run in runs)
