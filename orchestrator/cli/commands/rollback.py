import click

from orchestrator.cli.options import Source, format_option, pool_options, yes_option
from orchestrator.findings import Refusal


@click.command()
@pool_options
@click.option(
    "--to", type=click.IntRange(1), metavar="N", help="A generation from `history`. Default: the last one."
)
@yes_option
@format_option()
def command(source: Source, to: int | None, yes: bool, output_format: str) -> None:
    """Return to an earlier release, which the nodes have kept.

    The profile only says where the nodes are. The secrets stay as they are today, and nothing is
    downloaded unless it has been pruned.

    \b
    Example:
      m3deploy rollback prod.yaml --to 3
    """
    from orchestrator.cli import plans
    from orchestrator.cli.progress import Progress
    from orchestrator.monitor.history import not_deployed, rollback_target, stored_release
    from orchestrator.monitor.survey import look
    from orchestrator.plan.live import Plan
    from orchestrator.rollout.apply import apply
    from orchestrator.rollout.one_pool import earlier_version, focused

    def approve(plan: Plan) -> None:
        plans.show(plan, "text", err=output_format == "json")
        if plan.changes.changed:
            plans.confirm_plan(plan, "Roll back", yes)

    with source.connected(strict=False).reading(for_playbooks=True) as cluster:
        fleet = look(cluster)
        if not fleet.history:
            raise not_deployed(cluster)
        entry = (
            earlier_version(cluster, fleet, source.pool)
            if source.pool and not to
            else rollback_target(fleet, to)
        )
        click.echo(f"Back to generation {entry['generation']}, by {entry['by']} at {entry['at']}.", err=True)
        wanted = cluster.deployment.spec["release"]
        cluster = focused(cluster, stored_release(cluster, entry["release"]))
        profile_differs = wanted != cluster.deployment.spec["release"]
        members = cluster.deployment.spec["members"]
        cluster.connect({host: address for host, address in members.items() if host not in cluster.addresses})
        if cluster.unreachable:
            raise Refusal(*cluster.unreachable.values())
        with Progress() as progress:
            plan = apply(cluster, approve, progress, "rollback")
        plans.conclude(cluster, plan, output_format, source.as_typed())
    if plan.changes.changed and profile_differs:
        click.echo(
            "The profile still describes the newer version: revert it before the next apply.", err=True
        )
