"""`bench`: one replica's figures under the engine's own benchmark, in the same words for both engines."""

from typing import Any

from orchestrator.monitor.listeners import HostListener
from orchestrator.node.ops.bench import run
from orchestrator.remote.cluster import Cluster
from orchestrator.spec.bench import BenchLoad, Measured

LIMIT_SECONDS = 24 * 3600
STATISTICS = ("mean", "median", "p99")


def bench(
    cluster: Cluster, engine: HostListener, workload: BenchLoad, hourly_price: float | None
) -> dict[str, Any]:
    measured = cluster.one(engine.host, run.given(engine.listener["server"], workload), LIMIT_SECONDS)
    return {"replica": engine.listener["replica"], **report(measured, workload, hourly_price)}


def report(measured: Measured, workload: BenchLoad, hourly_price: float | None) -> dict[str, Any]:
    figures = measured["figures"]
    seconds, output_tokens = figures["duration"], figures["total_output_tokens"]
    all_tokens = figures["total_input_tokens"] + output_tokens

    def cost(tokens: float) -> float | None:
        return None if hourly_price is None or not tokens else hourly_price / 3600 * seconds / tokens * 1e6

    return {
        "ok": figures["completed"] == workload["requests"],
        "workload": workload,
        "completed": figures["completed"],
        "seconds": seconds,
        "requests_per_second": figures["completed"] / seconds,
        "output_tokens_per_second": output_tokens / seconds,
        "total_tokens_per_second": all_tokens / seconds,
        "ttft_ms": {name: figures[f"{name}_ttft_ms"] for name in STATISTICS},
        "tpot_ms": {name: figures[f"{name}_tpot_ms"] for name in STATISTICS},
        "hourly_price": hourly_price,
        "cost_per_million_output_tokens": cost(output_tokens),
        "cost_per_million_tokens": cost(all_tokens),
        **{key: value for key, value in measured.items() if key != "figures"},
    }
