"""A profile together with its nodes, for the commands that visit them."""

from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.members import connect, host_names
from orchestrator.profile.loaded import LoadedProfile, naming_pools
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.deployment import Deployment

if TYPE_CHECKING:
    from orchestrator.plan.live import Plan


class Site(NamedTuple):
    loaded: LoadedProfile
    deployment: Deployment
    excluded: tuple[str, ...]
    # If given, no other host is visited.
    only: Collection[str] | None = None
    pool: str | None = None
    # By pool, the errors that keep its engines from starting.
    against_starting: Mapping[str, list[Finding]] = {}
    # The hosts that this command visits even if they are drained.
    resuming: Set[str] = frozenset()

    def require_startable(self, pools: Collection[str] | None = None) -> None:
        """Refuse if the rules keep these pools' engines from starting; by default --pool's, or any."""
        pools = self.pool_hosts if pools is None else pools
        errors = {pool: own if pool in pools else [] for pool, own in self.against_starting.items()}
        if any(errors.values()):
            raise Refusal(*naming_pools(errors))

    def check_plan(self, plan: "Plan") -> list[Finding]:
        """Refuse a plan that starts an engine which the rules forbid. For any other, return warnings."""
        self.require_startable(plan.pools_that_start)
        fix = "This plan starts no such engine. Mend it before one does: "
        return [
            finding._replace(severity="warning", fix=fix + finding.fix)
            for finding in naming_pools(self.against_starting)
        ]

    def pool_hosts_among(self, hosts: Collection[str]) -> dict[str, list[str]]:
        return {pool: [host for host in own if host in hosts] for pool, own in self.pool_hosts.items()}

    @property
    def pool_hosts(self) -> dict[str, list[str]]:
        """The hosts of the pool that --pool names, or of each."""
        return {
            pool: hosts for pool, hosts in self.deployment.pool_hosts.items() if self.pool in (None, pool)
        }

    @contextmanager
    def reading(
        self, partial: bool = False, for_playbooks: bool = False, with_drained: bool = False
    ) -> Iterator[Cluster]:
        """Connect to the nodes. Unless `partial`, one that is needed and not reached is an error."""
        excluded = host_names(self.excluded, "--exclude")
        with Cluster(self.loaded, self.deployment, for_playbooks, excluded, self.pool) as cluster:
            connect(cluster, self.only, with_drained, self.resuming)
            if cluster.unreachable and not partial:
                unreachable = (cluster.unreachable[host] for host in sorted(cluster.unreachable))
                raise Refusal(*naming_pools(self.against_starting), *unreachable)
            yield cluster
