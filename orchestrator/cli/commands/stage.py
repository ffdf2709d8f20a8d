from pathlib import Path

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options
from orchestrator.findings import Refusal
from orchestrator.spec.text import counted, printable


@click.command()
@pool_options
@click.option("--verify", is_flag=True, help="Hash every byte again, and repair what is damaged.")
@click.option(
    "--from",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Take everything from this machine's folder that `pack` wrote, and ask no hub or registry.",
)
@format_option()
def command(source: Source, verify: bool, folder: Path | None, output_format: str) -> None:
    """Bring the weights and the image to the nodes, starting nothing.

    One node downloads and the others copy from it, while any server keeps serving. The work goes on if this
    command is interrupted, and the next `stage` or `apply` attaches to it.

    \b
    Example:
      m3deploy stage prod.yaml --verify
    """
    from orchestrator.monitor.preflight import preflight
    from orchestrator.packing.reading import Pack
    from orchestrator.packing.unpack import stage_from
    from orchestrator.resolve.checkpoints import require_pins
    from orchestrator.rollout.apply import receive
    from orchestrator.rollout.stage import stage
    from orchestrator.spec.text import size_text

    site = source.connected()
    site.require_startable()
    require_pins(site.loaded)
    pack = Pack(folder, site.loaded) if folder else None
    with site.changing("stage", install=False) as change:
        hosts = change.hosts
        by_pool = {pool: [host for host in own if host in hosts] for pool, own in site.pool_hosts.items()}
        report = preflight(change.cluster, change.deployment, by_pool, for_staging=True, offline=bool(pack))
        if not report.ok:
            raise Refusal(*(finding for finding in report.findings if finding.severity == "error"))
        receive(change)
        staged = stage_from(change, pack, verify) if pack else stage(change, verify)
    if output_format == "json":
        output.print_json({"ok": True, "nodes": [node._asdict() for node in staged]})
        return
    origins = {"hub": "the hub", "peers": "peers", "disk": "its own disks", "pack": "the pack"}
    for node in staged:
        received = [
            f"{size_text(size)} from {origins[origin]}" for origin, size in sorted(node.received.items())
        ]
        summary = ", ".join(received) or "no weights to fetch"
        click.echo(printable("\n  ".join([f"{node.host}: {summary}", *node.notes])))
    done = "verified" if verify else "staged" if staged else "already staged"
    click.echo(f"{site.deployment.name} is {done} on {counted(len(hosts), 'node')}.")
