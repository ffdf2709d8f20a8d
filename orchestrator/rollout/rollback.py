"""`rollback`: apply a release that the nodes have kept."""

from collections.abc import Callable

from orchestrator.findings import Refusal
from orchestrator.monitor.history import not_deployed, rollback_target, stored_release
from orchestrator.monitor.site import Site
from orchestrator.monitor.survey import look
from orchestrator.plan.live import Plan
from orchestrator.rollout.apply import apply
from orchestrator.rollout.change import Reporter
from orchestrator.rollout.deploy import Applied
from orchestrator.rollout.one_pool import earlier_version, focused


def roll_back(site: Site, to: int | None, approve: Callable[[Plan], None], reporter: Reporter) -> Applied:
    """Return to the generation `to`, or else to the version before this one."""
    with site.reading(for_playbooks=True) as whole:
        fleet = look(whole)
        if not fleet.history:
            raise not_deployed(whole)
        entry = (
            earlier_version(whole, fleet, site.pool) if site.pool and not to else rollback_target(fleet, to)
        )
        reporter.say(f"Back to generation {entry['generation']}, by {entry['by']} at {entry['at']}.")
        cluster = focused(whole, stored_release(whole, entry["release"]))
        members = cluster.deployment.spec["members"]
        cluster.connect({host: address for host, address in members.items() if host not in cluster.addresses})
        if cluster.unreachable:
            raise Refusal(*cluster.unreachable.values())
        return Applied.of(cluster, apply(cluster, approve, reporter, "rollback"))
