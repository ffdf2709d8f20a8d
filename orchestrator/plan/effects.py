"""What a change means to clients: whether the endpoint stays up, and how much cache it has."""

from typing import Literal, NamedTuple

from orchestrator.plan.changes import Changes
from orchestrator.plan.names import listed
from orchestrator.plan.replicas import ServedName, Snapshot
from orchestrator.plan.settings import pool_pairs
from orchestrator.spec.deployment import engine_pools
from orchestrator.spec.text import counted


class EndpointEffect(NamedTuple):
    state: Literal["untouched", "new", "up", "partly-down", "down", "removed"]
    why: str

    @property
    def downtime(self) -> bool:
        return self.state in ("partly-down", "down", "removed")


class CachePool(NamedTuple):
    """The estimated cache. A request has to fit in one group."""

    tokens_per_group: int
    groups: int


_UNTOUCHED = EndpointEffect("untouched", "stays up")
_ONLY_REPLICA_LOADS = EndpointEffect("down", "goes down while the only replica loads again")
_CANNOT_TALK = "while all prefillers and decoders load again, since the old ones cannot talk to the new"


def endpoint(changes: Changes) -> EndpointEffect:
    if changes.after is None:
        return EndpointEffect("removed", "goes down for good")
    if changes.lacks_gateways:
        return EndpointEffect("down", "may go down: every gateway is on an excluded node")
    engines_before = len(_engines(changes.before))
    has_outage = "engine" in changes.steps.outages
    if not engines_before and not has_outage:
        return EndpointEffect("new", "comes up once the first replica has loaded")
    had_gateway = changes.count("gateway", "keep", "restart", "remove") > 0
    has_gateway = changes.count("gateway", "keep", "restart", "create") > 0
    if had_gateway != has_gateway:
        where = "to the new gateway" if has_gateway else "from the gateway to the replicas"
        return EndpointEffect("down", f"goes down: clients have to move {where}")
    if has_outage and _broken_pairs(changes):
        return EndpointEffect("down", f"goes down {_CANNOT_TALK}")
    stopped = changes.count("engine", "restart", "remove")
    if has_outage and not stopped and not any(swap.strays for swap in changes.steps.swaps):
        return EndpointEffect("down", "goes down while a guard is replaced, since no other replica serves")
    stops_only_replica = stopped == 1 and engines_before == 1
    if has_outage and not stops_only_replica:
        return EndpointEffect("down", "goes down while a replica loads, since no other serves meanwhile")
    if has_gateway:
        return _behind_gateway(changes)
    if effect := _for_some_models(changes):
        return effect
    if not stopped:
        return _UNTOUCHED
    if not stops_only_replica:
        why = f"goes down for the clients of {counted(stopped, 'replica')}: there is no gateway"
        return EndpointEffect("partly-down", why)
    if changes.count("engine", "remove"):
        return EndpointEffect("down", "goes down at its present address: the only replica moves")
    return _ONLY_REPLICA_LOADS


def _behind_gateway(changes: Changes) -> EndpointEffect:
    if "engine" in changes.steps.outages:
        return _ONLY_REPLICA_LOADS
    whole, some = _for_the_gateway(changes), _for_some_models(changes)
    if whole and some:
        return whole._replace(why=f"{some.why}, and {whole.why}")
    if effect := whole or some:
        return effect
    if changes.count("gateway", "restart", "remove"):
        return EndpointEffect("partly-down", "goes down at one gateway at a time; the others keep serving")
    drained = [sum(len(swap.interrupts) for swap in batch) for batch in changes.steps.batches]
    if not any(drained):
        return _UNTOUCHED
    at_once = max(drained)
    return EndpointEffect("up", f"stays up; replicas are drained first, {at_once} at a time")


def _for_the_gateway(changes: Changes) -> EndpointEffect | None:
    if not changes.count("gateway", "keep", "restart"):
        return EndpointEffect("down", "goes down at its present address: the gateway moves")
    if "gateway" in changes.steps.outages:
        return EndpointEffect("down", "goes down for a moment, while the gateway is replaced")
    return None


def _for_some_models(changes: Changes) -> EndpointEffect | None:
    """The models that lose their last replica, for a while or for good, while others serve."""
    names = sorted(service.name for service in changes.steps.outages if isinstance(service, ServedName))
    before, after = _model_names(changes.before), _model_names(changes.after)
    is_renamed = len(before) == len(after) == 1 and before != after
    if not names or is_renamed or "engine" in changes.steps.outages:
        return None
    broken = _broken_pairs(changes)
    reasons = {
        _CANNOT_TALK: [name for name in names if name in broken],
        "while no other replica serves it": [name for name in names if name in after - broken],
        "for good": [name for name in names if name not in after],
    }
    parts = [f"for the model {name} {reason}" for reason, models in reasons.items() for name in models]
    return EndpointEffect("partly-down", f"goes down {listed(parts)}")


def _broken_pairs(changes: Changes) -> set[str]:
    return {name for swap in changes.steps.swaps for name in swap.broken_pairs}


def _model_names(side: Snapshot | None) -> set[str]:
    return {pool["probe"]["model_name"] for pool in engine_pools(side.spec).values()} if side else set()


def caches(changes: Changes) -> dict[str, tuple[CachePool | None, CachePool | None]]:
    """Each pool's estimated cache, before and after."""
    before, after = changes.before, changes.after
    if after is None:
        return {name: (_cache(before, name), None) for name in engine_pools(before.spec)} if before else {}
    pairs = pool_pairs(before.spec if before else None, after.spec)
    return {pair.name: (_cache(before, pair.name_before), _cache(after, pair.name)) for pair in pairs}


def _cache(side: Snapshot | None, name: str | None) -> CachePool | None:
    if side is None or name is None or (tokens := side.spec["pools"][name]["estimated_kv_tokens"]) is None:
        return None
    return CachePool(
        tokens, len(side.in_pool(name)) * side.spec["pools"][name]["settings"].get("parallel.data", 1)
    )


def _engines(side: Snapshot | None) -> list[str]:
    return [name for name, replica in side.replicas.items() if not replica.is_gateway] if side else []
