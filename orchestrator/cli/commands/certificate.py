import click

from orchestrator.cli.options import Source, profile_options
from orchestrator.findings import Refusal


@click.command()
@profile_options
def command(source: Source) -> None:
    """Print the roots that clients of a gateway with its own CA must trust.

    The result is PEM, with one root for each gateway host. It comes over SSH, and holds nothing secret.

    \b
    Example:
      m3deploy certificate prod.yaml > gateway.crt
    """
    from orchestrator.monitor.certificate import root_certificates

    site = source.connected(strict=False)
    gateway = site.deployment.spec["gateway"]
    if gateway is None or gateway["tls"] != "own-ca":
        message = "this profile has no gateway with its own CA"
        raise Refusal(site.loaded.finding("no-own-ca", "gateway.tls", message, "Set gateway.tls: own-ca."))
    hosts = [host for host, server in site.deployment.servers() if server["role"] == "gateway"]
    with site.reading(partial=True) as cluster:
        click.echo(root_certificates(cluster, hosts), nl=False)
