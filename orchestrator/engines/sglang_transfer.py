"""How SGLang moves the cache from a prefill pool to a decode pool: through Mooncake."""

from typing import Any

from orchestrator.engines.base import Setting
from orchestrator.engines.common import has_role, stated
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.transfer import Transfer, TransferCounters

# A prefiller and a decoder that differ in one of these refuse each other, or misread each other's cache.
TRANSFER_FLAGS = ("dtype", "quantization", "kv-cache-dtype", "page-size")
# Requests whose cache has yet to move are in neither the running nor the waiting gauge.
HELD_GAUGES = {
    "prefill": ["sglang:num_prefill_bootstrap_queue_reqs", "sglang:num_prefill_inflight_queue_reqs"],
    "decode": ["sglang:num_decode_prealloc_queue_reqs", "sglang:num_decode_transfer_queue_reqs"],
}


def settings(loaded: LoadedProfile) -> list[Setting]:
    if not has_role(loaded):
        return []
    is_cpu = loaded.profile.hardware.accelerator == "cpu"
    return [
        Setting("role", "disaggregation-mode", loaded.profile.role),
        Setting(None, "disaggregation-transfer-backend", "mooncake_tcp" if is_cpu else "mooncake"),
    ]


def transfer(loaded: LoadedProfile, flags: dict[str, Any]) -> Transfer:
    role = loaded.profile.role
    return Transfer(
        connector=str(flags.get("disaggregation-transfer-backend")),
        must_match=stated({f"--{flag}": flags.get(flag) for flag in TRANSFER_FLAGS}),
        tensor=loaded.profile.parallel.tensor,
        has_bootstrap=role == "prefill",
        answers_alone=False,
        counters=TransferCounters(
            moved="sglang:kv_transfer_total_mb_sum",
            moved_on="prefill",
            failed=["sglang:num_bootstrap_failed_reqs_total", "sglang:num_transfer_failed_reqs_total"],
        ),
        held_gauges=HELD_GAUGES[role],
    )
