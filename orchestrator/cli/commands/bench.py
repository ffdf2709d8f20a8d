import secrets
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options, price_option
from orchestrator.cli.result import Result
from orchestrator.spec.text import printable

if TYPE_CHECKING:
    from orchestrator.monitor.bench import BenchReport

COUNT = click.IntRange(min=1)


@click.command()
@pool_options
@click.option("--replica", help="The replica to load. Default: the first.")
@click.option("--input-tokens", type=COUNT, help="Of each prompt. Default: 1024, or half the context.")
@click.option(
    "--output-tokens", type=COUNT, help="Of each answer. Default: 256, or an eighth of the context."
)
@click.option("--concurrency", type=COUNT, default=16, show_default=True, help="Requests under way at once.")
@click.option("--requests", type=COUNT, help="In all. Default: four times the concurrency.")
@click.option("--seed", type=click.IntRange(0, 2**31), help="Of the prompts. Default: new at each run.")
@price_option("one replica's hardware")
@format_option()
def command(
    source: Source,
    replica: str | None,
    input_tokens: int | None,
    output_tokens: int | None,
    concurrency: int,
    requests: int | None,
    seed: int | None,
    hourly_price: float | None,
) -> Result:
    """Measure one replica with its engine's own benchmark.

    Reports throughput, the time to the first token (TTFT), the time per output token (TPOT) and, given a
    price, the cost per million tokens. The replica goes on serving, so its clients feel the load.

    \b
    Example:
      m3deploy bench prod.yaml --concurrency 32 --hourly-price 28
    """
    from orchestrator.monitor.bench import bench, max_context
    from orchestrator.spec.bench import BenchLoad

    site = source.connected(strict=False)
    context = max_context(site, replica)
    workload = BenchLoad(
        input_tokens=input_tokens or min(1024, (context or 2048) // 2),
        output_tokens=output_tokens or min(256, (context or 2048) // 8),
        requests=requests or 4 * concurrency,
        concurrency=concurrency,
        # The same prompts a second time would be answered from the prefix cache.
        seed=secrets.randbelow(2**31) if seed is None else seed,
    )
    if context and workload["input_tokens"] + workload["output_tokens"] > context:
        raise click.UsageError(f"--input-tokens and --output-tokens exceed serving.max_context, {context}.")
    report = bench(site, replica, workload, hourly_price, output.say)
    return Result(report, (printable(f"{label:<11} {text}") for label, text in _rows(report)), ok=report.ok)


def _rows(report: "BenchReport") -> Iterator[tuple[str, str]]:
    load, measured = report.workload, report.measured
    yield "replica", f"{report.replica}, release {measured['release']}"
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
