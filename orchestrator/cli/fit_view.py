"""`fit` for a terminal and for a program."""

import sys
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import click

from orchestrator.checks import as_options
from orchestrator.checks.memory.estimate import Fit
from orchestrator.checks.memory.overhead import GIB
from orchestrator.checks.memory.verdict import gib
from orchestrator.checks.report import FitReport
from orchestrator.cli import output
from orchestrator.cli.result import Aside, Text
from orchestrator.spec.text import counted

BAR_WIDTH = 72
# Each part has a mark of its own, for a terminal with no colour or no Unicode.
_PARTS = {
    "weights": ("█", "#", "blue"),
    "overhead": ("▓", "+", "yellow"),
    "cache": ("▒", "=", "green"),
    "headroom": ("·", ".", None),
}


class FitReports(NamedTuple):
    by_pool: dict[str, FitReport]

    def as_json(self) -> dict[str, Any]:
        """The report as JSON. Several pools have their figures under `pools`, and null at the top."""
        pools = [{"name": name, **_pool_json(report)} for name, report in self.by_pool.items()]
        first = {key: value for key, value in pools[0].items() if key != "name"}
        if len(pools) == 1:
            return first
        verdicts = {pool["fits"] for pool in pools}
        return dict.fromkeys(first) | {
            "fits": next(worst for worst in (False, None, True) if worst in verdicts),
            "suggestions": [suggestion for pool in pools for suggestion in pool["suggestions"]],
            "findings": [finding for pool in pools for finding in pool["findings"]],
            "pools": pools,
        }

    def text(self) -> Text:
        for position, (name, report) in enumerate(self.by_pool.items()):
            if len(self.by_pool) > 1:
                yield click.style(f"\nPool {name}" if position else f"Pool {name}", bold=True)
            yield from _pool_text(report)


def _pool_json(report: FitReport) -> dict[str, Any]:
    fit = report.fit
    sizes = {
        "memory": fit.memory,
        "weights": fit.weights,
        "overhead": fit.overhead,
        "kv": fit.cache,
        "headroom": fit.headroom,
        "kv_needed": fit.needed or None,
        "error": None if fit.cache is None else fit.band,
    }
    return {
        "fits": fit.fits,
        **{f"{name}_gib": None if size is None else round(size / GIB, 2) for name, size in sizes.items()},
        "kv_bytes_per_token": fit.bytes_per_token,
        "kv_tokens": fit.tokens,
        "longest_context": report.longest_context,
        "full_requests": fit.full_requests,
        "cluster": report.totals,
        "suggestions": report.suggestions,
        "findings": report.findings,
    }


def _pool_text(report: FitReport) -> Text:
    verdict = {True: "It fits.", False: "It does not fit.", None: "No verdict."}[report.fit.fits]
    blocks = [[_heading(report)], _device(report.fit), _capacity(report), [click.style(verdict, bold=True)]]
    yield "\n\n".join("\n".join(lines) for lines in blocks if lines)
    yield from output.described(report.findings)
    if report.suggestions:
        yield "\nEach of these fits:"
    for suggestion in report.suggestions:
        yield f"{output.wrapped(suggestion.change)}\n    {as_options(suggestion)}"
    if report.other_errors:
        yield Aside(f"\n`m3deploy validate` refuses it for other reasons: {', '.join(report.other_errors)}.")


def _heading(report: FitReport) -> str:
    subject, parallel = report.subject, report.subject.profile.parallel
    model = f"{subject.model.title} {subject.model.quantization.format.upper()}" if subject.model else "Model"
    where = " ".join([f"{parallel.devices} x {subject.accelerator.title}", *parallel.words])
    return output.outline(f"{model} on {where}, {subject.engine} {subject.profile.engine.version}")


def _device(fit: Fit) -> list[str]:
    sizes = dict(zip(_PARTS, (fit.weights, fit.overhead, fit.cache, fit.headroom), strict=True))
    known = {name: max(0, size) for name, size in sizes.items() if size is not None}
    if not known:
        return []
    lines = [f"Each device, of {gib(fit.memory)}:" if fit.memory else "Each process:"]
    if fit.memory and fit.headroom is not None:
        ends = [
            min(BAR_WIDTH, round(end / fit.memory * BAR_WIDTH))
            for end in accumulate(known.values(), initial=0.0)
        ]
        bar = "".join(
            _mark(name, stop - start) for name, (start, stop) in zip(known, pairwise(ends), strict=True)
        )
        over = f"\n  {gib(-fit.headroom)} more than the device has" if fit.headroom < 0 else ""
        lines.append(f"  [{bar}]{over}")
    remarks = {"cache": f"  give or take {gib(fit.band)}" if fit.band and known.get("cache") else ""}
    return lines + [
        f"  {_mark(name)} {name:<9}{gib(size):>10}{remarks.get(name, '')}" for name, size in known.items()
    ]


def _mark(name: str, width: int = 1) -> str:
    block, plain, colour = _PARTS[name]
    has_blocks = (sys.stdout.encoding or "").lower().startswith("utf")
    return click.style((block if has_blocks else plain) * width, fg=colour)


def _capacity(report: FitReport) -> list[str]:
    fit, groups = report.fit, report.subject.profile.parallel.data
    each = f" in each of {groups} data-parallel groups" if groups > 1 else ""
    rows = {}
    if fit.keeps_nothing:
        rows["The cache"] = "none: an encoder keeps nothing between tokens"
    elif fit.bytes_per_token:
        rows["One token"] = f"{fit.bytes_per_token:,} bytes on each device"
        if fit.tokens:
            rows["The cache holds"] = f"{fit.tokens:,} tokens{each}"
    elif fit.layout:
        rows["One request"] = (
            f"{gib(fit.layout.needed(fit.context))} on each device, at {fit.context:,} tokens"
        )
    if report.longest_context:
        rows["Longest context"] = f"{report.longest_context:,} tokens"
        held = f"{fit.full_requests:,} of {fit.context:,} tokens{each}"
        if report.subject.profile.role == "prefill":
            rows["Prompts at once"] = f"{held}, each only until a decoder has read it"
        else:
            rows["Requests at once"] = held
    if (totals := report.totals) and totals.requests and totals.replicas * groups > 1:
        where = f"{counted(totals.replicas, 'replica')} on {counted(totals.nodes, 'node')}"
        rows["In all"] = f"{counted(totals.requests, 'request')} at once, in {where}"
    return [f"{label:<18}{text}" for label, text in rows.items()]
