"""How each replica has done of late, and which one stands out from its pool."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

from orchestrator import engines
from orchestrator.catalog.figures import figures
from orchestrator.findings import Finding
from orchestrator.monitor.samples import Measure, measure
from orchestrator.node.ops import readings
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.replicas import Replica
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.deployment import DeploymentSpec, engine_pools
from orchestrator.spec.series import metric_name

# How long busy replicas are measured where no watcher has kept an earlier reading.
WINDOW_SECONDS = 3


class Recent(NamedTuple):
    # The time that the figures cover.
    seconds: float
    # By the names of figures.yaml. One with nothing to go by is left out.
    measures: Mapping[str, Measure]
    # For each figure that stands out, that of the peers.
    stands_out: Mapping[str, float] = {}

    def as_json(self) -> dict[str, Any]:
        values = {name: round(found.value, 4) for name, found in self.measures.items()}
        return {
            "seconds": round(self.seconds, 1),
            **{
                name: values.get(name)
                for name, figure in figures().items()
                if name in values or not figure.limit
            },
            "stands_out": list(self.stands_out),
        }


def recent(
    cluster: Cluster,
    fleet: Fleet,
    replicas: Sequence[Replica],
    document: DeploymentSpec,
    window_seconds: float | None,
) -> dict[str, Recent]:
    """The figures of the engines that could be asked, by replica. A window is measured from now on."""
    pools = engine_pools(document)
    asked = [
        replica
        for replica in replicas
        if fleet.pool_of(replica) in pools and fleet.seen(replica)[0]["health"]
    ]
    metrics = {name: engines.metrics(pool) for name, pool in pools.items()}
    wanted: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for replica in asked:
        selectors = [selector for own in metrics[fleet.pool_of(replica)].values() for selector in own]
        wanted[replica.head.host][replica.head.name] = list(map(metric_name, selectors))
    wait = window_seconds or (WINDOW_SECONDS if any(is_busy(fleet, replica) for replica in asked) else 0)
    calls = {host: readings.metrics.given(own, wait, window_seconds is None) for host, own in wanted.items()}
    replies, _ = cluster.gather(calls, timeout_seconds=wait + 30)

    by_pool: dict[str, dict[str, Recent]] = defaultdict(dict)
    for replica in asked:
        if read := replies.get(replica.head.host, {}).get(replica.head.name):
            pool = fleet.pool_of(replica)
            by_pool[pool][replica.name] = measured(metrics[pool], read)
    return {name: own for peers in by_pool.values() for name, own in compared(peers).items()}


def is_busy(fleet: Fleet, replica: Replica) -> bool:
    health = fleet.seen(replica)[0]["health"]
    return bool(health and (health["running"] or health["waiting"]))


def measured(metrics: Mapping[str, Sequence[str]], read: readings.Readings) -> Recent:
    measures = {name: measure(figures()[name], selectors, read) for name, selectors in metrics.items()}
    return Recent(read["seconds"], {name: found for name, found in measures.items() if found})


def compared(pool: Mapping[str, Recent]) -> dict[str, Recent]:
    """A pool's replicas, each with the figures in which it stands out from the median of the others."""
    stands_out: dict[str, dict[str, float]] = {replica: {} for replica in pool}
    for name, figure in figures().items():
        if not (threshold := figure.stands_out):
            continue
        values = {
            replica: found.value
            for replica, own in pool.items()
            if (found := own.measures.get(name)) and found.samples >= threshold.samples
        }
        for replica, value in values.items() if len(values) > 1 else ():
            usual = median(values[peer] for peer in values if peer != replica)
            if value > max(usual * threshold.times, usual + threshold.margin):
                stands_out[replica][name] = usual
    return {replica: own._replace(stands_out=stands_out[replica]) for replica, own in pool.items()}


def over_limits(by_replica: Mapping[str, Recent]) -> Iterator[Finding]:
    for replica, own in sorted(by_replica.items()):
        for name, found in own.measures.items():
            figure = figures()[name]
            if (limit := figure.limit) and found.value > limit.above and found.samples >= limit.samples:
                message = f"{replica} {limit.says}: its {figure.title} is {figure.text(found.value)}"
                yield Finding(limit.code, message, limit.fix, "warning")


def outliers(by_replica: Mapping[str, Recent]) -> Iterator[Finding]:
    for replica, own in sorted(by_replica.items()):
        differences = []
        for name, usual in own.stands_out.items():
            figure, value = figures()[name], own.measures[name].value
            differences.append(f"its {figure.title} is {figure.text(value)}, against {figure.text(usual)}")
        if differences:
            message = f"{replica} stands out from its pool: {'; '.join(differences)}"
            fix = f"Read `m3deploy logs --replica {replica}`, and check its node with `m3deploy preflight`."
            yield Finding("stands-out", message, fix, "warning")
