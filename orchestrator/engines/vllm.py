"""vLLM, and the vendors' ports that keep its command line."""

import re

from orchestrator import catalog
from orchestrator.engines import adapters, common, vllm_transfer
from orchestrator.engines.arguments import flag_values, flag_words, given
from orchestrator.engines.base import API_KEY, Command, Launch, Setting, SizeSuffixes
from orchestrator.engines.common import above_one, chosen
from orchestrator.engines.flags import is_before
from orchestrator.engines.task import proven_task
from orchestrator.findings import Finding, Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resources import PACKAGE
from orchestrator.spec.engine_traits import BENCH_RESULT, EngineTraits
from orchestrator.spec.layout import VLLM_ACCESS
from orchestrator.spec.placeholders import FABRIC_ADDRESS

TITLE = "vLLM"
VARIABLE_PREFIX = "VLLM_"
RUNNING_GAUGE = "vllm:num_requests_running"
WAITING_GAUGE = "vllm:num_requests_waiting"
METRICS = {
    "queue": [WAITING_GAUGE],
    "time_to_first_token_seconds": ["vllm:time_to_first_token_seconds_bucket"],
    "time_between_tokens_seconds": [
        "vllm:inter_token_latency_seconds_sum",
        "vllm:inter_token_latency_seconds_count",
    ],
    "cache_use": ["vllm:kv_cache_usage_perc"],
    "hit_rate": ["vllm:prefix_cache_hits_total", "vllm:prefix_cache_queries_total"],
    "error_rate": [
        'http_requests_total{method=~"POST",status=~"5.."}',
        'http_requests_total{method=~"POST"}',
    ],
}
ROLE_METRICS = {
    "decode": {
        # Requests of which it computed at most 500 tokens, and all with n=1. The router prefills no others.
        "own_prompts": [
            'vllm:request_prefill_kv_computed_tokens_bucket{le=~"500|500[.]0"}',
            'vllm:request_params_n_bucket{le=~"1|1[.]0"}',
        ],
        "failed_transfers": ["vllm:nixl_num_failed_transfers_total"],
    },
}
KEY_SECRET = API_KEY
KEY_IN_CONFIG: str | None = None
SIZE_SUFFIXES = SizeSuffixes(decimal=("k", "m", "g", "t"), binary=("K", "M", "G", "T"))
ADAPTER_NAME = "{adapter}"
HEALTH_PATH = "/health"
LONGER_CONTEXT_VARIABLE = "VLLM_ALLOW_LONG_MAX_MODEL_LEN"
FIRST_FOR_CUDA_13 = (0, 24, 0)
FIRST_TO_REFINE_BLOCKS = (0, 29, 0)
MEMORY_MODEL = "vllm"
GROUPS_SHARE_EXPERTS = True

DEFAULT_MEMORY_FRACTION = 0.92
# Where the device's memory is the host's too.
UNIFIED_MEMORY_FRACTION = 0.8
# Of rollout.stop_seconds, what is kept for the workers to exit after the last request.
EXIT_SECONDS = 5
# The oldest release in which the flags of `_defaults` were seen.
FIRST_WITH_DEFAULTS = (0, 20, 0)
# The oldest in which both the list of media hosts and the switch for redirects were seen.
FIRST_TO_LIMIT_MEDIA = (0, 11, 2)
FIRST_TO_REFUSE_MEDIA_OPTIONS = (0, 31, 0)
# What --max-lora-rank takes from its default up.
LORA_RANKS = (16, 32, 64, 128, 256, 320, 512)
# Each takes device memory. Requests for more adapters than this wait their turn.
MOST_ADAPTERS_AT_ONCE = 4
RUST_FRONTEND = "VLLM_USE_RUST_FRONTEND"

OWNED: dict[str, str | None] = {
    "model": "model.repo",
    "revision": "model.revision",
    "hf-token": "model.token",
    "download-dir": "storage.weights",
    "host": "serving.bind",
    "uds": "serving.bind",
    "port": "serving.port",
    "api-key": "serving.api_key",
    "ssl-keyfile": "gateway",
    "ssl-certfile": "gateway",
    "config": "engine.args",
    **dict.fromkeys(("nnodes", "node-rank", "master-addr", "master-port", "headless"), "nodes"),
    **dict.fromkeys(
        (
            "data-parallel-size-local",
            "data-parallel-start-rank",
            "data-parallel-rank",
            "data-parallel-address",
            "data-parallel-rpc-port",
            "data-parallel-hybrid-lb",
            "data-parallel-external-lb",
            "data-parallel-multi-port-external-lb",
        ),
        "parallel.data",
    ),
    # Probes need HTTP, and draining needs the metrics.
    "grpc": None,
    "disable-log-stats": None,
}
# Without one of these, vLLM would listen on every address, fetch from any host or answer any web page.
KEPT = (*OWNED, "allowed-media-domains", "allowed-origins")

