from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, complete_profile, format_option
from orchestrator.cli.result import Result, Text
from orchestrator.findings import has_errors
from orchestrator.plan.names import ranges, spans
from orchestrator.spec.record import drain_text
from orchestrator.spec.text import printable

if TYPE_CHECKING:
    from orchestrator.monitor.on_call import Listing


@click.command()
@click.argument("profile", required=False, shell_complete=complete_profile)
@click.option("--node", "nodes", multiple=True, metavar="HOST", help="Ask this node or range. Repeatable.")
@click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Such as ssh.user=ops. Repeatable.")
@format_option()
def command(profile: str | None, nodes: tuple[str, ...], sets: tuple[str, ...]) -> Result:
    """Show every deployment on some nodes: who holds which device and port, and what is free.

    It needs no profile. With one, it asks that profile's nodes, and logs in as that says.

    \b
    Example:
      m3deploy list --node 'gpu-[01:16]'
    """
    from orchestrator.monitor.on_call import listing, logins

    if not (profile or nodes):
        raise click.UsageError("Give a profile, or --node HOST.")
    found = listing(Source(profile, sets, nodes).limited_to_named() if profile else logins(nodes, sets))
    return Result(found, _text(found), ok=not has_errors(found.findings))


def _text(found: "Listing") -> Text:
    rows = []
    for node in found.nodes:
        own = [(holding.name, holding.devices, holding.ports) for holding in node.deployments]
        own += [("(in use by others)", node.devices_busy, [])] if node.devices_busy else []
        own += [("(free)", node.devices_free or [], [])] if node.devices_free or not own else []
        rows += [
            [node.host, name, spans(devices) or "-", spans(ports) or "-"] for name, devices, ports in own
        ]
    if rows:
        yield from output.table(["NODE", "DEPLOYMENT", "DEVICES", "PORTS"], rows)
    for deployment in found.deployments:
        yield printable(f"\n{deployment.name} is on {', '.join(ranges(deployment.hosts))}.")
        yield from (output.wrapped(drain_text(host, drain)) for host, drain in deployment.drained.items())
    yield from output.described(found.findings)
