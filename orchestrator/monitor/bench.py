"""`bench`: one replica's figures under the engine's own benchmark, in the same words for both engines."""

from collections.abc import Callable
from typing import Any, NamedTuple

from orchestrator.monitor.listeners import serving
from orchestrator.monitor.site import Site
from orchestrator.node.ops.bench import run
from orchestrator.profile.pools import only
from orchestrator.spec.bench import BenchLoad, Measured

LIMIT_SECONDS = 24 * 3600
STATISTICS = ("mean", "median", "p99")


class BenchReport(NamedTuple):
    replica: str
    workload: BenchLoad
    completed: float
    seconds: float
    requests_per_second: float
    output_tokens_per_second: float
    total_tokens_per_second: float
    ttft_ms: dict[str, float]
    tpot_ms: dict[str, float]
    hourly_price: float | None
    cost_per_million_output_tokens: float | None
    cost_per_million_tokens: float | None
    measured: Measured

    @property
    def ok(self) -> bool:
        return self.completed == self.workload["requests"]

    def as_json(self) -> dict[str, Any]:
        fields = {**self._asdict(), **self.measured}
        return {key: value for key, value in fields.items() if key not in ("measured", "figures")}


def max_context(site: Site, replica: str | None) -> int | None:
    """That of the pool which --pool or --replica names, or of the only one."""
    listed = [entry for entry in site.deployment.spec["replicas"] if entry["role"] == "engine"]
    named = next((entry["pool"] for entry in listed if replica in (entry["name"], entry["hosts"][0])), None)
    pools = {pool.pool: pool for pool in site.loaded.pools}
    return pools[only(list(pools), site.pool or named, "bench")].profile.serving.max_context


def bench(
    site: Site, replica: str | None, workload: BenchLoad, price: float | None, say: Callable[[str], None]
) -> BenchReport:
    with site.reading(partial=True) as cluster:
        host, listener = serving(cluster).engine(replica)
        say(f"Sending {workload['requests']} requests to {listener['replica']}.")
        measured = cluster.one(host, run.given(listener["server"], workload), LIMIT_SECONDS)
    return report(listener["replica"], measured, workload, price)


def report(replica: str, measured: Measured, workload: BenchLoad, hourly_price: float | None) -> BenchReport:
    figures = measured["figures"]
    seconds, output_tokens = figures["duration"], figures["total_output_tokens"]
    all_tokens = figures["total_input_tokens"] + output_tokens

    def cost(tokens: float) -> float | None:
        return None if hourly_price is None or not tokens else hourly_price / 3600 * seconds / tokens * 1e6

    return BenchReport(
        replica=replica,
        workload=workload,
        completed=figures["completed"],
        seconds=seconds,
        requests_per_second=figures["completed"] / seconds,
        output_tokens_per_second=output_tokens / seconds,
        total_tokens_per_second=all_tokens / seconds,
        ttft_ms={name: figures[f"{name}_ttft_ms"] for name in STATISTICS},
        tpot_ms={name: figures[f"{name}_tpot_ms"] for name in STATISTICS},
        hourly_price=hourly_price,
        cost_per_million_output_tokens=cost(output_tokens),
        cost_per_million_tokens=cost(all_tokens),
        measured=measured,
    )
