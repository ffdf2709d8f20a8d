import re
import sys
from pathlib import Path

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, offline_options
from orchestrator.cli.result import Result
from orchestrator.spec.text import printable, size_text


def _python_versions(ctx: click.Context, _: click.Parameter, versions: tuple[str, ...]) -> tuple[str, ...]:
    for version in versions:
        if not re.fullmatch(r"3\.(1[1-9]|[2-9][0-9])", version):
            raise click.BadParameter(f"{version!r} is not 3.11 or a later 3.MINOR")
    return versions or (f"3.{sys.version_info.minor}",)


@click.command()
@offline_options()
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder to write. Its other files are left alone.",
)
@click.option(
    "--arch",
    "architectures",
    multiple=True,
    type=click.Choice(["amd64", "arm64"]),
    help="Pack images for this processor only. Repeatable. Default: both, where an image has both.",
)
@click.option(
    "--python",
    "pythons",
    multiple=True,
    metavar="3.MINOR",
    callback=_python_versions,
    help="The Python that will run m3deploy inside. Repeatable. Default: this one.",
)
@click.option("--no-wheels", is_flag=True, help="Leave out m3deploy itself, and ask no package index.")
@format_option()
def command(
    source: Source, out: Path, architectures: tuple[str, ...], pythons: tuple[str, ...], no_wheels: bool
) -> Result:
    """Write the locked weights and images, and m3deploy, to a folder.

    For a cluster with no internet, where `stage --from DIR` reads it. Needs no Docker and no node. Run it
    again to resume, or to check and repair the folder.

    \b
    Example:
      m3deploy pack prod.yaml --out /mnt/usb/pack
    """
    from orchestrator.cli.progress import Progress
    from orchestrator.packing.pack import pack

    loaded, _ = source.checked()
    with Progress() as progress:
        packed = pack(loaded, out, architectures, () if no_wheels else pythons, progress)
    rows = [(entry.kind, size_text(entry.bytes), entry.name) for entry in packed.contents]
    notes = [f"Not packed, since the profile expects it on the nodes: {path}" for path in packed.left_out]
    notes.append(f"{out} is whole; {size_text(packed.written_bytes)} were written now.")
    return Result(packed, [*output.table(("KIND", "SIZE", "NAME"), rows), *map(printable, notes)])
