from pathlib import Path

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, offline_options
from orchestrator.render.write import MANIFEST, lost_edits, stale, write_bundle


@click.command()
@offline_options()
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder.")
@click.option(
    "--target", type=click.Choice(["ansible", "kubernetes"]), default="ansible", help="What to write."
)
@click.option("--check", is_flag=True, help="Write nothing, and exit with 3 if the folder is not current.")
@format_option()
def command(source: Source, out: Path, target: str, check: bool, output_format: str) -> None:
    """Write the launch scripts, run specs and playbooks, or Kubernetes manifests.

    The same profile and lock always give the same bytes. Files that m3deploy did not write are left alone.
    One of its own that was edited is replaced, with a warning that names it.

    \b
    Example:
      m3deploy render m3-bf16-h200 --node gpu-01 --out bundle
    """
    loaded, deployment = source.checked()
    if target == "kubernetes":
        from orchestrator.checks.kubernetes import require_safe_in_cluster
        from orchestrator.render.kubernetes import manifests

        require_safe_in_cluster(loaded)
        files = manifests(loaded, deployment)
    else:
        from orchestrator.render.bundle import render_bundle

        files = render_bundle(deployment, loaded.profile.ssh)
    edits = lost_edits(files, out)
    states = stale(files, out) if check else write_bundle(files, out)
    output.print_findings(edits, err=True)
    if output_format == "json":
        result = {"ok": True, "changed": bool(states), "files": list(files), "stale": states}
        output.print_json(result | {"findings": [finding.as_json() for finding in edits]})
    elif not states:
        click.echo(f"{out} is current.")
    elif check:
        click.echo("".join(f"{state}: {out / path}\n" for path, state in states.items()), nl=False)
    else:
        click.echo(f"Rendered {len(files)} files into {out}; {len(states.keys() - {MANIFEST})} changed.")
    if check and states:
        raise SystemExit(3)
