"""`unlock`: end the session that holds a deployment's lock."""

from collections.abc import Callable

from orchestrator.node.state import lock
from orchestrator.remote.cluster import Cluster


def unlock(cluster: Cluster, confirm: Callable[[str], object]) -> list[str]:
    """Take the lock from its holders, unless `confirm` raises. Returns who they were."""
    holders = {host: holder for host, holder in cluster.call(lock.holder.given()).items() if holder}
    who = sorted(set(map(lock.described, holders.values())))
    if holders:
        confirm(f"Take the lock from {', '.join(who)}?")
        cluster.call({host: lock.release_by_force.given(holder["token"]) for host, holder in holders.items()})
    return who
