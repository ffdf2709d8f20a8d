from pathlib import Path
from typing import NamedTuple

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, offline_options, target_option
from orchestrator.cli.result import Result
from orchestrator.findings import Finding
from orchestrator.render.targets import rendered
from orchestrator.render.write import MANIFEST, lost_edits, stale, write_bundle


class Rendered(NamedTuple):
    changed: bool
    files: list[str]
    # What was wrong with each file that was not current.
    stale: dict[str, str]
    findings: list[Finding]


@click.command()
@offline_options()
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder.")
@target_option("What to write.")
@click.option("--check", is_flag=True, help="Write nothing, and exit with 3 if the folder is not current.")
@format_option()
def command(source: Source, out: Path, target: str, check: bool) -> Result:
    """Write the launch scripts, run specs and playbooks, Kubernetes manifests, or Slurm jobs.

    The same profile and lock always give the same bytes. Files that m3deploy did not write are left alone.
    One of its own that was edited is replaced, with a warning that names it.

    \b
    Example:
      m3deploy render m3-bf16-h200 --node gpu-01 --out bundle
    """
    loaded, deployment = source.checked_for(target)
    files = rendered(target, loaded, deployment)
    edits = lost_edits(files, out)
    states = stale(files, out) if check else write_bundle(files, out)
    output.warn(edits)
    if not states:
        text = [f"{out} is current."]
    elif check:
        text = [f"{state}: {out / path}" for path, state in states.items()]
    else:
        text = [f"Rendered {len(files)} files into {out}; {len(states.keys() - {MANIFEST})} changed."]
    return Result(Rendered(bool(states), list(files), states, edits), text, differs=check and bool(states))
