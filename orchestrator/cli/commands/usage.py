from collections import Counter
from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, period_seconds, profile_options
from orchestrator.cli.result import Result, Text

if TYPE_CHECKING:
    from orchestrator.monitor.usage import Usage


@click.command()
@profile_options
@click.option(
    "--since",
    metavar="PERIOD",
    callback=period_seconds,
    help="Only the last 12h, 7d or 4w, from the start of that hour. Default: the 400 days that are kept.",
)
@format_option()
def command(source: Source, since: int | None) -> Result:
    """Show the requests and tokens of each named key, by model.

    The gateways' counts are added up. If one cannot be read, the others' are shown and the exit code is 1.

    \b
    Example:
      m3deploy usage prod.yaml --since 7d
    """
    from orchestrator.monitor.usage import read_usage

    usage = read_usage(source.connected(strict=False), since)
    return Result(usage, _text(usage), ok=not usage.findings)


def _text(usage: "Usage") -> Text:
    from orchestrator.spec.meter import COUNTS

    rows = [
        [key.name, model, *(f"{counts[name]:,}" for name in COUNTS)]
        for key in usage.keys
        for model, counts in sorted(key.by_model.items()) or [("-", Counter())]
    ]
    header = [name.replace("_", " ").upper() for name in ("key", "model", *COUNTS)]
    yield from (
        output.table(header, rows)
        if rows
        else ["No requests by the keys of gateway.keys. Others are not counted."]
    )
    yield from output.described(usage.findings)
