"""Who copies from whom. Each node follows the one before it, so every link carries the weights once.

Each checkpoint has a chain of its own, of the nodes whose pools need it.
"""

from __future__ import annotations

from typing import Iterator, Mapping, TypedDict

from orchestrator.spec.staging import ImageStock, can_give

# Peers to fall back on. More would only make a large cluster's orders grow with its square.
SPARES = 4


class Holding(TypedDict):
    """How much of one checkpoint a node has."""

    is_whole: bool
    to_fetch_bytes: int
    # Whether it has any of the files, even in part or in a cache.
    has_files: bool
    reaches_hub: bool
    # Its place in a chain that is already running.
    place: int | None


class Offer(TypedDict):
    """What a node says before staging."""

    address: str | None
    port: int | None
    # Whether it has anything to fetch or check.
    has_work: bool
    # By `checkpoint_key`, those that are downloaded.
    checkpoints: dict[str, Holding]
    # The images that it can give as archives, and those that it lacks along with any archive.
    stock: ImageStock
    wanted_archives: list[str]


class Peer(TypedDict):
    host: str
    address: str
    port: int


class Link(TypedDict):
    """A node's part in one checkpoint's chain."""

    place: int
    # Earlier in the chain, nearest first: waiting for these can never close a circle.
    upstream: list[Peer]
    # Asked before the hub, only for files that they already have.
    others: list[Peer]


class Orders(TypedDict):
    # By `checkpoint_key`. With no link, a node fetches for itself.
    links: dict[str, Link]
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
    holders = [host for host in sorted(peers) if offers[host]["stock"]["images"]]
    orders: dict[str, Orders] = {}
    patience = 30 + len(offers) / 2

    def orders_of(host: str) -> Orders:
        """A host's orders, begun empty if it has none yet."""
        blank = Orders(links={}, archives={}, serve=None, patience_seconds=patience, offline=offline)
        return orders.setdefault(host, blank)

    for key in sorted({key for host in peers for key in offers[host]["checkpoints"]}):
        holdings = {
            host: offers[host]["checkpoints"][key] for host in peers if key in offers[host]["checkpoints"]
        }
        for host, link in _links(holdings, peers, verify):
            orders_of(host)["links"][key] = link
    for number, (host, offer) in enumerate(sorted(offers.items())):
        if offer["has_work"] or verify:
            archives, machine = orders_of(host)["archives"], offer["stock"]["machine"]
            for image in offer["wanted_archives"]:
                found = [peers[name] for name in holders if can_give(offers[name]["stock"], image, machine)]
                # Each host starts at another holder, which spreads the load.
                steps = range(min(SPARES, len(found)))
                archives[image] = [found[(number + step) % len(found)] for step in steps]
    for own in list(orders.values()):
        for peer in peers_in(own):
            orders_of(peer["host"])["serve"] = peer
    return orders


def peers_in(orders: Orders) -> list[Peer]:
    """Every peer that a node with these orders may ask."""
    for_weights = [peer for link in orders["links"].values() for peer in (*link["upstream"], *link["others"])]
    return [*for_weights, *(peer for found in orders["archives"].values() for peer in found)]


def _links(
    holdings: Mapping[str, Holding], peers: Mapping[str, Peer], verify: bool
) -> Iterator[tuple[str, Link]]:
    chain = _chain(holdings, verify)
    stocked = [host for host in chain if holdings[host]["has_files"]][:SPARES]
    for place, host in enumerate(chain):
        if verify or not holdings[host]["is_whole"]:
            earlier = chain[:place]
            nearest_first = earlier[::-1][:SPARES]
            # The head of the chain is the last resort.
            before = dict.fromkeys([*nearest_first, *earlier[:1]])
            others = [peers[other] for other in stocked if other != host and other not in before]
            yield host, Link(place=place, upstream=[peers[other] for other in before], others=others)


def _chain(holdings: Mapping[str, Holding], verify: bool) -> list[str]:
    def rank(host: str) -> tuple[object, ...]:
        own = holdings[host]
        # A running chain keeps its order. Else its head is the node with least to fetch that can fetch it.
        is_stuck = not (own["is_whole"] or own["reaches_hub"])
        return own["place"] is None, own["place"] or 0, is_stuck, own["to_fetch_bytes"], host

    members = sorted(holdings, key=rank)
    whole = [host for host in members if holdings[host]["is_whole"]]
    lacking = [host for host in members if not holdings[host]["is_whole"]]
    # Of the nodes that have everything, one feeds the chain and one is its spare.
    return whole + lacking if verify else whole[:2] + lacking
