"""A profile as a target sees it whose scheduler picks the nodes."""

from dataclasses import replace

from orchestrator.findings import Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resolve.ledger import Ledger
from orchestrator.resolve.placement import place


def without_nodes(loaded: LoadedProfile) -> LoadedProfile:
    """Drop each pool's nodes, and keep what they say: how far a replica spans, and `replicas: auto`."""
    first, *others = (_without_nodes(pool) if pool.profile.nodes else pool for pool in loaded.pools)
    return replace(first, other_pools=tuple(others))


def _without_nodes(pool: LoadedProfile) -> LoadedProfile:
    profile = pool.profile
    filled = replace(pool, profile=profile.model_copy(update={"replicas": "auto"}))
    replicas = place(filled, Ledger(), "node")
    if len({len(replica.ranks) for replica in replicas}) > 1:
        message = "the replicas span different numbers of nodes, and a scheduler's are all alike"
        raise Refusal(pool.finding("layout", "nodes", message, "Give every group the same number of nodes."))
    hardware, (head, *workers) = profile.hardware, replicas[0].ranks
    if workers:
        hardware = hardware.model_copy(update={"devices_per_node": len(head.devices)})
    count = len(replicas) if profile.replicas == "auto" else profile.replicas
    changes = {"nodes": [], "replicas": count, "hardware": hardware}
    return replace(pool, profile=profile.model_copy(update=changes))
