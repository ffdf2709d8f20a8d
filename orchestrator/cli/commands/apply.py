from pathlib import Path

import click

from orchestrator.cli.options import Source, format_option, pool_options, yes_option
from orchestrator.cli.result import Result


@click.command()
@pool_options
@yes_option
@click.option("--dry-run", is_flag=True, help="Print the plan, and change nothing.")
@click.option(
    "--plan",
    "plan_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Apply this saved plan without asking. Refused if the nodes or the profile have changed.",
)
@click.option("--forget", multiple=True, metavar="HOST", help="Drop a removed node that will not return.")
@click.option("--resume", multiple=True, metavar="HOST", help="End this node's drain in the same change.")
@click.option("--keep-secrets", is_flag=True, help="Keep the nodes' value of each unset secret.")
@format_option()
def command(
    source: Source,
    yes: bool,
    dry_run: bool,
    plan_file: Path | None,
    forget: tuple[str, ...],
    resume: tuple[str, ...],
    keep_secrets: bool,
) -> Result:
    """Check the nodes, stage the weights, and roll the profile out.

    Each new server has to answer a question correctly. If one does not, the previous version is put back.
    At a terminal it shows the plan and asks. Without one it needs --yes, unless it only creates.
    It exits with 0 only if every replica that is not excluded or drained answers at the end.

    \b
    Example:
      m3deploy apply m3-bf16-h200 --node gpu-01
    """
    from orchestrator.cli import plans
    from orchestrator.cli.progress import Progress
    from orchestrator.monitor.members import host_names
    from orchestrator.plan.live import Plan
    from orchestrator.rollout.deploy import ApplyOptions, apply_profile

    def approve(plan: Plan) -> None:
        plans.approve(plan, "Apply this", yes or plan_file is not None, harmless=plan.only_creates)

    options = ApplyOptions(dry_run, plan_file, forget, keep_secrets)
    site = source.connected()._replace(resuming=host_names(resume, "--resume"))
    with Progress() as progress:
        outcome = apply_profile(site, options, approve, progress)
    if isinstance(outcome, Plan):
        return plans.planned(outcome.changes)
    return Result(outcome, plans.how_to_try(outcome, source.as_typed()))