transfer = vllm_transfer.transfer


def traits(loaded: LoadedProfile) -> EngineTraits:
    bench = ["vllm", "bench", "serve", "--ignore-eos", "--save-result", "--result-filename", BENCH_RESULT]
    return EngineTraits(
        progress_metrics=[
            "vllm:generation_tokens_total",
            "vllm:prompt_tokens_total",
            "vllm:kv_cache_usage_perc",
        ],
        cache_size_pattern=r"KV cache size: ([\d,]+) tokens",
        cache_gib_pattern="Available KV cache memory",
        calls_itself=False,
        bench_command=[*bench, "--dataset-name=random", "--random-range-ratio=0", "--num-warmups=1"],
    )


def memory_fraction(loaded: LoadedProfile) -> float:
    usual = UNIFIED_MEMORY_FRACTION if catalog.has_unified_memory(loaded) else DEFAULT_MEMORY_FRACTION
    return loaded.profile.serving.memory_fraction or usual


def settings(loaded: LoadedProfile) -> list[Setting]:
    profile = loaded.profile
    serving, parallel = profile.serving, profile.parallel
    tool_parser = common.tool_parser(loaded)
    eagle = serving.speculative and {"method": "eagle3", "num_speculative_tokens": serving.speculative.tokens}
    return chosen(
        [
            Setting("parallel.tensor", "tensor-parallel-size", parallel.tensor),
            Setting("parallel.pipeline", "pipeline-parallel-size", above_one(parallel.pipeline)),
            Setting("parallel.data", "data-parallel-size", above_one(parallel.data)),
            Setting("parallel.expert", "enable-expert-parallel", parallel.expert or None),
            Setting("serving.task", "runner", None if proven_task(loaded).generates else "pooling"),
            Setting("serving.max_context", "max-model-len", serving.max_context),
            Setting("serving.max_sequences", "max-num-seqs", serving.max_sequences),
            # Always given, because its default changes between releases.
            Setting("serving.memory_fraction", "gpu-memory-utilization", memory_fraction(loaded)),
            Setting("serving.kv_cache_dtype", "kv-cache-dtype", {"fp8": "fp8"}.get(serving.kv_cache_dtype)),
            Setting("serving.prefix_caching", "enable-prefix-caching", serving.prefix_caching),
            Setting("serving.chunked_prefill", "enable-chunked-prefill", serving.chunked_prefill),
            Setting("serving.tool_calls", "enable-auto-tool-choice", bool(tool_parser) or None),
            Setting("serving.tool_calls", "tool-call-parser", tool_parser),
            Setting("serving.reasoning", "reasoning-parser", common.reasoning_parser(loaded)),
            Setting("serving.text_only", "language-model-only", serving.text_only or None),
            *common.shared_settings(loaded, "limit-mm-per-prompt"),
            *_video_frames(loaded),
            common.media_hosts(loaded, FIRST_TO_LIMIT_MEDIA),
            # Left alone, vLLM lets any web page read its answers.
            Setting(None, "allowed-origins", []),
            Setting("gateway.keys", "enable-force-include-usage", common.has_named_keys(loaded) or None),
            Setting("serving.speculative", "speculative-config", eagle),
            *_lora(loaded),
            *vllm_transfer.settings(loaded),
            *_defaults(loaded),
        ]
    )


def _lora(loaded: LoadedProfile) -> list[Setting]:
    if not (count := len(loaded.profile.serving.adapters)):
        return []
    needed = adapters.highest_rank(loaded)
    return [
        Setting("serving.adapters", "enable-lora", True),
        Setting(None, "max-lora-rank", next((rank for rank in LORA_RANKS if rank >= needed), LORA_RANKS[-1])),
        Setting(None, "max-loras", min(count, MOST_ADAPTERS_AT_ONCE)),
    ]


