import math
import secrets
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options
from orchestrator.spec.text import printable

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
@click.option(
    "--hourly-price", type=click.FloatRange(min=0), help="What one replica's hardware costs an hour."
)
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
    output_format: str,
) -> None:
    """Measure one replica with its engine's own benchmark.

    Reports throughput, the time to the first token (TTFT), the time per output token (TPOT) and, given a
    price, the cost per million tokens. The replica goes on serving, so its clients feel the load.

    \b
    Example:
      m3deploy bench prod.yaml --concurrency 32 --hourly-price 28
    """
    from orchestrator.monitor.bench import bench
    from orchestrator.monitor.listeners import serving
    from orchestrator.profile.pools import only
    from orchestrator.spec.bench import BenchLoad

    if not math.isfinite(hourly_price or 0):
        raise click.BadParameter("must be a number", param_hint="--hourly-price")
    site = source.connected(strict=False)
    listed = [entry for entry in site.deployment.spec["replicas"] if entry["role"] == "engine"]
    named = next((entry["pool"] for entry in listed if replica in (entry["name"], entry["hosts"][0])), None)
    pools = {pool.pool: pool for pool in site.loaded.pools}
    context = pools[only(list(pools), source.pool or named, "bench")].profile.serving.max_context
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
    with site.reading(partial=True) as cluster:
        engine = serving(cluster).engine(replica)
        click.echo(f"Sending {workload['requests']} requests to {engine.listener['replica']}.", err=True)
        report = bench(cluster, engine, workload, hourly_price)
    if output_format == "json":
        output.print_json(report)
    else:
        for label, text in _lines(report):
            click.echo(printable(f"{label:<11} {text}"))
    if not report["ok"]:
        raise SystemExit(1)


def _lines(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    load = report["workload"]
    yield "replica", f"{report['replica']}, release {report['release']}"
    yield "model", " at ".join(filter(None, [report["model"], report["revision"]]))
    yield "engine", f"{report['engine']} {report['engine_version']}"
    if report["image"]:
        yield "image", report["image"]
    if report["devices"]:
        devices = ", ".join(f"{count} x {name}" for name, count in Counter(report["devices"]).items())
        yield "node", f"{devices}, driver {report['driver'] or 'unknown'}"
    yield (
        "workload",
        "{input_tokens} tokens in, {output_tokens} out, {concurrency} at once, seed {seed}".format(**load),
    )
    yield "completed", f"{report['completed']} of {load['requests']} requests in {report['seconds']:.1f} s"
    rates = "{output_tokens_per_second:,.1f} output tokens/s, {total_tokens_per_second:,.1f} with the input"
    yield "throughput", rates.format(**report)
    for name in ("ttft", "tpot"):
        yield (
            name.upper(),
            ", ".join(f"{kind} {value:,.1f} ms" for kind, value in report[f"{name}_ms"].items()),
        )
    if report["cost_per_million_output_tokens"] is not None:
        costs = (
            "{cost_per_million_output_tokens:,.3f} per million output tokens, {cost_per_million_tokens:,.3f}"
        )
        yield "cost", costs.format(**report) + " with the input"
