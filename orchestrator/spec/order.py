"""The order of a rollout, which `apply` and site.yml both follow, and what a server's stop takes with it."""

from __future__ import annotations

from enum import IntEnum

from orchestrator.spec.server import ServerSpec


class Phase(IntEnum):
    """When a replica has its turn. What clients lose least by goes first; in a phase, pool by pool."""

    # Before the replicas, which have to join them.
    IDLE_GATEWAYS = 1
    # New or down, or changed in a way that clients do not notice.
    IDLE = 2
    FAILING = 3
    SERVING = 4
    SERVING_GATEWAYS = 5
    REMOVALS = 6


def phase_of(*, is_gateway: bool, is_noticed: bool, is_failing: bool, is_removal: bool) -> Phase:
    """The phase of a replica's turn. `is_noticed`: it takes out something that gets clients' requests."""
    if not is_noticed:
        return Phase.IDLE_GATEWAYS if is_gateway else Phase.IDLE
    if is_removal:
        return Phase.REMOVALS
    if is_gateway:
        return Phase.SERVING_GATEWAYS
    return Phase.FAILING if is_failing else Phase.SERVING


def is_sidecar(server: ServerSpec) -> bool:
    """Whether it is a guard, watcher or meter, which can be replaced while the rest of its replica runs."""
    return server["role"] == "guard"


def carries_requests(server: ServerSpec) -> bool:
    """Whether its replica cannot serve without it. A sidecar with no port only looks on."""
    return not is_sidecar(server) or server["port"] is not None


def claims_of(server: ServerSpec) -> set[tuple[str, object]]:
    """What no other server on its node can have at the same time."""
    devices = (("device", number) for number in server["devices"])
    ports = (("port", number) for number in server["ports"])
    return {("name", server["name"]), *devices, *ports}
