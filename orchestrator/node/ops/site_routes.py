"""The operations with which site.yml keeps the gateways' upstreams in step."""

from __future__ import annotations

import time
from typing import Collection

from orchestrator.node.gateway import routes
from orchestrator.node.gateway.waiting import wait_for
from orchestrator.node.ops.site_scope import RunScope
from orchestrator.node.servers import observe
from orchestrator.node.state import record, stored
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.deployment import GATEWAY_POOL
from orchestrator.spec.findings import Fault
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.routes import addresses, with_duty

REACH_SECONDS = 30
POLL_SECONDS = 0.2


@operation
def upstreams(node: Node) -> dict[str, Upstream]:
    """Those of this node's replicas that are wholly as this release has them, and proven."""
    running = observe.look(node)["servers"].values()
    proven = [seen["spec"] for seen in running if seen["proven"]]
    behind = {server["replica"] for server in node.host["servers"] if server not in proven}
    return {
        seen["spec"]["replica"]: with_duty(seen["upstream"], node.deployment, seen["spec"]["replica"])
        for seen in running
        if seen["upstream"] and seen["spec"] in node.host["servers"] and seen["spec"]["replica"] not in behind
    }


@operation
def reroute(node: Node, joining: dict[str, Upstream], leaving: list[str], scope: RunScope) -> dict[str, bool]:
    """Change this gateway's upstreams, and wait until that holds."""
    kept = {name: upstream for name, upstream in routes.current(node).items() if name not in leaving}
    release = _gateway_release(node, scope)
    changed = routes.replace(node, release, {**kept, **joining})
    limit = node.deployment["pools"][GATEWAY_POOL]["rollout"]["drain_seconds"]
    wait_for(lambda: not any(routes.in_flight(node, release, name) for name in leaving), limit, POLL_SECONDS)
    _require_reach(node, release, joining)
    return changed


@operation
def settle(
    node: Node,
    proven: dict[str, Upstream],
    scope: RunScope,
    only_compare: bool = False,
    pending: Collection[str] = (),
) -> dict[str, bool]:
    """Make this gateway route to the `proven` replicas, and to no others that are in the run's scope.

    With `only_compare`, say whether that would change more than the turns of the `pending` replicas do.
    """
    routed, own = routes.current(node), scope["replicas"]
    kept = {name: upstream for name, upstream in routed.items() if own is not None and name not in own}
    is_in_limit = node.host["host"] not in scope["others"]
    wanted = {**kept, **(scope["other_upstreams"] if is_in_limit else {}), **proven}
    before, after = addresses(routed), addresses(wanted)
    rerouted = {name for name in {*before, *after} if before.get(name) != after.get(name)}
    changed = bool(rerouted.difference(pending)) or (is_in_limit and _has_other_settings(node))
    if not only_compare:
        release = _gateway_release(node, scope)
        routes.replace(node, release, wanted)
        _require_reach(node, release, proven)
    return {"changed": changed}


def _require_reach(node: Node, release: str, replicas: Collection[str]) -> None:
    deadline = time.monotonic() + REACH_SECONDS
    while unreached := [name for name in replicas if not routes.reaches(node, release, name)]:
        if time.monotonic() > deadline:
            fix = "Check the firewall between this gateway and the nodes."
            raise Fault("gateway-unreachable", f"the gateway does not reach {', '.join(unreached)}", fix)
        time.sleep(POLL_SECONDS)


def _has_other_settings(node: Node) -> bool:
    """Whether the gateway that runs here belongs to a release with other settings or shares."""
    started = record.started(node).get("gateway")
    before, after = stored.at(node, started["release"]).deployment if started else None, node.deployment
    return not before or (before["gateway"], before["routes"]) != (after["gateway"], after["routes"])


def _gateway_release(node: Node, scope: RunScope) -> str:
    """The release whose settings the gateway uses. One outside the limit, or outdated, keeps its own."""
    started = record.started(node)
    running = observe.spec_of(node, started, "gateway")
    is_outdated = running is not None and running not in node.host["servers"]
    keeps_own = is_outdated or node.host["host"] in scope["others"]
    return started["gateway"]["release"] if keeps_own else node.deployment["release"]
