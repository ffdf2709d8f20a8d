"""SGLang."""

from orchestrator import catalog
from orchestrator.engines import adapters, common, sglang_transfer
from orchestrator.engines.arguments import flag_words, given
from orchestrator.engines.base import API_KEY, Command, Launch, Setting, SizeSuffixes
from orchestrator.engines.common import above_one, chosen
from orchestrator.engines.flags import by_version, has_data, is_before, table_for
from orchestrator.engines.task import proven_task, task
from orchestrator.findings import Finding, Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.engine_traits import BENCH_RESULT, EngineTraits
from orchestrator.spec.placeholders import FABRIC_ADDRESS

TITLE = "SGLang"
VARIABLE_PREFIX = "SGLANG_"
RUNNING_GAUGE = "sglang:num_running_reqs"
WAITING_GAUGE = "sglang:num_queue_reqs"
# Selects one series: every pipeline stage reports the same queue, and each priority a part of it again.
_ONCE = '{pp_rank=~"0|",priority=~""}'
METRICS = {
    "queue": [WAITING_GAUGE + _ONCE],
    "time_to_first_token_seconds": ["sglang:time_to_first_token_seconds_bucket"],
    "time_between_tokens_seconds": [
        "sglang:inter_token_latency_seconds_sum",
        "sglang:inter_token_latency_seconds_count",
    ],
    "cache_use": ["sglang:token_usage"],
    "hit_rate": ["sglang:cached_tokens_total", "sglang:prompt_tokens_total"],
    "error_rate": [
        'sglang:http_responses_total{method=~"POST",status_code=~"5.."}',
        'sglang:http_responses_total{method=~"POST"}',
    ],
}
# A request waits for the other role, or for a decoder's memory, in a queue of its own.
ROLE_METRICS = {
    "prefill": {
        "queue": [*METRICS["queue"], "sglang:num_prefill_bootstrap_queue_reqs" + _ONCE],
        # Its counters of failed handshakes also count the requests that clients give up.
        "failed_transfers": ["sglang:num_transfer_failed_reqs_total"],
    },
    "decode": {"queue": [*METRICS["queue"], "sglang:num_decode_prealloc_queue_reqs" + _ONCE]},
}
# No variable holds its key, and it reads a config file only if the name ends in .yaml.
KEY_SECRET = f"{API_KEY}.yaml"
KEY_IN_CONFIG: str | None = "api-key"
SIZE_SUFFIXES = SizeSuffixes(decimal=("k", "M", "G", "T"), binary=("Ki", "Mi", "Gi", "Ti"))
# Any other name, an adapter's own too, is answered by the model without an adapter.
ADAPTER_NAME = "{model}:{adapter}"
# Its /health generates a token, which is too much to ask each second.
HEALTH_PATH = "/v1/models"
LONGER_CONTEXT_VARIABLE = "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"
FIRST_FOR_CUDA_13 = (0, 5, 22)
FIRST_TO_REFINE_BLOCKS = (1, 0, 0)
MEMORY_MODEL = "sglang"
GROUPS_SHARE_EXPERTS = False

DEFAULT_MEMORY_FRACTION = 0.8
# The oldest release that was seen to mask its key in the log, and to ask for it on its websocket.
FIRST_TO_GUARD_KEY = (1, 0, 1)
# The oldest releases in which these flags were seen.
FIRST_WITH_ATTN_DP_SIZE = FIRST_WITH_LOG_FILTER = FIRST_WITH_MEDIA_HOSTS = (0, 5, 22)
FIRST_WITH_LOCAL_MEDIA_SWITCH = (1, 0, 1)
# In 1.0.1 these read a client's path themselves, whatever --allow-local-media-files says.
OPEN_LOCAL_FILES = ("Inkling2ForConditionalGeneration", "Inkling2LoopForConditionalGeneration")
# In 1.0.1 a text's vector is always that of its first token, whatever the checkpoint says.
POOLS_FIRST_TOKEN = ("BertModel", "XLMRobertaModel")
# SGLang never asks for its key on /health and /health_generate. Without this, each of them runs the model.
NO_HEALTH_TOKEN = "SGLANG_DIAG_BYPASS_HEALTH_GENERATE"
# With data-parallel attention, SGLang takes these ports above the one in --dist-init-addr.
ATTENTION_PORT_OFFSETS = (1, 2, 3, 4, 5, 6, 13)

OWNED: dict[str, str | None] = {
    "model-path": "model.repo",
    "revision": "model.revision",
    "download-dir": "storage.weights",
    "host": "serving.bind",
    "port": "serving.port",
    "api-key": "serving.api_key",
    "ssl-keyfile": "gateway",
    "ssl-certfile": "gateway",
    "config": "engine.args",
    **dict.fromkeys(("nnodes", "node-rank", "dist-init-addr", "base-gpu-id", "gpu-id-step"), "nodes"),
    # Probes need HTTP.
    "grpc-mode": None,
    "smg-grpc-mode": None,
}
# Without one of these, SGLang would ask for no key, fetch from any host or open any file.
KEPT = (*OWNED, "allowed-media-domains", "allowed-local-media-paths")

