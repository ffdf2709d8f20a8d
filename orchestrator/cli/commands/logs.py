from typing import NamedTuple

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, on_call_options, period_seconds, replica_option
from orchestrator.cli.result import Result
from orchestrator.spec.text import printable


class LogLine(NamedTuple):
    node: str
    server: str
    line: str


@click.command()
@on_call_options()
@replica_option
@click.option("--follow", "-f", is_flag=True, help="Go on printing new lines until Ctrl-C.")
@click.option(
    "--lines", "--tail", "-n", type=click.IntRange(0), help="How many of each log's last lines. Default: 200."
)
@click.option(
    "--since", metavar="PERIOD", callback=period_seconds, help="The lines of the last 90s, 10m, 2h or 7d."
)
@click.option("--failed", is_flag=True, help="Print what the last start that failed had logged.")
@format_option()
def command(
    source: Source,
    replicas: tuple[str, ...],
    follow: bool,
    lines: int | None,
    since: int | None,
    failed: bool,
) -> Result:
    """Print the servers' logs, with secrets masked.

    Lines of several servers start with their node and name. With --format json, each line is one object.

    \b
    Example:
      m3deploy logs prod.yaml --replica gpu-01:0 -f
    """
    from orchestrator.monitor import logs
    from orchestrator.monitor.caddy_log import readable

    if since is not None and (failed or lines is not None):
        raise click.UsageError("--since chooses the lines by itself: leave out --lines and --failed.")
    if lines is None:
        lines = 200 if since is None else logs.MOST_LINES
    with source.connected(strict=False).reading(partial=True, with_drained=True) as cluster:
        output.warn(cluster.unreachable.values())
        chosen = logs.choose(cluster, replicas, failed)
        output.warn(chosen.faults)
        stream = logs.follow if follow and not chosen.failed else logs.read
        try:
            for host, server, line in stream(cluster, chosen, lines, since):
                prefix = f"{host} {server} | " if len(chosen.servers) > 1 else ""
                output.stream(LogLine(host, server, line), prefix + printable(readable(line)))
        except KeyboardInterrupt:
            return Result(None)
    return Result(None, ok=not (cluster.unreachable or chosen.faults))
