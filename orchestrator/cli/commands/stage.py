from pathlib import Path

import click

from orchestrator.cli.options import Source, format_option, pool_options
from orchestrator.cli.result import Result
from orchestrator.spec.text import counted, printable, size_text

ORIGINS = {"hub": "the hub", "peers": "peers", "disk": "its own disks", "pack": "the pack"}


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
def command(source: Source, verify: bool, folder: Path | None) -> Result:
    """Bring the weights and the image to the nodes, starting nothing.

    One node downloads and the others copy from it, while any server keeps serving. The work goes on if this
    command is interrupted, and the next `stage` or `apply` attaches to it.

    \b
    Example:
      m3deploy stage prod.yaml --verify
    """
    from orchestrator.cli.progress import Progress
    from orchestrator.packing.stage import stage_profile

    site = source.connected()
    with Progress() as progress:
        report = stage_profile(site, folder, verify, progress)
    done = "verified" if verify else "staged" if report.nodes else "already staged"
    summary = f"{site.deployment.name} is {done} on {counted(len(report.hosts), 'node')}."
    return Result(
        report, [*(_received(node.host, node.received, node.notes) for node in report.nodes), summary]
    )


def _received(host: str, by_origin: dict[str, int], notes: list[str]) -> str:
    received = [f"{size_text(size)} from {ORIGINS[origin]}" for origin, size in sorted(by_origin.items())]
    return printable("\n  ".join([f"{host}: {', '.join(received) or 'no weights to fetch'}", *notes]))
