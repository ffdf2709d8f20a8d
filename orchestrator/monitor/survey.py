"""Reading what runs on the nodes."""

from collections.abc import Sequence

from orchestrator.findings import Finding, Refusal, closest
from orchestrator.node.servers import health, observe
from orchestrator.node.state import stored
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.names import listed
from orchestrator.plan.replicas import Replica
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.deployment import DeploymentSpec

# Beyond the time that an engine has to answer.
EXAMINE_SECONDS = 60


def look(cluster: Cluster, salt: str = "") -> Fleet:
    """What runs on the nodes. No server is asked anything."""
    return Fleet(cluster.call(observe.look.given(salt)))


def glance(cluster: Cluster) -> Fleet:
    """As `look`, for the nodes that reply."""
    return Fleet(*cluster.gather(observe.look.given()))


def examine(cluster: Cluster, salt: str = "", timeout_seconds: float = health.ANSWER_SECONDS) -> Fleet:
    """What runs on the nodes that reply, and whether it answers."""
    call = health.examine.given(salt, timeout_seconds)
    return Fleet(*cluster.gather(call, timeout_seconds=timeout_seconds + EXAMINE_SECONDS))


def examine_all(cluster: Cluster, salt: str = "") -> Fleet:
    """As `examine`, but a node that does not reply is an error."""
    fleet = examine(cluster, salt)
    if fleet.lost:
        raise Refusal(*fleet.lost)
    return fleet


def current_release(cluster: Cluster, fleet: Fleet) -> DeploymentSpec | None:
    """The release that runs. The nodes are asked for it only if it is not the profile's."""
    is_the_profiles = fleet.release == cluster.deployment.spec["release"]
    return cluster.deployment.spec if is_the_profiles else current_as_stored(cluster, fleet)


def current_as_stored(cluster: Cluster, fleet: Fleet) -> DeploymentSpec | None:
    """The release that runs, as the nodes keep it: with the estimates of the `apply` that made it."""
    if (release := fleet.release) is None:
        return None
    for host in sorted(fleet.records, key=lambda host: fleet.records[host]["release"] != release):
        if described := cluster.gather(stored.describe.given(release), [host])[0].get(host):
            return described["deployment"]
    return None


def named(fleet: Fleet, names: Sequence[str], pool: str | None = None) -> list[Replica]:
    """The running replicas with this name. A host's name stands for every replica on it, or in one pool."""
    found: dict[str, Replica] = {}
    for name in names:
        matching = {
            replica.name: replica
            for replica in fleet.in_pool(pool)
            if name == replica.name or name in replica.hosts
        }
        if not matching:
            guess = closest(name, fleet.running)
            fix = f"Did you mean {guess}?" if guess else f"The replicas are {listed(list(fleet.running))}."
            where = f" in the pool {pool}" if pool else ""
            raise Refusal(Finding("unknown-replica", f"no replica {name} runs{where}", fix))
        found |= matching
    return list(found.values())
