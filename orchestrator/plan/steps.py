"""The steps of a rollout, as data. A plan is drawn from them, and `apply` walks them."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.plan.replicas import Replica, Role, Service, services_given, services_of
from orchestrator.plan.swaps import Swap
from orchestrator.spec.deployment import DeploymentSpec, pool_names
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.order import Phase, phase_of

# Swaps that are made at the same time.
Batch = list[Swap]


class Steps(NamedTuple):
    """What a rollout does, and what the operator was told that it may cost."""

    batches: list[Batch]
    # The services of which a replica is interrupted while no other gives them.
    outages: set[Service]
    # As it begins: each gateway's host with the release whose settings it uses, and the replicas to route to.
    gateways: Mapping[str, str] = {}
    upstreams: Mapping[str, Upstream] = {}
    # The replicas that may be stopped although they could not be started again.
    no_way_back: Collection[str] = ()
    # The replicas that are not given to the gateways, whatever they answer.
    kept_out: Collection[str] = ()

    @property
    def swaps(self) -> list[Swap]:
        return [swap for batch in self.batches for swap in batch]


class Limits(NamedTuple):
    """`rollout.max_unavailable` counts within a pool."""

    # The pool of each of the target's replicas, and each pool's limit.
    pools: Mapping[str, str]
    max_unavailable: Mapping[str, int]

    @classmethod
    def of(cls, target: DeploymentSpec) -> "Limits":
        limits = {name: pool["rollout"]["max_unavailable"] for name, pool in target["pools"].items()}
        return cls(pool_names(target), limits)

    def pool(self, swap: Swap) -> str:
        """The pool that the step changes. Empty for a removal."""
        return self.pools.get(swap.new[0].name, "") if swap.new else ""

    def allow(self, batch: Batch, in_service: Collection[str]) -> bool:
        """Whether the batch takes replicas of only one pool out of service, and no more than its limit."""
        costs: Counter[str] = Counter()
        for swap in batch:
            if swap.new and (cost := swap.cost(in_service)):
                costs[self.pool(swap)] += cost
        within_limits = all(cost <= self.max_unavailable.get(pool, 1) for pool, cost in costs.items())
        return within_limits and len(costs) < 2


def ordered(
    swaps: Sequence[Swap], in_service: Mapping[str, Role], serving: Mapping[str, Replica], limits: Limits
) -> Steps:
    """Put swaps in order. Of the replicas that get requests, `serving` are those that answer correctly."""
    order = list(batches(swaps, in_service, in_service.keys() - serving.keys(), limits))
    return Steps(order, _outages(order, serving))


def batches(
    swaps: Sequence[Swap], in_service: Mapping[str, Role], failing: Collection[str], limits: Limits
) -> Iterator[Batch]:
    """The swaps phase by phase and pool by pool, with as many at once as clients can spare."""
    phases: dict[Phase, Batch] = {phase: [] for phase in Phase}
    for swap in sorted(swaps, key=limits.pool):
        phases[_phase(swap, in_service, failing)].append(swap)
    at_once = phases[Phase.IDLE]
    in_turn = [*phases[Phase.FAILING], *phases[Phase.SERVING]]
    # Where anything serves, each pool's new version is first tried on one replica.
    anything_serves = in_turn or "engine" in in_service.values()
    trials = _first_of_each_pool([*at_once, *in_turn], limits) if anything_serves else []
    opening = [swap for swap in trials if swap in at_once] or trials[:1]
    order = [
        phases[Phase.IDLE_GATEWAYS],
        *([swap] for swap in phases[Phase.SERVING_GATEWAYS] if swap.brings_router),
        *([swap] for swap in opening),
        [swap for swap in at_once if swap not in opening],
        *_within_limits([swap for swap in in_turn if swap not in opening], trials, in_service, limits),
        *([swap] for swap in phases[Phase.SERVING_GATEWAYS] if not swap.brings_router),
        phases[Phase.REMOVALS],
    ]
    return filter(None, order)


def _first_of_each_pool(swaps: Sequence[Swap], limits: Limits) -> list[Swap]:
    first: dict[str, Swap] = {}
    for swap in swaps:
        if swap.new:
            first.setdefault(limits.pool(swap), swap)
    return list(first.values())


def _phase(swap: Swap, in_service: Collection[str], failing: Collection[str]) -> Phase:
    return phase_of(
        is_gateway=swap.concerns_gateway,
        is_noticed=swap.cost(in_service) > 0,
        is_failing=any(replica.name in failing for replica in swap.old),
        is_removal=not swap.new,
    )


def _within_limits(
    swaps: Sequence[Swap], trials: Sequence[Swap], in_service: Collection[str], limits: Limits
) -> Iterator[Batch]:
    """Batches of one pool each, within its limit unless one swap alone is not. A trial stands alone."""
    batch: Batch = []
    for swap in swaps:
        may_join = batch and batch[0] not in trials and limits.pool(batch[0]) == limits.pool(swap)
        if not (may_join and limits.allow([*batch, swap], in_service)):
            yield batch
            batch = []
        batch.append(swap)
    yield batch


def _outages(order: Sequence[Batch], serving: Mapping[str, Replica]) -> set[Service]:
    """The services of which this order interrupts a replica while no other gives them."""
    # One replica stands for all of its kind, so that a batch costs little even among thousands.
    new = [replica for batch in order for swap in batch for replica in swap.new]
    examples = {replica.kind: replica for replica in [*serving.values(), *new]}
    still_serving = {name: replica.kind for name, replica in serving.items()}
    found: set[Service] = set()
    for batch in order:
        interrupted = [replica for swap in batch for replica in swap.interrupts]
        for replica in interrupted:
            still_serving.pop(replica.name, None)
        at_stake = services_of(interrupted)
        if any(swap.strays for swap in batch):
            at_stake.add("engine")
        found |= at_stake - services_given([examples[kind] for kind in set(still_serving.values())])
        # Nothing says to which replicas it sends requests.
        if any(swap.has_stray_gateway for swap in batch):
            found |= {"engine", "gateway"}
        still_serving |= {replica.name: replica.kind for swap in batch for replica in swap.new}
    return found
