"""What a change means to clients: whether the endpoint stays up, and how much cache it has."""

from typing import Literal, NamedTuple

from orchestrator.plan.changes import Changes, Replica, ReplicaGroup
from orchestrator.plan.names import counted
from orchestrator.plan.replicas import Role
from orchestrator.resolve.deployment import Deployment


class EndpointEffect(NamedTuple):
    state: Literal["untouched", "new", "up", "partly-down", "down", "removed"]
    why: str

    @property
    def downtime(self) -> bool:
        return self.state in ("partly-down", "down", "removed")


class Pool(NamedTuple):
    """The estimated cache. A request has to fit in one group."""

    tokens_per_group: int
    groups: int


def endpoint(changes: Changes) -> EndpointEffect:
    entries = changes.entries
    engines, gateways = _by_action(entries, "engine"), _by_action(entries, "gateway")
    if changes.after is None:
        return EndpointEffect("removed", "goes down for good")
    if changes.lacks_gateways:
        return EndpointEffect("down", "may go down: every gateway is on an excluded node")
    if not (engines["keep"] or engines["restart"] or engines["remove"] or "engine" in changes.outages):
        return EndpointEffect("new", "comes up once the first replica has loaded")
    had_gateway = bool(gateways["keep"] or gateways["restart"] or gateways["remove"])
    has_gateway = bool(gateways["keep"] or gateways["restart"] or gateways["create"])
    if had_gateway != has_gateway:
        where = "to the new gateway" if has_gateway else "from the gateway to the replicas"
        return EndpointEffect("down", f"goes down: clients have to move {where}")
    stopped = len(engines["restart"]) + len(engines["remove"])
    is_only_replica = stopped == 1 and not engines["keep"]
    if "engine" in changes.outages and not is_only_replica:
        return EndpointEffect("down", "goes down while a replica loads, since no other serves meanwhile")
    if has_gateway:
        return _behind_gateway(stopped, gateways, changes.outages, changes.after)
    if not stopped:
        return EndpointEffect("untouched", "stays up")
    if is_only_replica:
        if engines["remove"]:
            return EndpointEffect("down", "goes down at its present address: the only replica moves")
        return EndpointEffect("down", "goes down while the only replica loads again")
    return EndpointEffect(
        "partly-down", f"goes down for the clients of {counted(stopped, 'replica')}: there is no gateway"
    )


def _by_action(entries: list[ReplicaGroup], role: str) -> dict[str, list[Replica]]:
    return {
        action: [
            r for entry in entries if (entry.action, entry.role) == (action, role) for r in entry.replicas
        ]
        for action in ("create", "restart", "remove", "keep")
    }


def _behind_gateway(
    stopped: int, gateways: dict[str, list[Replica]], outages: set[Role], after: Deployment
) -> EndpointEffect:
    if "engine" in outages:
        return EndpointEffect("down", "goes down while the only replica loads again")
    if not gateways["keep"] and not gateways["restart"]:
        return EndpointEffect("down", "goes down at its present address: the gateway moves")
    if "gateway" in outages:
        return EndpointEffect("down", "goes down for a moment, while the gateway is replaced")
    if gateways["restart"] or gateways["remove"]:
        return EndpointEffect("partly-down", "goes down at one gateway at a time; the others keep serving")
    if not stopped:
        return EndpointEffect("untouched", "stays up")
    at_once = min(after.spec["rollout"]["max_unavailable"], stopped)
    return EndpointEffect("up", f"stays up; replicas are drained first, {at_once} at a time")


def pool(deployment: Deployment | None) -> Pool | None:
    if deployment is None or deployment.spec["estimated_kv_tokens"] is None:
        return None
    replicas = sum(replica["role"] == "engine" for replica in deployment.spec["replicas"])
    groups = replicas * deployment.spec["settings"].get("parallel.data", 1)
    return Pool(deployment.spec["estimated_kv_tokens"], groups)
