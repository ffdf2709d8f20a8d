import secrets
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from orchestrator.cli import new_file, output
from orchestrator.cli.options import Source, format_option, pool_options, price_option
from orchestrator.cli.result import Result, Text
from orchestrator.spec.text import printable

if TYPE_CHECKING:
    from orchestrator.monitor.bench import BenchReport, Sweep

COUNT = click.IntRange(min=1)
MILLISECONDS = click.FloatRange(0, 1e9, min_open=True)


def _concurrencies(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[int]:
    return sorted({COUNT(word, param, ctx) for words in given for word in words.split(",")})


def _plot_file(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix not in (".png", ".svg", ".pdf"):
        raise click.BadParameter("must end in .png, .svg or .pdf")
    if path and not find_spec("matplotlib"):
        raise click.BadParameter("needs matplotlib. Install m3deploy with its extra: m3deploy[plot]")
    return path


@click.command()
@pool_options
@click.option("--replica", help="The replica to load. Default: the first.")
@click.option("--input-tokens", type=COUNT, help="Prompt length. Default: 1024, or half the context.")
@click.option("--output-tokens", type=COUNT, help="Answer length. Default: 256, or an eighth of the context.")
@click.option(
    "--concurrency",
    "concurrencies",
    multiple=True,
    default=["16"],
    callback=_concurrencies,
    metavar="N[,N...]",
    help="Requests under way at once, with a run for each number. Default: 16.",
)
@click.option("--requests", type=COUNT, help="Per run. Default: four times the concurrency.")
@click.option("--seed", type=click.IntRange(0, 2**31), help="The prompts' seed. Default: new at each run.")
@click.option(
    "--gateway", is_flag=True, help="Send the load through the gateway, to all the model's replicas."
)
@click.option("--max-ttft", type=MILLISECONDS, metavar="MS", help="The goal for the 99th percentile of TTFT.")
@click.option("--max-tpot", type=MILLISECONDS, metavar="MS", help="The goal for the 99th percentile of TPOT.")
@click.option(
    "--plot",
    type=click.Path(path_type=Path),
    callback=_plot_file,
    help="Draw throughput against latency here.",
)
@price_option("the hardware under load")
@format_option()
def command(
    source: Source,
    replica: str | None,
    input_tokens: int | None,
    output_tokens: int | None,
    concurrencies: list[int],
    requests: int | None,
    seed: int | None,
    gateway: bool,
    max_ttft: float | None,
    max_tpot: float | None,
    plot: Path | None,
    hourly_price: float | None,
) -> Result:
    """Measure a replica, or the endpoint, with the engine's own benchmark.

    Reports throughput, the time to the first token (TTFT), the time per output token (TPOT) and, given a
    price, the cost per million tokens. The replica goes on serving, so its clients feel the load.
    Given a goal, it names the most load that meets it, and exits with 1 if none does.

    \b
    Example:
      m3deploy bench prod.yaml --concurrency 32 --hourly-price 28
      m3deploy bench prod.yaml --gateway --concurrency 8,32,128 --max-ttft 2000
    """
    from orchestrator.monitor.bench import LatencyGoal, Sweep, bench, max_context
    from orchestrator.spec.bench import BenchLoad

    site = source.connected(strict=False)
    context = max_context(site, replica)
    input_tokens = input_tokens or min(1024, (context or 2048) // 2)
    output_tokens = output_tokens or min(256, (context or 2048) // 8)
    if context and input_tokens + output_tokens > context:
        raise click.UsageError(f"--input-tokens and --output-tokens exceed serving.max_context, {context}.")
    if plot:
        new_file.require_free(plot)
    # Each run has its own seed: the same prompts a second time would be answered from the prefix cache.
    first_seed = secrets.randbelow(2**31) if seed is None else seed
    workloads = [
        BenchLoad(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            requests=requests or 4 * concurrency,
            concurrency=concurrency,
            seed=run_seed,
        )
        for run_seed, concurrency in enumerate(concurrencies, first_seed)
    ]
    runs, findings = bench(site, replica, workloads, hourly_price, gateway, output.say)
    sweep = Sweep(runs, findings, LatencyGoal(max_ttft, max_tpot))
    if plot:
        from orchestrator.cli.bench_plot import drawn

        new_file.write(plot, drawn(sweep, plot.suffix[1:]))
    return Result(sweep, _text(sweep), ok=sweep.ok, reminder=f"Wrote {plot}." if plot else None)


def _text(sweep: "Sweep") -> Text:
    yield from (printable(f"{label:<11} {text}") for label, text in _rows(sweep.best or sweep.runs[-1]))
    if len(sweep.runs) > 1:
        header = ["AT ONCE", "COMPLETED", "OUTPUT TOKENS/S", "TTFT P99 MS", "TPOT P99 MS"]
        yield from ["", *output.table(header, map(_cells, sweep.runs))]
    if best := sweep.best:
        load = f"{best.workload['concurrency']} at once, {best.requests_per_second:,.2f} requests/s"
        more = " It was the most that was measured." if best is sweep.runs[-1] else ""
        yield f"\nThe most load that meets the goal: {load}.{more}"
    elif any(sweep.goal):
        yield "\nNo load that was measured meets the goal."
    yield from output.described(sweep.findings)


def _cells(run: "BenchReport") -> list[str]:
    figures = [run.output_tokens_per_second, run.ttft_ms["p99"], run.tpot_ms["p99"]]
    completed = f"{run.completed} of {run.workload['requests']}"
    return [str(run.workload["concurrency"]), completed, *(f"{figure:,.1f}" for figure in figures)]


def _rows(report: "BenchReport") -> Iterator[tuple[str, str]]:
    load, measured = report.workload, report.measured
    if report.endpoint:
        yield "gateway", report.endpoint
    yield "sent from" if report.endpoint else "replica", f"{report.replica}, release {measured['release']}"
    yield "model", " at ".join(filter(None, [measured["model"], measured["revision"]]))
    yield "engine", f"{measured['engine']} {measured['engine_version']}"
    if measured["image"]:
        yield "image", measured["image"]
    if measured["devices"]:
        devices = ", ".join(f"{count} x {name}" for name, count in Counter(measured["devices"]).items())
        yield "node", f"{devices}, driver {measured['driver'] or 'unknown'}"
    tokens = f"{load['input_tokens']} tokens in, {load['output_tokens']} out"
    yield "workload", f"{tokens}, {load['concurrency']} at once, seed {load['seed']}"
    yield "completed", f"{report.completed} of {load['requests']} requests in {report.seconds:.1f} s"
    rate = f"{report.output_tokens_per_second:,.1f} output tokens/s"
    yield "throughput", f"{rate}, {report.total_tokens_per_second:,.1f} with the input"
    for label, times in (("TTFT", report.ttft_ms), ("TPOT", report.tpot_ms)):
        yield label, ", ".join(f"{kind} {value:,.1f} ms" for kind, value in times.items())
    if report.cost_per_million_output_tokens is not None:
        cost = f"{report.cost_per_million_output_tokens:,.3f} per million output tokens"
        yield "cost", f"{cost}, {report.cost_per_million_tokens:,.3f} with the input"
