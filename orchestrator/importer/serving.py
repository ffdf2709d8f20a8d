"""The flags that `serving` has a key for. A value that its key cannot hold stays a flag."""

import re

from orchestrator.catalog.entries import listing
from orchestrator.engines import common, vllm
from orchestrator.importer.draft import ProfileDraft, as_text
from orchestrator.importer.listener import take_listener
from orchestrator.profile.schema.operations import Rollout
from orchestrator.profile.schema.serving import is_host_name

# What the engine modules pass unasked, for a profile with default timeouts.
_DEFAULTS = {
    "vllm": {
        "shutdown-timeout": Rollout.model_fields["stop_seconds"].default - vllm.EXIT_SECONDS,
        "allowed-origins": [],
    },
    "sglang": {
        "enable-metrics": True,
        "allow-local-media-files": False,
        "dist-timeout": common.MIN_START_LIMIT_SECONDS,
    },
}


def take_task(draft: ProfileDraft) -> None:
    """Set serving.task for an embedding or reranking server, which would fail the health check for chat."""
    stated = {"embed": "embed", "embedding": "embed", "score": "rerank"}.get(draft.text("task"))
    pools = draft.peek("runner") == "pooling" or draft.peek("is-embedding") is True
    if not (stated or pools) or not draft.knows_version:
        return
    if not stated:
        model = as_text(draft.peek("model") or draft.peek("model-path"))
        stated = "rerank" if re.search("rerank|cross-encoder", model, re.IGNORECASE) else "embed"
        message = f"this is a pooling model, and by its name the task is {stated}"
        draft.report.replaced(draft.server.line, message, "If not, correct serving.task.")
    draft.put("serving.task", stated)
    for flag in ("task", "runner", "is-embedding"):
        draft.take(flag)


def take_serving(draft: ProfileDraft) -> None:
    (_vllm if draft.table.engine == "vllm" else _sglang)(draft)
    _take_thinking(draft)
    take_listener(draft)
    hosts = draft.peek("allowed-media-domains")
    if isinstance(hosts, list) and hosts and all(map(is_host_name, hosts)):
        draft.put("serving.media_hosts", [host for host in hosts if host != common.NO_MEDIA_HOST] or None)
        draft.take("allowed-media-domains")
    for flag, value in _DEFAULTS[draft.table.engine].items():
        draft.take_if(flag, value)


def _vllm(draft: ProfileDraft) -> None:
    draft.put("serving.max_context", draft.take_count("max-model-len"))
    draft.put("serving.max_sequences", draft.take_count("max-num-seqs"))
    _take_fraction(draft, "gpu-memory-utilization")
    _take_cache_type(draft, "fp8")
    for key in ("prefix_caching", "chunked_prefill"):
        flag = f"enable-{key.replace('_', '-')}"
        draft.put(f"serving.{key}", draft.take(flag) if isinstance(draft.peek(flag), bool) else None)
    if _is_parser(draft, "tool-call-parser") and draft.take_if("enable-auto-tool-choice", True):
        draft.put("serving.tool_calls", draft.take("tool-call-parser"))
    if _is_parser(draft, "reasoning-parser"):
        draft.put("serving.reasoning", draft.take("reasoning-parser"))
    if draft.take_if("language-model-only", True):
        draft.put("serving.text_only", True)
    _take_media_limits(draft, "limit-mm-per-prompt")


def _sglang(draft: ProfileDraft) -> None:
    draft.put("serving.max_context", draft.take_count("context-length"))
    groups = draft.settings.get("parallel.data", 1) if draft.settings.get("parallel.expert") else 1
    requests = draft.text("max-running-requests")
    if re.fullmatch(r"[1-9]\d{0,9}", requests) and int(requests) % groups == 0:
        draft.put("serving.max_sequences", int(draft.take("max-running-requests")) // groups)
    _take_fraction(draft, "mem-fraction-static")
    _take_cache_type(draft, "fp8_e4m3")
    draft.put("serving.prefix_caching", False if draft.take_if("disable-radix-cache", True) else None)
    draft.put("serving.chunked_prefill", False if draft.take_if("chunked-prefill-size", -1) else None)
    for key, flag in (("tool_calls", "tool-call-parser"), ("reasoning", "reasoning-parser")):
        draft.put(f"serving.{key}", draft.take(flag) if _is_parser(draft, flag) else None)
    # For any other model, text_only might become another flag.
    if listing(draft.settings.get("model.repo")) and draft.take_if("language-model-only", True):
        draft.put("serving.text_only", True)
    _take_media_limits(draft, "limit-mm-data-per-request")
    if draft.settings.get("hardware.accelerator") == "cpu":
        draft.take_if("device", "cpu")


def _is_parser(draft: ProfileDraft, flag: str) -> bool:
    return bool(re.fullmatch(r"[\w.-]+", draft.text(flag)))


def _take_fraction(draft: ProfileDraft, flag: str) -> None:
    text = draft.text(flag)
    if re.fullmatch(r"0?\.\d*[1-9]\d*|1(\.0*)?", text, re.ASCII):
        draft.put("serving.memory_fraction", float(draft.take(flag)))


def _take_cache_type(draft: ProfileDraft, usual_fp8: str) -> None:
    if draft.text("kv-cache-dtype").startswith("fp8"):
        draft.put("serving.kv_cache_dtype", "fp8")
    for value in (usual_fp8, "auto"):
        draft.take_if("kv-cache-dtype", value)


def _take_media_limits(draft: ProfileDraft, flag: str) -> None:
    limits = draft.peek(flag)
    if re.fullmatch(r"\w+=\d{1,9}(,\w+=\d{1,9})*", as_text(limits)):
        # As vLLM took it before it took JSON.
        limits = {kind: int(count) for kind, count in (pair.split("=") for pair in limits.split(","))}
        draft.restate(flag, limits, draft.line(flag))
    if not isinstance(limits, dict) or draft.settings.get("serving.text_only"):
        return
    for kind in ("image", "video"):
        if type(limits.get(kind)) is int and limits[kind] >= 0:
            draft.put(f"serving.max_{kind}s", limits.pop(kind))
    draft.take_if(flag, {})


def _take_thinking(draft: ProfileDraft) -> None:
    listed = listing(draft.settings.get("model.repo"))
    for mode, switch in (listed[0].family.thinking if listed else {}).items():
        if draft.take_if("default-chat-template-kwargs", switch):
            draft.put("serving.thinking", mode)
