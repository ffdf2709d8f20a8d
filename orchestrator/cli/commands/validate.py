from collections import Counter
from os.path import realpath
from typing import TYPE_CHECKING, NamedTuple

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, complete_profile, format_option
from orchestrator.cli.result import Result
from orchestrator.findings import Finding, Refusal, has_errors
from orchestrator.spec.text import counted, printable

if TYPE_CHECKING:
    from orchestrator.resolve.deployment import Side

AS_PARENT = "not a whole profile; checked in those that extend it"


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

    Every mistake is reported at once, with its line and a fix. Profiles of different names may not share a
    node's devices or ports.

    \b
    Example:
      m3deploy validate m3-bf16-h200 --set serving.max_context=1M
    """
    checked = {reference: _checked(Source(reference, sets, nodes, pool=pool)) for reference in profiles}
    fragments = _fragments(checked)
    results = {name: [] if name in fragments else found for name, (found, _) in checked.items()}
    # With --node, all are tried out on the same nodes.
    if len(checked) > 1 and not nodes:
        from orchestrator.plan.clashes import between_profiles

        sides = {reference: side for reference, (_, side) in checked.items() if side}
        for reference, clash in between_profiles(sides):
            results[reference].append(clash)
    # Profiles that share a parent share its mistakes.
    findings = list(dict.fromkeys(finding for found in results.values() for finding in found))
    ok = not has_errors(findings) and not (strict and any(each.severity == "warning" for each in findings))
    verdicts = [ProfileVerdict(name, not has_errors(found)) for name, found in results.items()]
    summaries = [
        printable(f"{name}: {AS_PARENT if name in fragments else _summary(found)}").replace("\n", " ")
        for name, found in results.items()
    ]
    return Result(
        Validated(findings, verdicts),
        [*output.described(findings), *summaries],
        ok=ok,
        formats={"github": [*map(output.github_annotation, findings), *summaries]},
    )


def _checked(source: Source) -> "tuple[list[Finding], Side | None]":
    from orchestrator.checks import check
    from orchestrator.resolve.deployment import Side

    try:
        loaded = source.load()
    except Refusal as refusal:
        return refusal.findings, None
    findings, deployment = check(loaded)
    return findings, deployment and Side(loaded, deployment)


def _fragments(checked: "dict[str, tuple[list[Finding], Side | None]]") -> set[str]:
    """The files that only lack keys, and that another of the profiles extends."""
    pools = [pool for _, side in checked.values() if side for pool in side.loaded.pools]
    parents = {realpath(stage.position.file) for pool in pools for stage in pool.stages}
    return {
        name
        for name, (found, _) in checked.items()
        if realpath(name) in parents and {finding.code for finding in found} == {"missing-key"}
    }


def _summary(findings: list[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    errors, warnings = (counted(counts[kind], kind) for kind in ("error", "warning"))
    verdict = errors if counts["error"] else "valid"
    return f"{verdict}, {warnings}" if counts["warning"] else verdict
