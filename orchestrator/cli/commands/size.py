import shlex
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, offline_options, price_option
from orchestrator.cli.result import Result, Text
from orchestrator.findings import Refusal
from orchestrator.spec.text import counted, printable

if TYPE_CHECKING:
    from orchestrator.checks.sizing import SizeOption

HOURS_A_MONTH = 730
CAVEAT = "This sizes by memory alone, with every request at full length. Speed is for `bench` to measure."
BY_ROLE = {
    "decode": "These are the decoders alone. Each option leaves a prefiller room for one prompt.",
    "prefill": "A prefiller keeps a prompt only until a decoder has read it, so one is sized for one prompt.",
}


class SizeEntry(NamedTuple):
    nodes: int
    nodes_with_spare: int
    devices: int
    replicas: int
    requests: int
    parallel: dict[str, Any]
    gives_up: str | None
    hourly_cost: float | None
    profile: str
    set: list[str]


class Sized(NamedTuple):
    users: int
    context: int
    options: list[SizeEntry]
    note: str


def _tokens(ctx: click.Context, param: click.Parameter, value: str | None) -> int | None:
    from pydantic import TypeAdapter, ValidationError

    from orchestrator.profile.schema.base import Tokens

    try:
        return None if value is None else TypeAdapter(Tokens).validate_python(value)
    except ValidationError:
        raise click.BadParameter("Give a number of tokens, such as 8000 or 64k.") from None


@click.command()
@offline_options(acts_on_pool=True)
@click.option("--users", type=click.IntRange(1, 10**7), required=True, help="How many requests run at once.")
@click.option(
    "--context", callback=_tokens, metavar="TOKENS", help="Each request's length. Default: the profile's."
)
@price_option("one node")
@format_option()
def command(source: Source, users: int, context: int | None, hourly_price: float | None) -> Result:
    """Find the layout and the fewest nodes for a number of users.

    The first option keeps the profile's checkpoint and cache precision. Those that save nodes by giving up
    precision follow. It sizes by memory: speed is for `bench` to measure. Of a prefill and a decode pool it
    sizes the decoders, which hold the users' requests.

    \b
    Example:
      m3deploy size m3-bf16-h200 --users 200 --context 64k --hourly-price 28
    """
    from orchestrator import catalog, checks
    from orchestrator.checks.pairs import partners
    from orchestrator.checks.sizing import size_options
    from orchestrator.checks.subject import subject

    loaded = source.load()
    chosen = source.chosen(loaded)
    pool, *others = [each for each in chosen if each.profile.role != "prefill"] or chosen
    if others:
        raise click.UsageError("This profile has several pools. Choose one with --pool.")
    shape = subject(pool).shape
    context = context or pool.profile.serving.max_context or (shape.max_context if shape else None)
    if context is None:
        raise click.UsageError("The profile has no serving.max_context. Give --context.")
    # The output repeats each --set, so one that holds a secret would be printed.
    if secrets := [finding for finding in checks.problems(pool) if finding.code == "literal-secret"]:
        raise Refusal(*secrets)
    held = 1 if pool.profile.role == "prefill" else users
    found = size_options(pool, held, context, partners(loaded, pool))
    options = [option._replace(sets=[*source.sets, *option.sets]) for option in found]
    if not options:
        message = f"no layout that passes the rules holds a request of {context:,} tokens"
        fix = "Ask for a shorter --context, or choose a larger accelerator or a smaller checkpoint."
        raise Refusal(pool.finding("kv-cache-too-small", "hardware.accelerator", message, fix))
    part = catalog.accelerator(pool)
    where = f"nodes of {part.devices_per_node} x {part.title}"
    heading = output.outline(f"{counted(held, 'request')} of {context:,} tokens at once, on {where}")
    entries = [_entry(option, source.reference, hourly_price) for option in options]
    notes = [*filter(None, [BY_ROLE.get(pool.profile.role)]), CAVEAT]
    lines = [heading, "", *_text(options, hourly_price), *notes]
    return Result(Sized(users, context, entries, " ".join(notes)), lines)


def _entry(option: "SizeOption", profile: str, hourly_price: float | None) -> SizeEntry:
    return SizeEntry(
        nodes=option.nodes,
        nodes_with_spare=option.nodes_with_spare,
        devices=option.devices,
        replicas=option.replicas,
        requests=option.requests,
        parallel=option.parallel.model_dump(),
        gives_up=option.gives_up or None,
        hourly_cost=None if hourly_price is None else round(option.nodes * hourly_price, 2),
        profile=profile,
        set=option.sets,
    )


def _text(options: "list[SizeOption]", hourly_price: float | None) -> Text:
    costs = [] if hourly_price is None else ["AN HOUR", "A MONTH"]
    rows = []
    for number, option in enumerate(options, 1):
        replicas = f"{option.replicas:,} x {' '.join(option.parallel.words) or '1 device'}"
        hourly = option.nodes * (hourly_price or 0)
        cost = [f"{hourly:,.2f}", f"{hourly * HOURS_A_MONTH:,.0f}"] if costs else []
        counts = [f"{count:,}" for count in (option.nodes, option.nodes_with_spare, option.requests)]
        rows.append([str(number), *counts, replicas, *cost, "LOWER" if option.gives_up else "kept"])
    yield from output.table(["#", "NODES", "WITH A SPARE", "REQUESTS", "REPLICAS", *costs, "PRECISION"], rows)
    yield ""
    for number, option in enumerate(options, 1):
        sets = " ".join(f"--set {shlex.quote(text)}" for text in option.sets)
        lower = f"With {option.gives_up}:\n   " if option.gives_up else ""
        yield printable(f"{number}. {lower}{sets}")
    yield ""
    if any(option.spans_nodes for option in options):
        yield "A replica across nodes needs a fast network, and a `group` for its nodes."
