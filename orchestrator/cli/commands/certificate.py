import click

from orchestrator.cli.options import Source, profile_options
from orchestrator.cli.result import Result


@click.command()
@profile_options
def command(source: Source) -> Result:
    """Print the root certificates of a gateway with its own CA, for clients.

    The result is PEM, with one root for each gateway host. It comes over SSH, and holds nothing secret.

    \b
    Example:
      m3deploy certificate prod.yaml > gateway.crt
    """
    from orchestrator.monitor.certificate import root_certificates

    return Result(None, [root_certificates(source.connected(strict=False)).encode()])
