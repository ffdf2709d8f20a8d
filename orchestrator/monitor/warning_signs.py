"""What `status` warns of while the replicas may still be healthy."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from orchestrator.findings import Finding
from orchestrator.node.ops import readings
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.names import listed
from orchestrator.plan.replicas import Replica
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.deployment import PoolSpec
from orchestrator.spec.text import binary_size_text

# A disk is nearly full with less than both. A tenth of a large store is plenty.
LEAST_FREE_SHARE, LEAST_FREE_BYTES = 0.1, 50 * 2**30
LATELY_SECONDS = 3600


def full_disks(cluster: Cluster, hosts: Collection[str]) -> Iterator[Finding]:
    by_host, _ = cluster.gather(readings.disks.given(), sorted(hosts), timeout_seconds=10)
    for host, disks in by_host.items():
        for disk in disks:
            if disk["free_bytes"] < min(LEAST_FREE_BYTES, LEAST_FREE_SHARE * disk["total_bytes"]):
                free, total = binary_size_text(disk["free_bytes"]), binary_size_text(disk["total_bytes"])
                message = f"the disk of {disk['folder']} has {free} free, of {total}"
                fix = "Make room. `m3deploy prune` removes the weights and images that nothing uses."
                yield Finding("disk-nearly-full", message, fix, "warning", node=host)


def deaths(fleet: Fleet, replicas: Iterable[Replica]) -> Iterator[Finding]:
    """A warning if the engines of several replicas have died, and been started again, within the hour."""
    died = sorted(replica.name for replica in replicas if _died_lately(fleet, replica))
    if len(died) > 1:
        message = f"replicas die one after another: {listed(died)} died within the last hour"
        fix = (
            "A client may be sending again a request that kills them. "
            "`m3deploy logs --since 1h` shows the cause, and the gateway's last requests before each death."
        )
        yield Finding("replicas-dying", message, fix, "warning")


def _died_lately(fleet: Fleet, replica: Replica) -> bool:
    instances = [seen["instance"] for seen in fleet.seen(replica) if seen["spec"]["role"] == "engine"]
    return any(
        instance["restarts"] and (instance["uptime_seconds"] or 0) < LATELY_SECONDS
        for instance in filter(None, instances)
    )


def wrong_estimate(pool: PoolSpec, caches: Mapping[str, float | None]) -> Iterator[Finding]:
    """A warning if replicas' caches differ from what `fit` expected by more than its stated error."""
    unit = "GiB" if "estimated_kv_gib" in pool else "tokens"
    expected = pool.get("estimated_kv_gib", pool["estimated_kv_tokens"])
    error = pool.get("estimated_kv_error")
    if not expected or not error:
        return
    wrong = {name: real for name, real in caches.items() if real and abs(real - expected) > error * expected}
    if wrong:
        sizes = " or ".join(f"{real:,}" for real in sorted(set(wrong.values())))
        message = (
            f"the cache pool of {listed(sorted(wrong))} is {sizes} {unit}, "
            f"and `fit` expected {expected:,}, give or take {error:.0%}"
        )
        fix = "Plan by the engine's figure. If it is the smaller, look for other users of the devices."
        yield Finding("estimate-wrong", message, fix, "warning")
