import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options, replica_option
from orchestrator.spec.text import printable


@click.command()
@pool_options
@replica_option
@click.option("--follow", "-f", is_flag=True, help="Go on printing new lines until Ctrl-C.")
@click.option(
    "--lines", "--tail", "-n", type=click.IntRange(0), default=200, help="How many of each log's last lines."
)
@click.option("--failed", is_flag=True, help="Print what the last start that failed had logged.")
@format_option()
def command(
    source: Source, replicas: tuple[str, ...], follow: bool, lines: int, failed: bool, output_format: str
) -> None:
    """Print the servers' logs, with secrets masked.

    Lines of several servers start with their node and name. With --format json, each line is one object.

    \b
    Example:
      m3deploy logs prod.yaml --replica gpu-01:0 -f
    """
    import json

    from orchestrator.monitor import logs

    with source.connected(strict=False).reading(partial=True) as cluster:
        output.print_findings(cluster.unreachable.values(), err=True)
        chosen = logs.choose(cluster, replicas, failed)
        output.print_findings(chosen.faults, err=True)
        stream = logs.follow if follow and not chosen.failed else logs.read
        try:
            for host, server, line in stream(cluster, chosen, lines):
                if output_format == "json":
                    click.echo(json.dumps({"node": host, "server": server, "line": line}))
                else:
                    click.echo((f"{host} {server} | " if len(chosen.servers) > 1 else "") + printable(line))
        except KeyboardInterrupt:
            return
    if cluster.unreachable or chosen.faults:
        raise SystemExit(1)
