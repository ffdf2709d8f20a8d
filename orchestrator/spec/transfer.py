"""Prefill and decode pools: how the cache moves between them, and what a gateway's router is told."""

from __future__ import annotations

import os
from typing import Any, Literal, Mapping, TypedDict

from orchestrator.spec.server import ServerSpec

PairRole = Literal["prefill", "decode"]
OTHER_ROLE = {"prefill": "decode", "decode": "prefill"}
# Above a replica's own port, as its guard's is by 100.
TRANSFER_PORT_OFFSET = 200
# An engine may count a transfer a moment after it has answered.
COUNT_SECONDS = 5


class TransferCounters(TypedDict):
    """Each is a selector of Prometheus's, which matches labels with =~ only."""

    # Rises as a cache moves, on the engine of the role `moved_on`.
    moved: str
    moved_on: PairRole
    # These rise, on either engine, when it does not.
    failed: list[str]


class Transfer(TypedDict):
    """A prefill or decode pool's part in moving the cache. Its role is the pool's own."""

    # In the engine's words: NixlConnector, mooncake, nixl.
    connector: str
    # What must be equal on a prefiller and a decoder, by the name that a message gives it.
    must_match: dict[str, Any]
    # The devices that one copy of the attention is split over. The engine maps only some pairs of sizes.
    tensor: int
    # Whether the router tells decoders a prefiller's port. If so, the engine opens that port only where it
    # serves HTTP, on loopback, and its guard passes connections on from the fabric.
    has_bootstrap: bool
    # Whether an engine answers a question that is put straight to it, without the router.
    answers_alone: bool
    counters: TransferCounters
    # Gauges that are above zero while a cache waits to be moved.
    held_gauges: list[str]


def transfer_port(head: ServerSpec) -> int:
    """The first port on which a replica listens for the other pool."""
    return (head["port"] or 0) + TRANSFER_PORT_OFFSET


def uncached(request: Mapping[str, Any]) -> dict[str, Any]:
    """A request with a new salt, so that no prefix cache has its prompt and a cache has to move."""
    return {**request, "cache_salt": os.urandom(16).hex()}


def mismatches(one: Transfer, other: Transfer) -> list[str]:
    """The names of the settings that keep two pools, or two releases of them, from talking."""
    ours, theirs = one["must_match"], other["must_match"]
    return [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]