def _video_frames(loaded: LoadedProfile) -> list[Setting]:
    """The two flags that shorten videos: one for vLLM's trial as it starts, and one for its clients'."""
    frames, videos = common.video_frames(loaded), loaded.profile.serving.max_videos
    if frames is None:
        return []
    at_start = {"num_frames": frames} | ({"count": videos} if videos else {})
    # A model's own loader, such as M3's, may ignore num_frames. This one spreads them over the video.
    loader = {"video_backend": "opencv", "num_frames": frames}
    model = catalog.model(loaded)
    vision = model.family.vision if model else None
    return [
        Setting(None, "limit-mm-per-prompt", {"video": at_start}),
        Setting("serving.max_video_frames", "media-io-kwargs", {"video": loader}),
        Setting(None, "media-io-kwargs", {"video": {"fps": vision.frames_per_second}} if vision else None),
    ]


def _defaults(loaded: LoadedProfile) -> list[Setting]:
    profile = loaded.profile
    if is_before(profile.engine.version, FIRST_WITH_DEFAULTS):
        return []
    return [
        # Without it, SIGTERM aborts the requests that are running.
        Setting(None, "shutdown-timeout", max(0, profile.rollout.stop_seconds - EXIT_SECONDS)),
        Setting(
            None, "disable-access-log-for-endpoints", ",".join(common.POLLED) if profile.gateway else None
        ),
    ]


def limits(loaded: LoadedProfile) -> list[Finding]:
    serving = loaded.profile.serving
    findings = _missing_protections(loaded)
    if "VLLM_API_KEY" in loaded.profile.engine.env:
        message = "with a key in engine.env, m3deploy's own probes would be turned away"
        findings.append(
            loaded.finding("flag-owned", "engine.env.VLLM_API_KEY", message, "Use serving.api_key.")
        )
    for name, adapter in serving.adapters.items():
        if re.search("[,=]", adapter.path or loaded.profile.storage.weights or ""):
            message = f"vLLM cannot load the adapter {name} from a folder with , or = in its path"
            key = f"serving.adapters.{name}"
            findings.append(loaded.finding("unsupported-setting", key, message, "Rename the folder."))
    for key, wanted, parser in (
        ("tool_calls", serving.tool_calls, common.tool_parser(loaded)),
        ("reasoning", serving.reasoning, common.reasoning_parser(loaded)),
    ):
        if wanted and not parser:
            message = f"serving.{key} is true, but the catalog names no vLLM parser for this model"
            fix = f"Name the parser, as the model's card gives it: `{key}: NAME`."
            findings.append(loaded.finding("unsupported-setting", f"serving.{key}", message, fix))
    return findings


def _missing_protections(loaded: LoadedProfile) -> list[Finding]:
    engine = loaded.profile.engine
    findings = []
    if is_before(engine.version, FIRST_TO_LIMIT_MEDIA):
        message = f"vLLM {engine.version} is not known to keep a client's image URLs to serving.media_hosts"
        findings += common.open_media(loaded, "engine.version", message, "Use vLLM 0.11.2 or later.")
    if _has_rust_frontend(loaded):
        key, fix = f"engine.env.{RUST_FRONTEND}", f"Remove {RUST_FRONTEND}."
        message = "vLLM's Rust frontend is not known to keep a client's image URLs to serving.media_hosts"
        findings += common.open_media(loaded, key, message, fix)
        if common.asks_for_key(loaded):
            message = "vLLM's Rust frontend cannot load the middleware that asks for the key on every route"
            findings.append(loaded.finding("exposed-routes", key, message, f"{fix} Or add a gateway."))
    if common.asks_for_key(loaded) and given(loaded).get("grpc-port"):
        message = "the middleware that asks for the key does not see what comes to --grpc-port"
        findings.append(loaded.finding("exposed-routes", "engine.args.grpc-port", message, "Remove it."))
    return findings


def command(loaded: LoadedProfile, launch: Launch) -> Command:
    is_head = launch.rank == 0
    rendezvous, rendezvous_ports = _rendezvous(loaded, launch)
    listening = [Setting(None, "host", launch.bind), Setting(None, "port", launch.port)]
    names = [launch.model_name, *sorted(set(loaded.profile.serving.aliases))]
    flags = [
        Setting(None, "served-model-name", names if len(names) > 1 else launch.model_name),
        *(listening if is_head else [Setting(None, "headless", True)]),
        *(_with_draft(setting, launch) for setting in settings(loaded)),
        *adapters.folders_flag("lora-modules", launch),
        *rendezvous,
    ]
    words = flag_words(loaded, flags, KEPT, leave_out=() if is_head else ("api-server-count",))
    with_key = is_head and launch.with_key
    middlewares = ",".join(_middlewares(loaded, with_key)) if is_head else ""
    # With -I, none of engine.files, which lie beside it, can hide a module.
    starter = ["python3", "-I", f"{launch.files_folder}/{VLLM_ACCESS}", middlewares] if middlewares else []
    return Command(
        argv=[*starter, "vllm", "serve", launch.model_folder, *words],
        env=_env(loaded, launch),
        secret_env={"VLLM_API_KEY": KEY_SECRET} if with_key else {},
        serves_http=is_head,
        ports=[*([launch.port, *rendezvous_ports] if is_head else []), *vllm_transfer.ports(loaded, launch)],
        secrets=[KEY_SECRET] if with_key else [],
        files={VLLM_ACCESS: (PACKAGE / "engines/vllm_access.py").read_text("utf-8")} if starter else {},
    )


