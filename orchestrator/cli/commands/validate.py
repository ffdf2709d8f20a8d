from collections import Counter
from typing import NamedTuple

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, complete_profile, format_option
from orchestrator.cli.result import Result
from orchestrator.findings import Finding, Refusal, has_errors
from orchestrator.spec.text import counted, printable


class ProfileVerdict(NamedTuple):
    profile: str
    ok: bool


class Validated(NamedTuple):
    findings: list[Finding]
    profiles: list[ProfileVerdict]


@click.command()
@click.argument("profiles", nargs=-1, required=True, metavar="PROFILE...", shell_complete=complete_profile)
@click.option("--node", "nodes", multiple=True, metavar="HOST", help="Use this node. Repeatable.")
@click.option("--pool", metavar="NAME", help="The pool whose nodes --node gives.")
@click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Override a key. Repeatable.")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@format_option("github")
def command(
    profiles: tuple[str, ...], nodes: tuple[str, ...], pool: str | None, sets: tuple[str, ...], strict: bool
) -> Result:
    """Check profiles offline: memory, known-bad combinations, flags and pins.

    Every mistake is reported at once, with its line and a fix.

    \b
    Example:
      m3deploy validate m3-bf16-h200 --set serving.max_context=1M
    """
    results = {reference: _findings(Source(reference, sets, nodes, pool=pool)) for reference in profiles}
    # Profiles that share a parent share its mistakes.
    findings = list(dict.fromkeys(finding for found in results.values() for finding in found))
    ok = not has_errors(findings) and not (strict and any(each.severity == "warning" for each in findings))
    verdicts = [ProfileVerdict(name, not has_errors(found)) for name, found in results.items()]
    summaries = [
        printable(f"{name}: {_summary(found)}").replace("\n", " ") for name, found in results.items()
    ]
    return Result(
        Validated(findings, verdicts),
        [*output.described(findings), *summaries],
        ok=ok,
        formats={"github": [*map(output.github_annotation, findings), *summaries]},
    )


def _findings(source: Source) -> list[Finding]:
    from orchestrator.checks import check

    try:
        return check(source.load()).findings
    except Refusal as refusal:
        return refusal.findings


def _summary(findings: list[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    errors, warnings = (counted(counts[kind], kind) for kind in ("error", "warning"))
    verdict = errors if counts["error"] else "valid"
    return f"{verdict}, {warnings}" if counts["warning"] else verdict
