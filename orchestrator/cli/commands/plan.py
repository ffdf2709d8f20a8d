from pathlib import Path

import click

from orchestrator.cli.options import Source, format_option, pool_options


@click.command()
@pool_options
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Save it for `apply --plan`.")
@click.option("--exit-code", is_flag=True, help="Exit with 3 if anything would change.")
@format_option("markdown")
def command(source: Source, out: Path | None, exit_code: bool, output_format: str) -> None:
    """Show what `apply` would change, against what really runs.

    It changes nothing on a node. Drift, such as a container that was stopped or recreated by hand, is
    shown apart from the profile's own changes.

    \b
    Example:
      m3deploy plan prod.yaml --out prod.plan
    """
    from orchestrator.cli import plans
    from orchestrator.rollout import planning, saved
    from orchestrator.rollout.keys import Secrets
    from orchestrator.rollout.one_pool import focused

    site = source.connected()
    with site.reading() as whole:
        cluster = focused(whole)
        keys = Secrets(cluster)
        plan = planning.plan(cluster, keys)
    site.check_plan(plan)
    if out:
        saved.save(plan, keys.local, out)
    plans.show(plan, output_format)
    if exit_code and plan.changes.changed:
        raise SystemExit(3)
