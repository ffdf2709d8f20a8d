"""What takes whose place. An old replica holds the devices that a new one needs, so they are swapped."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.plan.pairs import broken_pairs
from orchestrator.plan.replicas import DeployedServer, Replica, ServerId


class Swap(NamedTuple):
    old: list[Replica]
    new: list[Replica]
    # What last gave correct answers in this place.
    fallback: list[Replica]
    # The servers of `old` that run on as part of `new`, such as an engine that gets other sidecars.
    keeps: frozenset[ServerId] = frozenset()
    # The servers here whose record is lost. One may hold any device of its host.
    strays: tuple[ServerId, ...] = ()

    @property
    def names(self) -> list[str]:
        return sorted({replica.name for replica in [*self.old, *self.new]})

    @property
    def hosts(self) -> set[str]:
        return {host for replica in [*self.old, *self.new] for host in replica.hosts}

    @property
    def concerns_gateway(self) -> bool:
        return any(replica.is_gateway for replica in [*self.old, *self.new])

    @property
    def brings_router(self) -> bool:
        """Whether it gives a gateway the routers, without which no prefiller or decoder can be proven."""
        return any(replica.has_router for replica in self.new) and not any(old.has_router for old in self.old)

    @property
    def broken_pairs(self) -> set[str]:
        """The models whose prefillers and decoders it replaces all at once, as old and new cannot talk."""
        return broken_pairs(self.fallback, self.new)

    @property
    def has_stray_gateway(self) -> bool:
        return any(name == "gateway" for _, name in self.strays)

    @property
    def stops(self) -> list[Replica]:
        """The old replicas, each with only the servers that stop."""
        return self._not_kept(self.old)

    @property
    def starts(self) -> list[Replica]:
        """The new replicas, each with only the servers that start."""
        return self._not_kept(self.new)

    @property
    def would_put_back(self) -> list[Replica]:
        """The fallback, with only the servers that a failure would have to start again."""
        return self._not_kept(self.fallback)

    @property
    def interrupts(self) -> list[Replica]:
        """The old replicas that take no requests while it is under way."""
        return [replica for replica in self.old if not replica.request_path.ids <= self.keeps]

    def cost(self, in_service: Collection[str]) -> int:
        """How many replicas clients lose while it is under way. Strays count as one."""
        return sum(replica.name in in_service for replica in self.interrupts) + (1 if self.strays else 0)

    def keeping(self, is_fit: Callable[[DeployedServer], bool]) -> "Swap":
        """This swap, but the old servers that are fit and as wanted run on.

        A replica's ranks stay only all together, and its sidecars only if they do.
        """
        successors = {replica.name: replica for replica in self.new}
        keeps: set[ServerId] = set()
        for old in self.old:
            new = successors.get(old.name)
            if new and old.core.same_as(new.core) and all(map(is_fit, old.core.servers)):
                keeps.update(server.id for server in old.servers if new.has(server) and is_fit(server))
        return self._replace(keeps=frozenset(keeps))

    def _not_kept(self, replicas: Iterable[Replica]) -> list[Replica]:
        return [replica.without(self.keeps) for replica in replicas if not replica.ids <= self.keeps]


def paired(
    old: Sequence[Replica],
    new: Sequence[Replica],
    fallback: Sequence[Replica] = (),
    strays: Mapping[str, Collection[str]] = {},
) -> list[Swap]:
    """Replicas that share a name, device or port end up in one swap.

    So do those on a host with strays, and a model's prefillers and decoders if old and new cannot talk.
    """
    broken = broken_pairs(fallback, new)

    def claims(replica: Replica) -> Iterator[object]:
        yield from replica.claims()
        yield from ((host, "strays") for host in replica.hosts if strays.get(host))
        if replica.part and replica.model_name in broken:
            yield "pair", replica.model_name

    group_numbers = iter(_group_numbers([claims(replica) for replica in [*old, *new, *fallback]]))
    groups: dict[int, Swap] = defaultdict(lambda: Swap(old=[], new=[], fallback=[]))
    for replica in old:
        groups[next(group_numbers)].old.append(replica)
    for replica in new:
        groups[next(group_numbers)].new.append(replica)
    for replica in fallback:
        groups[next(group_numbers)].fallback.append(replica)

    def with_strays(swap: Swap) -> Swap:
        hosts = sorted({host for replica in swap.new for host in replica.hosts})
        return swap._replace(strays=tuple((host, name) for host in hosts for name in strays.get(host, ())))

    return sorted((with_strays(swap) for swap in groups.values() if swap.names), key=lambda swap: swap.names)


def _group_numbers(claims: Sequence[Iterable[object]]) -> list[int]:
    """A number for each claimant, the same for those that a chain of shared claims joins (union-find)."""
    leaders = list(range(len(claims)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    first_claimant: dict[object, int] = {}
    for index, own in enumerate(claims):
        for claim in own:
            theirs = leader(first_claimant.setdefault(claim, index))
            leaders[leader(index)] = theirs
    return [leader(index) for index in range(len(claims))]