transfer = sglang_transfer.transfer


def traits(loaded: LoadedProfile) -> EngineTraits:
    is_before_1_0 = is_before(loaded.profile.engine.version, (1, 0, 0))
    module = "sglang.bench_serving" if is_before_1_0 else "sglang.benchmark.server_traffic"
    bench = ["python3", "-m", module, "--tokenize-prompt", "--output-file", BENCH_RESULT]
    return EngineTraits(
        progress_metrics=[
            "sglang:generation_tokens_total",
            "sglang:realtime_tokens_total",
            "sglang:num_used_tokens",
        ],
        cache_size_pattern=r"max_total_num_tokens=(\d+)",
        cache_gib_pattern="Cache is allocated",
        calls_itself=True,
        bench_command=[*bench, "--backend=sglang", "--dataset-name=random-ids", "--random-range-ratio=1"],
    )


def memory_fraction(loaded: LoadedProfile) -> float:
    return loaded.profile.serving.memory_fraction or DEFAULT_MEMORY_FRACTION


def attention_groups(loaded: LoadedProfile) -> int:
    """How many data-parallel groups share their experts. To SGLang they are one tensor-parallel group."""
    parallel = loaded.profile.parallel
    return parallel.data if parallel.expert else 1


def settings(loaded: LoadedProfile) -> list[Setting]:
    serving = loaded.profile.serving
    start_limit = common.start_limit_seconds(loaded)
    # SGLang divides its limit among the attention groups.
    sequences = serving.max_sequences and serving.max_sequences * attention_groups(loaded)
    no_prefix_cache = None if serving.prefix_caching is None else not serving.prefix_caching
    chunk_size = -1 if serving.chunked_prefill is False else None
    tool_parser = common.tool_parser(loaded) or ("auto" if serving.tool_calls else None)
    reasoning_parser = common.reasoning_parser(loaded) or ("auto" if serving.reasoning else None)
    cache_type = {"fp8": "fp8_e4m3"}.get(serving.kv_cache_dtype)
    text_only = _text_only_flag(loaded)
    quiet = loaded.profile.gateway and not is_before(loaded.profile.engine.version, FIRST_WITH_LOG_FILTER)
    frames = common.video_frames(loaded)
    return chosen(
        [
            *_parallel(loaded),
            *_pooling(loaded),
            Setting("serving.max_context", "context-length", serving.max_context),
            Setting("serving.max_sequences", "max-running-requests", sequences),
            Setting("serving.memory_fraction", "mem-fraction-static", memory_fraction(loaded)),
            Setting("serving.kv_cache_dtype", "kv-cache-dtype", cache_type),
            Setting("serving.prefix_caching", "disable-radix-cache", no_prefix_cache),
            Setting("serving.chunked_prefill", "chunked-prefill-size", chunk_size),
            Setting("serving.tool_calls", "tool-call-parser", tool_parser),
            Setting("serving.reasoning", "reasoning-parser", reasoning_parser),
            *([Setting("serving.text_only", text_only, True)] if text_only else []),
            *common.shared_settings(loaded, "limit-mm-data-per-request"),
            Setting(
                "serving.max_video_frames", "mm-process-config", frames and {"video": {"max_frames": frames}}
            ),
            common.media_hosts(loaded, FIRST_WITH_MEDIA_HOSTS),
            *_no_local_media(loaded),
            *_eagle(loaded),
            *sglang_transfer.settings(loaded),
            Setting("serving.adapters", "enable-lora", bool(serving.adapters) or None),
            Setting(
                "gateway.keys", "stream-response-default-include-usage", common.has_named_keys(loaded) or None
            ),
            # Draining reads the gauges.
            Setting("rollout.drain_seconds", "enable-metrics", True),
            Setting(None, "device", "cpu" if loaded.profile.hardware.accelerator == "cpu" else None),
            Setting(None, "uvicorn-access-log-exclude-prefixes", common.POLLED if quiet else None),
            # A rank that loads or compiles slowly must not look dead to the others.
            Setting(None, "dist-timeout", start_limit),
        ]
    )


