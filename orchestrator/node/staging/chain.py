"""Who copies from whom. Each node follows the one before it, so every link carries the weights once."""

from __future__ import annotations

from typing import Mapping, TypedDict

from orchestrator.spec.staging import ImageStock, can_give

# Peers to fall back on. More would only make a large cluster's orders grow with its square.
SPARES = 4


class Offer(TypedDict):
    """What a node says before staging."""

    address: str | None
    port: int | None
    has_engine: bool
    # Whether it has anything to fetch or check.
    has_work: bool
    lacks_weights: bool
    to_fetch_bytes: int
    # Whether it has any of the files, even in part or in a cache.
    has_files: bool
    reaches_hub: bool
    # Its place in a chain that is already running.
    place: int | None
    # The images that it can give as archives, and those that it lacks along with any archive.
    stock: ImageStock
    wanted_archives: list[str]


class Peer(TypedDict):
    host: str
    address: str
    port: int


class Orders(TypedDict):
    place: int
    # Earlier in the chain, nearest first: waiting for these can never close a circle.
    upstream: list[Peer]
    # Asked before the hub, only for files that they already have.
    others: list[Peer]
    archives: dict[str, list[Peer]]
    # Where it serves, or None if no peer will ask.
    serve: Peer | None
    # How long a peer may take to begin.
    patience_seconds: float
    # Whether hub and registry are not to be asked.
    offline: bool


def arrange(offers: Mapping[str, Offer], verify: bool = False, offline: bool = False) -> dict[str, Orders]:
    """Orders for each host that has work, or has what such a host needs."""
    peers = {
        host: Peer(host=host, address=offer["address"], port=offer["port"])
        for host, offer in offers.items()
        if offer["address"] and offer["port"]
    }
    chain = _chain(offers, peers, verify)
    holders = [host for host in sorted(peers) if offers[host]["stock"]["images"]]
    orders: dict[str, Orders] = {}
    patience = 30 + len(offers) / 2

    def enlist(host: str) -> Orders:
        blank = Orders(
            place=0,
            upstream=[],
            others=[],
            archives={},
            serve=None,
            patience_seconds=patience,
            offline=offline,
        )
        return orders.setdefault(host, blank)

    stocked = [host for host in chain if offers[host]["has_files"]][:SPARES]
    for place, host in enumerate(chain):
        if offers[host]["lacks_weights"] or verify:
            before = dict.fromkeys([*chain[max(0, place - SPARES) : place][::-1], *chain[: min(place, 1)]])
            own = enlist(host)
            own["place"] = place
            own["upstream"] = [peers[other] for other in before]
            own["others"] = [peers[other] for other in stocked if other != host and other not in before]
    for number, (host, offer) in enumerate(sorted(offers.items())):
        if offer["has_work"] or verify:
            for image in offer["wanted_archives"]:
                machine = offer["stock"]["machine"]
                found = [peers[it] for it in holders if can_give(offers[it]["stock"], image, machine)]
                spread = [found[(number + step) % len(found)] for step in range(min(SPARES, len(found)))]
                enlist(host)["archives"][image] = spread
            enlist(host)
    for own in list(orders.values()):
        for peer in [
            *own["upstream"],
            *own["others"],
            *(p for found in own["archives"].values() for p in found),
        ]:
            enlist(peer["host"])["serve"] = peer
    return orders


def _chain(offers: Mapping[str, Offer], peers: Mapping[str, Peer], verify: bool) -> list[str]:
    def rank(host: str) -> tuple[object, ...]:
        offer = offers[host]
        # A running chain keeps its order. Else its head is the node with least to fetch that can fetch it.
        is_stuck = offer["lacks_weights"] and not offer["reaches_hub"]
        return offer["place"] is None, offer["place"] or 0, is_stuck, offer["to_fetch_bytes"], host

    members = sorted((host for host in peers if offers[host]["has_engine"]), key=rank)
    whole = [host for host in members if not offers[host]["lacks_weights"]]
    lacking = [host for host in members if offers[host]["lacks_weights"]]
    # Of the nodes that have everything, one feeds the chain and one is its spare.
    return whole + lacking if verify else whole[:2] + lacking
