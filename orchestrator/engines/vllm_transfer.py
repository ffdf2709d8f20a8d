"""How vLLM moves the cache from a prefill pool to a decode pool: through NixlConnector."""

from typing import Any

from orchestrator.catalog.config import section
from orchestrator.engines.base import Launch, Setting
from orchestrator.engines.common import has_role, stated
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.placeholders import FABRIC_ADDRESS
from orchestrator.spec.transfer import Transfer, TransferCounters

KV_ROLES = {"prefill": "kv_producer", "decode": "kv_consumer"}
# A prefiller and a decoder that differ in one of these refuse each other, or misread each other's cache.
TRANSFER_FLAGS = ("dtype", "quantization", "kv-cache-dtype", "block-size", "disable-hybrid-kv-cache-manager")
CACHE_LAYOUT = "VLLM_KV_CACHE_LAYOUT"
# These ways of drafting add no layer to the cache.
NO_DRAFT_CACHE = ("ngram", "ngram_gpu", "suffix", "medusa", "mlp_speculator")


def settings(loaded: LoadedProfile) -> list[Setting]:
    if not has_role(loaded):
        return []
    config = {"kv_connector": "NixlConnector", "kv_role": KV_ROLES[loaded.profile.role]}
    if loaded.profile.hardware.accelerator == "cpu":
        config["kv_buffer_device"] = "cpu"
    return [Setting(None, "kv-transfer-config", config)]


def env(loaded: LoadedProfile, launch: Launch) -> dict[str, str]:
    if not has_role(loaded):
        return {}
    return {
        "VLLM_NIXL_SIDE_CHANNEL_HOST": FABRIC_ADDRESS,
        "VLLM_NIXL_SIDE_CHANNEL_PORT": str(launch.transfer_port),
    }


def ports(loaded: LoadedProfile, launch: Launch) -> list[int]:
    """The side channel's ports: one for each data-parallel group."""
    count = loaded.profile.parallel.data if has_role(loaded) else 0
    return list(range(launch.transfer_port, launch.transfer_port + count))


def transfer(loaded: LoadedProfile, flags: dict[str, Any]) -> Transfer:
    config = flags.get("kv-transfer-config")
    return Transfer(
        connector=str(config.get("kv_connector")) if isinstance(config, dict) else "",
        must_match=_cache_format(loaded, flags),
        tensor=loaded.profile.parallel.tensor,
        has_bootstrap=False,
        answers_alone=True,
        counters=TransferCounters(
            moved='vllm:prompt_tokens_by_source_total{source=~"external_kv_transfer"}',
            moved_on="decode",
            failed=["vllm:nixl_num_failed_transfers_total"],
        ),
        held_gauges=["vllm:kv_cache_usage_perc"],
    )


def _cache_format(loaded: LoadedProfile, flags: dict[str, Any]) -> dict[str, Any]:
    """The settings that decide a cache's format, each under one name, and without those at their default."""
    attention = section(flags, "attention-config")
    backend = flags.get("attention-backend") or attention.get("backend")
    index_type = attention.get("indexer_kv_dtype")
    draft_method = section(flags, "speculative-config").get("method")
    layout = loaded.profile.engine.env.get(CACHE_LAYOUT)
    return stated(
        {
            **{f"--{flag}": flags.get(flag) for flag in TRANSFER_FLAGS},
            "--attention-backend": backend and str(backend).lower(),
            "--attention-config.indexer_kv_dtype": None if index_type == "bf16" else index_type,
            "the draft's method": None if draft_method in NO_DRAFT_CACHE else draft_method,
            CACHE_LAYOUT: layout if isinstance(layout, str) and layout != "HND" else None,
        }
    )
