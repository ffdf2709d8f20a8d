"""Prefill and decode pools in a plan. A router mixes all that it has, so they must all be able to talk."""

from collections.abc import Iterable

from orchestrator.plan.replicas import Replica
from orchestrator.spec.pairing import PairPart


def parts_of(replicas: Iterable[Replica]) -> set[PairPart]:
    return {replica.part for replica in replicas if replica.part}


def broken_pairs(earlier: Iterable[Replica], new: Iterable[Replica]) -> set[str]:
    """The names of the models of which a new replica could not serve beside an earlier one."""
    before = parts_of(earlier)
    return {part.model_name for part in parts_of(new) if not all(map(part.can_serve_with, before))}


def misfits(staying: Iterable[Replica], candidates: Iterable[Replica]) -> set[str]:
    """Name the candidates that cannot serve beside those that stay, or beside an earlier candidate."""
    taken, names = parts_of(staying), set()
    for replica in candidates:
        if replica.part and all(map(replica.part.can_serve_with, taken)):
            taken.add(replica.part)
        elif replica.part:
            names.add(replica.name)
    return names