def _parallel(loaded: LoadedProfile) -> list[Setting]:
    parallel = loaded.profile.parallel
    groups = attention_groups(loaded)
    if groups == 1:
        data = [Setting("parallel.data", "dp-size", above_one(parallel.data))]
    elif is_before(loaded.profile.engine.version, FIRST_WITH_ATTN_DP_SIZE):
        data = [
            Setting("parallel.data", "dp-size", groups),
            Setting("parallel.data", "enable-dp-attention", True),
        ]
    else:
        data = [Setting("parallel.data", "attn-dp-size", groups)]
    return [
        Setting("parallel.tensor", "tp-size", parallel.tensor * groups),
        Setting("parallel.pipeline", "pp-size", above_one(parallel.pipeline)),
        *data,
        Setting("parallel.expert", "ep-size", parallel.tensor * groups if parallel.expert else None),
    ]


def _pooling(loaded: LoadedProfile) -> list[Setting]:
    """The flags of a model that embeds or ranks. A decoder that ranks, as Qwen3's does, has to generate."""
    model = catalog.model(loaded)
    is_decoder = model and (model.architecture or "").endswith(("ForCausalLM", "ForConditionalGeneration"))
    if proven_task(loaded).generates or (task(loaded) == "rerank" and is_decoder):
        return []
    return [
        Setting("serving.task", "is-embedding", True),
        # In an encoder a token's state depends on later ones, so no prefix can be reused or read by itself.
        Setting(None, "disable-radix-cache", True),
        Setting(None, "chunked-prefill-size", -1),
    ]


def _no_local_media(loaded: LoadedProfile) -> list[Setting]:
    """Keep clients from naming the node's files, unless engine.args opens some folders to them."""
    has_switch = not is_before(loaded.profile.engine.version, FIRST_WITH_LOCAL_MEDIA_SWITCH)
    if not has_switch or given(loaded).get("allowed-local-media-paths"):
        return []
    return [Setting(None, "allow-local-media-files", False)]


def _eagle(loaded: LoadedProfile) -> list[Setting]:
    speculative = loaded.profile.serving.speculative
    if speculative is None:
        return []
    # One chain of drafts, as in vLLM. SGLang counts the token that the model itself adds.
    return [
        Setting("serving.speculative", "speculative-algorithm", "EAGLE3"),
        Setting("serving.speculative", "speculative-num-steps", speculative.tokens),
        Setting(None, "speculative-eagle-topk", 1),
        Setting(None, "speculative-num-draft-tokens", speculative.tokens + 1),
    ]


def _text_only_flag(loaded: LoadedProfile) -> str | None:
    """The flag for serving.text_only. --language-model-only stops any model that is not on its short list."""
    if not loaded.profile.serving.text_only or ((model := catalog.model(loaded)) and not model.multimodal):
        return None
    if _skips_encoder(loaded) or not table_for(loaded).has("disable-multimodal"):
        return "language-model-only"
    return "disable-multimodal"


def _skips_encoder(loaded: LoadedProfile) -> bool:
    model, flag = catalog.model(loaded), table_for(loaded).flags.get("language-model-only")
    return bool(model and flag and model.architecture in flag["architectures"])


def limits(loaded: LoadedProfile) -> list[Finding]:
    version = loaded.profile.engine.version
    findings = [*_missing_protections(loaded), *_pooling_limits(loaded), *_adapter_limits(loaded)]
    if _text_only_flag(loaded) == "language-model-only" and not _skips_encoder(loaded):
        model = catalog.model(loaded)
        architecture = model and model.architecture
        message = (
            f"SGLang {version} can leave out the vision encoder of only a few models,"
            f" and {architecture or 'this one'} is not known to be among them"
        )
        fix = "Use SGLang 1.0.1 or later, or replace text_only with max_images: 0 and max_videos: 0."
        severity = by_version(loaded) if architecture and has_data("sglang", version) else "warning"
        findings.append(loaded.finding("unsupported-setting", "serving.text_only", message, fix, severity))
    if ":" in common.model_name(loaded):
        message = "SGLang refuses a model name with a colon, which it keeps for naming LoRA adapters"
        fix = "Set serving.model_name to a name without one."
        findings.append(loaded.finding("unsupported-setting", "serving.model_name", message, fix))
    if any(":" in alias for alias in loaded.profile.serving.aliases):
        message = "SGLang would take an alias with a colon for the name of a LoRA adapter"
        findings.append(loaded.finding("unsupported-setting", "serving.aliases", message, "Drop the colon."))
    return findings


def _pooling_limits(loaded: LoadedProfile) -> list[Finding]:
    model = catalog.model(loaded)
    if not (
        model and model.traits and model.traits.pools_by_mean and model.architecture in POOLS_FIRST_TOKEN
    ):
        return []
    message = (
        "this model's vector is the mean of its tokens', and SGLang would give the first token's instead"
    )
    return [loaded.finding("unsupported-task", "engine.name", message, "Use vLLM.")]


