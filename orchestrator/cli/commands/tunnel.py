import signal
import sys
from contextlib import suppress

import click

from orchestrator.cli.options import Source, pool_options


@click.command()
@pool_options
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    help="The port on this machine. Default: the node's, or a free one if that is taken.",
)
@click.option("--replica", help="Go straight to this replica's engine, past any gateway.")
def command(source: Source, port: int | None, replica: str | None) -> None:
    """Bring the endpoint to this machine's loopback, over SSH.

    Prints the base URL once it answers, and stays open until Ctrl-C. It leads to a gateway if there is one,
    and else, or with --pool, to the first running replica.

    \b
    Example:
      m3deploy tunnel prod.yaml --port 8000
    """
    from orchestrator.monitor import tunnel
    from orchestrator.monitor.listeners import serving
    from orchestrator.remote.ssh import SshRoute

    site = source.connected(strict=False)
    with site.reading(partial=True) as cluster:
        running = serving(cluster)
        found = (
            running.gateways[0]
            if running.gateways and not (replica or source.pool)
            else running.engine(replica)
        )
        address = cluster.addresses[found.host]
    if address["local"]:
        click.echo(tunnel.base_url(found, found.listener["address"], found.listener["port"]))
        click.echo("It runs on this machine, so it needs no tunnel.", err=True)
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt), tunnel.opened(SshRoute(site.loaded), address, found, port) as line:
        click.echo(tunnel.base_url(found, "127.0.0.1", line.port))
        click.echo(f"This leads to {found.listener['replica']}. Ctrl-C closes it.", err=True)
        line.wait()
