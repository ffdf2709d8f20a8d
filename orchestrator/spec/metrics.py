"""Prometheus's text format. This file is also copied to pods and watchers, so it imports no other."""

from __future__ import annotations

import re

_SAMPLE = re.compile(r"^([\w:]+)(?:\{.*\})? (\S+)", re.MULTILINE)
# These move with each step of the scheduler, a long prefill's too, and not when a request only arrives.
_PROGRESS = (
    "vllm:generation_tokens_total",
    "vllm:prompt_tokens_total",
    "vllm:kv_cache_usage_perc",
    "sglang:generation_tokens_total",
    "sglang:realtime_tokens_total",
    "sglang:num_used_tokens",
)


def totals(text: str) -> dict[str, float]:
    """Each metric, added up over its labels."""
    found: dict[str, float] = {}
    for name, value in _SAMPLE.findall(text):
        found[name] = found.get(name, 0) + float(value)
    return found


def progress(metrics: dict[str, float]) -> dict[str, float]:
    """Those of an engine's metrics that stand still only if it does no work."""
    return {name: metrics[name] for name in _PROGRESS if name in metrics}
