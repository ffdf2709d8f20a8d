import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, pool_options
from orchestrator.cli.result import Aside, Result


@click.command()
@pool_options
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    help="The port on this machine. Default: the node's, or a free one if that is taken.",
)
@click.option("--replica", help="Go straight to this replica's engine, past any gateway.")
def command(source: Source, port: int | None, replica: str | None) -> Result:
    """Bring the endpoint to this machine's loopback, over SSH.

    Prints the base URL once it answers, and stays open until Ctrl-C. It leads to a gateway if there is one,
    and else, or with --pool, to the first running replica. A pool with a role is reached by its gateway.

    \b
    Example:
      m3deploy tunnel prod.yaml --port 8000
    """
    from orchestrator.monitor.tunnel import hold_open

    site = source.connected(strict=False)
    hold_open(site, replica, port, lambda url, remark: output.show([url, Aside(remark)]))
    return Result(None)
