import click

from orchestrator.cli.options import Source, format_option, on_call_options, yes_option
from orchestrator.cli.result import Result


@click.command()
@on_call_options()
@click.option(
    "--to",
    type=click.IntRange(1),
    metavar="N",
    help="A generation from `history`. Default: the release before.",
)
@yes_option
@format_option()
def command(source: Source, to: int | None, yes: bool) -> Result:
    """Return to an earlier release, which the nodes have kept.

    The profile only says where the nodes are. The secrets stay as they are today, and nothing is
    downloaded unless it has been pruned.

    \b
    Example:
      m3deploy rollback prod.yaml --to 3
    """
    from orchestrator.cli import plans
    from orchestrator.cli.progress import Progress
    from orchestrator.rollout.rollback import roll_back

    site = source.connected(strict=False)
    with Progress() as progress:
        applied = roll_back(site, to, lambda plan: plans.approve(plan, "Roll back", yes), progress)
    plan, reminder = applied.plan, None
    if plan.changes.changed and plan.target.spec["release"] != site.deployment.spec["release"]:
        reminder = "The profile still describes the newer version: revert it before the next apply."
    return Result(applied, plans.how_to_try(applied, source.as_typed()), reminder=reminder)