def _adapter_limits(loaded: LoadedProfile) -> list[Finding]:
    names = sorted(loaded.profile.serving.adapters)
    if not names:
        return []
    if task(loaded) == "rerank":
        message = "SGLang's /v1/rerank takes no adapter, and would rank without it"
        return [loaded.finding("unsupported-setting", "serving.adapters", message, "Use vLLM.")]
    message = f"SGLang answers a request for {names[0]} with the base model, although it lists that name"
    fix = f"Have clients ask for {ADAPTER_NAME.format(model=common.model_name(loaded), adapter=names[0])}."
    return [loaded.finding("adapter-name", "serving.adapters", message, fix, "warning")]


def _missing_protections(loaded: LoadedProfile) -> list[Finding]:
    version = loaded.profile.engine.version
    findings = []
    if is_before(version, FIRST_WITH_LOCAL_MEDIA_SWITCH):
        message = f"SGLang {version} opens any image file of the node that a client names"
        findings += common.open_media(loaded, "engine.version", message, "Use SGLang 1.0.1 or later.")
    elif (model := catalog.model(loaded)) and model.architecture in OPEN_LOCAL_FILES:
        message = f"SGLang's code for {model.architecture} opens any image file that a client names"
        findings += common.open_media(loaded, "model", message, "Set serving.text_only.")
    if common.asks_for_key(loaded) and is_before(version, FIRST_TO_GUARD_KEY):
        message = f"SGLang {version} does not ask for the key on its websocket, /v1/realtime"
        fix = "Use SGLang 1.0.1 or later, or a gateway."
        findings.append(loaded.finding("exposed-routes", "serving.api_key", message, fix))
        message = f"SGLang {version} writes its API key to its start-up log"
        fix = (
            "Use SGLang 1.0.1 or later, or a gateway. `m3deploy logs` masks the key; `docker logs` does not."
        )
        findings.append(loaded.finding("key-in-log", "serving.api_key", message, fix, "warning"))
    return findings


def command(loaded: LoadedProfile, launch: Launch) -> Command:
    is_head = launch.rank == 0
    with_key = is_head and launch.with_key
    rendezvous, rendezvous_ports = _rendezvous(loaded, launch)
    bootstrap_port = launch.transfer_port if loaded.profile.role == "prefill" else None
    head_ports = [*rendezvous_ports, bootstrap_port] if bootstrap_port else rendezvous_ports
    is_on_fabric = launch.nodes > 1 or common.has_role(loaded)
    flags = [
        Setting(None, "served-model-name", launch.model_name),
        # The other ranks run a stub that passes any health check, so it is shown to nobody.
        Setting(None, "host", launch.bind if is_head else "127.0.0.1"),
        Setting(None, "port", launch.port),
        Setting(None, "config", f"{launch.secret_folder}/{KEY_SECRET}" if with_key else None),
        *settings(loaded),
        Setting(None, "speculative-draft-model-path", launch.draft_folder),
        Setting(None, "disaggregation-bootstrap-port", bootstrap_port),
        *adapters.folders_flag("lora-paths", launch),
        *rendezvous,
    ]
    program = ["python3", "-m", "sglang.launch_server", "--model-path", launch.model_folder]
    return Command(
        argv=[*program, *flag_words(loaded, chosen(flags), KEPT)],
        env={
            **common.OFFLINE,
            "SGLANG_WARMUP_TIMEOUT": str(common.start_limit_seconds(loaded)),
            "SGLANG_HOST_IP": FABRIC_ADDRESS if is_on_fabric else "127.0.0.1",
            **({NO_HEALTH_TOKEN: "1"} if with_key else {}),
        },
        secret_env={},
        serves_http=is_head,
        ports=[launch.port, *(head_ports if is_head else [])],
        secrets=[KEY_SECRET] if with_key else [],
        files={},
    )


def _rendezvous(loaded: LoadedProfile, launch: Launch) -> tuple[list[Setting], list[int]]:
    """How the ranks find each other, and the ports that the head opens for that."""
    port, groups = launch.rendezvous_port, attention_groups(loaded)
    ports = [port, *(port + offset for offset in ATTENTION_PORT_OFFSETS if groups > 1)]
    if launch.nodes == 1:
        # By default these ports follow from --port, and those of neighbouring replicas would overlap.
        return ([Setting(None, "dist-init-addr", f"127.0.0.1:{port}")], ports) if groups > 1 else ([], [])
    if loaded.profile.parallel.data > groups:
        message = "across nodes, SGLang has data parallelism only with experts shared between the groups"
        fix = "Set parallel.expert: true, or use `replicas` in place of parallel.data."
        raise Refusal(loaded.finding("unsupported-setting", "parallel.data", message, fix))
    head = f"[{launch.head_address}]" if launch.is_ipv6 else launch.head_address
    flags = [
        Setting(None, "nnodes", launch.nodes),
        Setting(None, "node-rank", launch.rank),
        Setting(None, "dist-init-addr", f"{head}:{port}"),
    ]
    return flags, ports
