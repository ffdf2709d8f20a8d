"""--pool: a change to one pool, in which the others stay as they run."""

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.history import find_release, not_deployed, stored_release
from orchestrator.monitor.survey import look
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.history import last_applied
from orchestrator.plan.replicas import desired_replicas
from orchestrator.plan.survey import Survey
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.combine import needs_whole, with_pool, without_pool
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.deployment import GATEWAY_POOL, engine_pools, pool_names
from orchestrator.spec.record import HistoryEntry


def focused(cluster: Cluster, source: Deployment | None = None) -> Cluster:
    """The cluster, bound for `source` or else the profile. With --pool, only that pool is taken from it."""
    source = source or cluster.deployment
    if cluster.pool is None:
        return cluster.for_release(source)
    running = _running(cluster, look(cluster))
    target = with_pool(running, source, cluster.pool)
    return cluster.for_release(target, built_on=running.spec["release"] if running else None)


def removed(cluster: Cluster, pool: str) -> Cluster:
    """The cluster, bound for what runs less one pool."""
    running = _running(cluster, look(cluster))
    if running is None:
        raise not_deployed(cluster)
    if list(engine_pools(running.spec)) == [pool]:
        raise needs_whole(f"{pool} is the only one that runs")
    return cluster.for_release(without_pool(running, pool), built_on=running.spec["release"])


def earlier_version(cluster: Cluster, fleet: Fleet, pool: str) -> HistoryEntry:
    """The last change after which a pool was otherwise than now. Asked twice, it goes further back."""

    def part(release: str | None) -> object:
        found = find_release(cluster, release) if release else None
        if found is None or pool not in found.spec["pools"]:
            return None
        names = {replica["name"] for replica in found.replicas_of(pool)}
        return found.spec["pools"][pool], [
            server for server in found.servers() if server[1]["replica"] in names
        ]

    applied = [entry for entry in fleet.history if entry["outcome"] == "applied"]
    if applied and any(replica.name in fleet.mixed for replica in fleet.in_pool(pool)):
        return applied[-1]
    abandoned = [None, part(fleet.release)]
    for entry in reversed(applied):
        if part(entry["release"]) not in abandoned:
            return entry
        if entry["action"] == "rollback":
            abandoned.append(part(entry["replaces"]))
    message = f"the nodes keep no earlier version of the pool {pool}"
    raise Refusal(Finding("no-such-release", message, "See `m3deploy history`."))


def spared(cluster: Cluster, survey: Survey) -> set[str]:
    """The other pools' replicas. Refuses if the change could not leave them as they are."""
    if cluster.pool is None:
        return set()
    fleet, own = survey.fleet, (cluster.pool, GATEWAY_POOL)
    if last_applied(fleet.history) != cluster.built_on:
        message = "another release was applied meanwhile"
        raise Refusal(Finding("stale-plan", message, "Run the command again."))
    if hosts := [host for host, node in fleet.observed.items() if node["strays"]]:
        raise needs_whole(f"{hosts[0]} has lost the record of which pool runs there")
    pools, desired = pool_names(cluster.deployment.spec), desired_replicas(cluster.deployment)
    for name, replica in fleet.running.items():
        if pools.get(name, fleet.pool_of(replica)) in own:
            continue
        is_whole_in_view = name in desired and fleet.observed.keys() >= set(desired[name].hosts)
        if name not in desired or (is_whole_in_view and not replica.same_as(desired[name])):
            raise needs_whole(f"a change to {name}, of the pool {fleet.pool_of(replica)}, is unfinished")
        if secrets := sorted(file for server in replica.servers for file in survey.new_secrets(server)):
            raise needs_whole(
                f"{name}, of the pool {pools[name]}, reads the secret {secrets[0]}, which is new"
            )
    return {name for name, pool in pools.items() if pool not in own}


def _running(cluster: Cluster, fleet: Fleet) -> Deployment | None:
    release = last_applied(fleet.history)
    return stored_release(cluster, release) if release else None
