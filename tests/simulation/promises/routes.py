"""Where a gateway's table sends each model's requests."""

from collections import Counter

from orchestrator.node.gateway.slots import Slots
from orchestrator.spec.caddy.lanes import TABLE_FILE
from orchestrator.spec.deployment import pool_names
from tests.simulation.watching import require


def _rows(gateway):
    """Each row's model, its upper bound in percent, and the replicas of each of its lanes."""
    slots = Slots(gateway.folder / "gateway")
    # A decoder's slot leads to the router.
    lanes = {name: slots.place(name)[0] for name in gateway.routes() if slots.held_by(name)}
    lanes = {
        name: lane
        for name, lane in lanes.items()
        if slots.routed.get(name, {}).get("worker", {}).get("role") != "prefill"
    }
    for line in (slots.folder / TABLE_FILE).read_text().splitlines():
        model, bound, order = line.split(" ")
        replicas = [[name for name in lanes if lanes[name] == int(lane)] for lane in order.split(",")]
        yield model, 100 if bound == "g" else 100 * int(bound, 16) / 16 ** len(bound), replicas


def requests_reach_their_model(scene, machine):
    gateway = machine.find(scene.name, "gateway")
    for model, _, lanes in _rows(gateway) if gateway else ():
        for engine in filter(None, (gateway.upstream(name) for lane in lanes for name in lane)):
            served = engine.pool["probe"]["model_name"]
            is_wrong = model not in ("*", served) and engine.team == scene.team
            require(not is_wrong, "requests reach their model", f"{gateway} sends {model} to {engine}")


def shares_are_as_wanted(scene, document):
    pools = pool_names(document)
    # A profile that shares no node with the one before it cannot find that one's gateway.
    for gateway in (it for it in scene.gateways() if it.machine.name in scene.reached()):
        for route in document["routes"]:
            found, reached = Counter(), 0
            for model, bound, (first, *_) in _rows(gateway):
                if model == route["model_name"]:
                    found[frozenset(pools[name] for name in first)] += round(bound - reached)
                    reached = bound
            wanted = Counter(
                {frozenset([pool]): it for pool, it in route["shares"].items() if it is not None}
            )
            answering = [pool for pool in route["shares"] if document["pools"][pool]["role"] != "prefill"]
            wanted[frozenset(pool for pool in answering if route["shares"][pool] is None)] = (
                100 - wanted.total()
            )
            require(found == +wanted, "shares are as wanted", f"{gateway} has {found}")
