"""Each pool's errors and latency, so that a canary can be judged beside the rest."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.node.gateway.traffic import RecentRequests, recent
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.replicas import Replica, by_host
from orchestrator.remote.cluster import Cluster


class PoolTraffic(NamedTuple):
    """The requests through the gateways that have ended in the last five minutes."""

    requests: int
    errors: int
    # Of those that succeeded, from the first byte in to the last byte out.
    median_seconds: float | None
    p95_seconds: float | None


def traffic(cluster: Cluster, fleet: Fleet, replicas: Sequence[Replica]) -> dict[str, PoolTraffic]:
    """By pool. A node that does not reply is left out."""
    engines = [replica for replica in replicas if not replica.is_gateway]
    heads = by_host(replica._replace(servers=[replica.head]) for replica in engines)
    calls = {host: recent.given([server.name for server in servers]) for host, servers in heads.items()}
    replies, _ = cluster.gather(calls)
    by_pool = defaultdict(list)
    for replica in engines:
        if replica.head.host in replies:
            by_pool[fleet.pool_of(replica)].append(replies[replica.head.host][replica.head.name])
    return {pool: _summed(parts) for pool, parts in by_pool.items()}


def _summed(parts: Sequence[RecentRequests]) -> PoolTraffic:
    seconds = sorted(each for part in parts for each in part["seconds"])
    return PoolTraffic(
        requests=sum(part["count"] for part in parts),
        errors=sum(part["errors"] for part in parts),
        median_seconds=seconds[len(seconds) // 2] if seconds else None,
        p95_seconds=seconds[len(seconds) * 95 // 100] if seconds else None,
    )
