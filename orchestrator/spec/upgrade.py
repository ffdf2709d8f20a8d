"""The one migration of deployment.json. Nodes keep releases as rendered, and read them through it."""

from __future__ import annotations

from typing import Any, cast

from orchestrator.spec.deployment import (
    FORMAT,
    GATEWAY_POOL,
    MAIN_POOL,
    DeploymentSpec,
    PoolSpec,
    gateway_pool,
    is_deployment_setting,
)
from orchestrator.spec.engine_traits import BENCH_RESULT, EngineTraits
from orchestrator.spec.findings import Fault
from orchestrator.spec.requirements import MEMORY_WAIT_SECONDS
from orchestrator.spec.staging import HUB_TOKEN
from orchestrator.spec.vendor import USUAL

# Format 1 names only its platform. No vendor is ever added here.
_VENDORS: dict[str, dict[str, Any]] = {
    "nvidia": {"runs_cuda": True},
    "amd": {"idle_mib": 300, "known_by": "architecture", "recent_driver": "6.12"},
    "ascend": {"idle_mib": 3500, "counts_ecc": False, "network": "hccn", "recent_driver": "25.5.2"},
    "cambricon": {},
    "cpu": {"reader": None, "network": None},
}
_NOW_IN_A_POOL = (
    *("engine", "engine_version", "platform", "runtime"),
    *("estimated_kv_tokens", "probe", "rollout", "requirements"),
)


def upgraded(document: dict[str, Any]) -> DeploymentSpec:
    """A deployment.json in today's format. It keeps its release's name, by which records know it."""
    version = document.get("format", FORMAT)
    if version > FORMAT:
        message = f"a newer m3deploy made this release, in format {version}"
        raise Fault("format-version", message, "Upgrade m3deploy.")
    return cast(DeploymentSpec, _from_format_1(document) if version == 1 else document)


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had the fields of its only pool at the top."""
    pools = {MAIN_POOL: _main_pool(old)}
    return {
        **{key: value for key, value in old.items() if key not in _NOW_IN_A_POOL},
        "format": FORMAT,
        "settings": {key: value for key, value in old["settings"].items() if is_deployment_setting(key)},
        "pools": {GATEWAY_POOL: gateway_pool(pools), **pools} if old["gateway"] else pools,
        "replicas": [
            {**replica, "pool": GATEWAY_POOL if replica["role"] == "gateway" else MAIN_POOL}
            for replica in old["replicas"]
        ],
        "routes": [{"model_name": old["probe"]["model_name"], "shares": {MAIN_POOL: None}}],
        "staging": {key: value for key, value in old["staging"].items() if key != "checkpoints"},
    }


def _main_pool(old: dict[str, Any]) -> PoolSpec:
    token = HUB_TOKEN if HUB_TOKEN in old["secrets"] else None
    vendor = {**USUAL, "reader": old["platform"], **_VENDORS[old["platform"]]}
    unstated = {"vendor": vendor, "imex": False, "memory_wait_seconds": MEMORY_WAIT_SECONDS}
    pool = {
        **{key: old[key] for key in _NOW_IN_A_POOL},
        "from_format": 1,
        "role": "serve",
        "engine_traits": _engine_traits(old["engine"], old["engine_version"]),
        "settings": {key: value for key, value in old["settings"].items() if not is_deployment_setting(key)},
        "requirements": {**unstated, **old["requirements"]},
        "checkpoints": [{**checkpoint, "token": token} for checkpoint in old["staging"]["checkpoints"]],
    }
    return cast(PoolSpec, pool)


def _engine_traits(engine: str, version: str) -> EngineTraits:
    """Format 1 names only its engine. No engine is ever added here."""
    if engine == "vllm":
        progress = ["generation_tokens_total", "prompt_tokens_total", "kv_cache_usage_perc"]
        bench = f"vllm bench serve --ignore-eos --save-result --result-filename {BENCH_RESULT}"
        bench += " --dataset-name=random --random-range-ratio=0 --num-warmups=1"
    else:
        progress = ["generation_tokens_total", "realtime_tokens_total", "num_used_tokens"]
        module = "bench_serving" if version.lstrip("vV").startswith("0.") else "benchmark.server_traffic"
        bench = f"python3 -m sglang.{module} --tokenize-prompt --output-file {BENCH_RESULT}"
        bench += " --backend=sglang --dataset-name=random-ids --random-range-ratio=1"
    return EngineTraits(
        progress_metrics=[f"{engine}:{name}" for name in progress],
        cache_size_pattern=r"(?:KV cache size: |max_total_num_tokens=)(\d[\d,]*)",
        cache_gib_pattern="Available KV cache memory|Cache is allocated",
        calls_itself=engine == "sglang",
        bench_command=bench.split(),
    )
