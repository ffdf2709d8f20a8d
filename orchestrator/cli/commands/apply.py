from pathlib import Path

import click

from orchestrator.cli.options import Source, format_option, pool_options, yes_option
from orchestrator.findings import Finding, Refusal


@click.command()
@pool_options
@yes_option
@click.option("--dry-run", is_flag=True, help="Print the plan, and change nothing.")
@click.option(
    "--plan",
    "plan_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Apply this saved plan without asking, or refuse if the nodes or the profile have moved.",
)
@click.option("--forget", multiple=True, metavar="HOST", help="Stop waiting for a removed node to return.")
@click.option("--keep-secrets", is_flag=True, help="Leave the secrets that are not set here as they are.")
@format_option()
def command(
    source: Source,
    yes: bool,
    dry_run: bool,
    plan_file: Path | None,
    forget: tuple[str, ...],
    keep_secrets: bool,
    output_format: str,
) -> None:
    """Check the nodes, stage the weights, and roll the profile out.

    Each new server has to answer a question correctly. If one does not, the previous version is put back.
    At a terminal it shows the plan and asks. Without one it needs --yes, unless it only creates.
    It exits with 0 only if every replica that is not excluded answers at the end.

    \b
    Example:
      m3deploy apply m3-bf16-h200 --node gpu-01
    """
    from orchestrator.cli import plans
    from orchestrator.cli.progress import Progress
    from orchestrator.monitor.members import host_names
    from orchestrator.plan.live import Plan
    from orchestrator.remote import secrets
    from orchestrator.resolve.checkpoints import require_pins
    from orchestrator.resolve.deployment import Deployment
    from orchestrator.rollout import planning, saved
    from orchestrator.rollout.apply import apply
    from orchestrator.rollout.keys import Secrets
    from orchestrator.rollout.one_pool import focused

    site = source._replace(excluded=(*source.excluded, *forget)).connected()
    forgotten = host_names(forget, "--forget")
    if listed := sorted(forgotten & site.deployment.hosts.keys()):
        raise Refusal(
            Finding("invalid-value", f"--forget {listed[0]}: the profile lists it", "Remove it there.")
        )
    reviewed = saved.load(plan_file) if plan_file else None

    def check_target(target: Deployment) -> None:
        """Without --pool the target is known, and checked, before any node is asked."""
        specs = target.spec["secrets"]
        if reviewed:
            reviewed.require_release(target.name, target.spec["release"])
            reviewed.require_secrets(secrets.values(site.loaded, specs))
        if not dry_run:
            require_pins(site.loaded)
            own = {host for hosts in site.pool_hosts.values() for host in hosts}
            needed = [secret for secret in specs.values() if own.intersection(secret["hosts"])]
            secrets.require_set(site.loaded, needed, keep_secrets)

    def check_plan(plan: Plan) -> None:
        site.check_plan(plan)
        if reviewed:
            reviewed.require_nodes(plan)

    def approve(plan: Plan) -> None:
        check_plan(plan)
        plans.show(plan, "text", err=output_format == "json")
        if plan.changes.changed:
            plans.confirm_plan(plan, "Apply this", yes or reviewed is not None, harmless=plan.only_creates)

    if not site.pool:
        check_target(site.deployment)
    with site.reading(for_playbooks=not dry_run) as whole:
        cluster = focused(whole)
        if site.pool:
            check_target(cluster.deployment)
        if dry_run:
            plan = planning.plan(cluster, Secrets(cluster))
            check_plan(plan)
            plans.show(plan, output_format)
            return
        with Progress() as progress:
            plan = apply(cluster, approve, progress, forget=forgotten)
        plans.conclude(cluster, plan, output_format, source.as_typed())
