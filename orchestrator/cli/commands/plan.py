from pathlib import Path

import click

from orchestrator.cli.options import Source, format_option, pool_options
from orchestrator.cli.result import Result


@click.command()
@pool_options
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Save it for `apply --plan`.")
@click.option("--exit-code", is_flag=True, help="Exit with 3 if anything would change.")
@format_option("markdown")
def command(source: Source, out: Path | None, exit_code: bool) -> Result:
    """Show what `apply` would change, against what really runs.

    It changes nothing on a node. Drift, such as a container that was stopped or recreated by hand, is
    shown apart from the profile's own changes.

    \b
    Example:
      m3deploy plan prod.yaml --out prod.plan
    """
    from orchestrator.cli import plans
    from orchestrator.cli.progress import Progress
    from orchestrator.rollout.deploy import plan_profile

    return plans.planned(plan_profile(source.connected(), out, Progress()).changes, exit_code)