def _middlewares(loaded: LoadedProfile, with_key: bool) -> list[str]:
    """The classes in vllm_access.py that see each request, in that order."""
    if _has_rust_frontend(loaded) and not with_key:
        return []
    names = ["RequireKey" if with_key else "RefusePages"]
    trusts_clients = is_before(loaded.profile.engine.version, FIRST_TO_REFUSE_MEDIA_OPTIONS)
    if trusts_clients and _limits_frames(loaded):
        names.append("RefuseMediaOptions")
    return names


def _limits_frames(loaded: LoadedProfile) -> bool:
    """Whether vLLM sets aside memory for short videos only, by serving.max_video_frames or by engine.args."""
    match flag_values(loaded, _video_frames(loaded), KEPT).get("limit-mm-per-prompt"):
        case {"video": {"num_frames": _}}:
            return True
    return False


def _has_rust_frontend(loaded: LoadedProfile) -> bool:
    return loaded.profile.engine.env.get(RUST_FRONTEND, "0") != "0"


def _with_draft(setting: Setting, launch: Launch) -> Setting:
    if setting.key != "serving.speculative":
        return setting
    return setting._replace(value={**setting.value, "model": launch.draft_folder})


def _rendezvous(loaded: LoadedProfile, launch: Launch) -> tuple[list[Setting], list[int]]:
    """How the ranks of a replica that spans nodes find each other, and the ports that its head opens."""
    if launch.nodes == 1:
        return [], []
    parallel = loaded.profile.parallel
    group_size = parallel.tensor * parallel.pipeline
    master_port, rpc_port = launch.rendezvous_port, launch.rendezvous_port + 1
    flags: dict[str, str | int | None] = {}
    ports = []
    if parallel.data > 1:
        flags |= {"data-parallel-address": launch.head_address, "data-parallel-rpc-port": rpc_port}
        ports.append(rpc_port)
    if launch.devices_here % group_size == 0:
        groups_here = launch.devices_here // group_size
        # On the head, even a start rank of 0 would switch vLLM to hybrid load balancing.
        start_rank = launch.rank * groups_here or None
        flags |= {"data-parallel-size-local": groups_here, "data-parallel-start-rank": start_rank}
    elif group_size % launch.devices_here == 0:
        _require_multiprocessing(loaded)
        flags |= {
            "distributed-executor-backend": "mp",
            "nnodes": launch.nodes,
            "node-rank": launch.rank,
            "master-addr": launch.head_address,
            "master-port": master_port,
        }
        ports.append(master_port)
    else:
        message = (
            f"vLLM cannot lay data-parallel groups of {group_size} devices"
            f" over nodes that give {launch.devices_here} each"
        )
        fix = "Make tensor x pipeline a divisor or a multiple of each node's share."
        raise Refusal(loaded.finding("unsupported-setting", "parallel", message, fix))
    return chosen([Setting(None, flag, value) for flag, value in flags.items()]), sorted(ports)


def _require_multiprocessing(loaded: LoadedProfile) -> None:
    for flag in ("distributed-executor-backend", "data-parallel-backend"):
        if given(loaded).get(flag, "mp") != "mp":
            message = f"--{flag} must be mp in a replica that spans nodes: m3deploy starts no Ray cluster"
            raise Refusal(loaded.finding("flag-conflict", ("engine", "args", flag), message, "Remove it."))


def _env(loaded: LoadedProfile, launch: Launch) -> dict[str, str]:
    return {
        **common.OFFLINE,
        **vllm_transfer.env(loaded, launch),
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_ENGINE_READY_TIMEOUT_S": str(common.start_limit_seconds(loaded)),
        # Left alone, vLLM opens its unauthenticated inner sockets on the address of the default route.
        "VLLM_HOST_IP": FABRIC_ADDRESS if launch.nodes > 1 else "127.0.0.1",
        # vLLM checks only the first URL, so a redirect would lead to any host.
        "VLLM_MEDIA_URL_ALLOW_REDIRECTS": "0",
    }
