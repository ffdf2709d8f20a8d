"""Which prefillers and decoders can move a cache between them, within one release or across two."""

from __future__ import annotations

from typing import NamedTuple

from orchestrator.spec.deployment import DeploymentSpec, PoolSpec, is_paired, paired_pools
from orchestrator.spec.digest import digest


class PairPart(NamedTuple):
    """A prefiller's or decoder's side of its pair."""

    model_name: str
    role: str
    # A digest of the settings that decide whom it can talk to.
    dialect: str
    # Those of the other role in its release, which `validate` has accepted beside it.
    partners: tuple[str, ...]

    def can_serve_with(self, other: PairPart) -> bool:
        """Whether one router may have both. Two that differ, and were never validated together, may not."""
        if self.model_name != other.model_name or self.role == other.role:
            return True
        return (
            self.dialect == other.dialect or self.dialect in other.partners or other.dialect in self.partners
        )


def pair_part(deployment: DeploymentSpec, pool: PoolSpec) -> PairPart | None:
    """The part of a pool's replicas, if it has a role."""
    if not is_paired(pool):
        return None
    name = pool["probe"]["model_name"]
    partners = {
        _dialect(other)
        for other in paired_pools(deployment).values()
        if other["role"] != pool["role"] and other["probe"]["model_name"] == name
    }
    return PairPart(name, pool["role"], _dialect(pool), tuple(sorted(partners)))


def _dialect(pool: PoolSpec) -> str:
    transfer = pool["transfer"]
    return digest([transfer["must_match"], transfer["tensor"], pool["settings"].get("parallel.pipeline", 1)])
