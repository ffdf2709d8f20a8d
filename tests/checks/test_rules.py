import pytest

from orchestrator import checks
from orchestrator.profile.layers import bundled_names
from orchestrator.profile.load import load_profile
from orchestrator.profile.lockfile import Lock, lock_text
from tests.checks.cases import MODELS, SGLANG, bundled, found, other
from tests.profile.texts import PARENT, load

DIGEST = f"sha256:{'0' * 64}"
PINNED, OWN_IMAGE = f"engine.image=example/sglang@{DIGEST}", f"engine.image=example/engine@{DIGEST}"
MXFP4, ANY_MOE = "m3-mxfp4-mi355x", "engine.args.moe-backend=null"
NVFP4, TRTLLM = "m3-nvfp4-b200", "engine.env.VLLM_FLASHINFER_ALLREDUCE_BACKEND=trtllm"
H200, AMD, ASCEND = "m3-bf16-h200", "m3-mxfp8-mi300x", "m3-int8-ascend910b"
FP8_INDEX = "engine.args.attention_config.indexer_kv_dtype=fp8"
DRAFT = "serving.speculative.draft=Inferact/MiniMax-M3-EAGLE3-GQA"
PINS = {"unpinned-revision", "unpinned-image"}


@pytest.mark.parametrize("name", bundled_names())
def test_every_bundled_profile_is_valid_and_fits(name):
    loaded = load_profile(name)
    findings, deployment = checks.check(loaded)
    warnings = {finding.code for finding in findings if finding.severity != "note"} - {
        *PINS,
        "kv-cache-tight",
    }
    assert warnings == ({"no-recipe"} if name.startswith("m3-") and "910b" in name else set())
    assert not [finding for finding in findings if finding.severity == "error"]
    for pool in loaded.pools:
        assert deployment.spec["pools"][pool.pool]["estimated_kv_tokens"] == checks.fit(pool).tokens
        assert checks.fit(pool).fits is True


@pytest.mark.parametrize(
    ("name", "sets", "code", "cause"),
    [
        (H200, "hardware.accelerator=h100", "weights-do-not-fit", "99.7 GiB of each NVIDIA H100"),
        (H200, "parallel.tensor=4", "weights-do-not-fit", "H200"),
        (H200, "hardware.accelerator=b200 parallel.tensor=4", "weights-do-not-fit", "B200"),
        ("m3-bf16-ascend910b", "parallel.data=1", "weights-do-not-fit", "910B"),
        (
            "m3-bf16-ascend910b",
            "parallel.data=1 parallel.tensor=4 hardware.devices_per_node=4",
            "weights-do-not-fit",
            "Ascend 910B, which has 64.0 GiB",
        ),
        (ASCEND, "hardware.memory_mib=32768", "weights-do-not-fit", "32.0 GiB"),
        (H200, "serving.max_context=1M", "kv-cache-too-small", "needs 44.2 GiB"),
        (H200, "serving.max_context=1M serving.kv_cache_dtype=fp8", "kv-cache-too-small", "needs 29.2 GiB"),
        (H200, "serving.max_context=null", "kv-cache-too-small", "serving.max_context is not set"),
        (f"{H200}-sglang", "serving.max_context=1M", "kv-cache-too-small", "needs 44.2 GiB"),
        (f"{H200}-sglang", "serving.memory_fraction=0.68", "weights-do-not-fit", "a fraction of 0.68"),
        (
            "m3-mxfp8-h100",
            "parallel.tensor=1 parallel.data=8 parallel.expert=true",
            "weights-do-not-fit",
            "H100",
        ),
        ("m3-mxfp8-h200", "parallel.tensor=1 parallel.data=8 parallel.expert=true", "kv-cache-too-small", ""),
        (H200, "engine.args.block-size=32", "block-size", "128, not 32"),
        (H200, "engine.args.block-size=null", "block-size", "default"),
        (H200, "engine.version=0.35.0 engine.args.block_size=32", "block-size", "128, not 32"),
        (H200, "parallel.tensor=6", "tp-divisibility", "64 attention heads"),
        ("m27-fp8-h200", "parallel.tensor=6", "tp-divisibility", "8 KV heads"),
        (MXFP4, "hardware.accelerator=mi300x", "moe-backend", "gfx950"),
        (MXFP4, "engine.env.VLLM_ROCM_USE_AITER=0", "moe-backend", "switched off"),
        (MXFP4, "engine.env.VLLM_ROCM_USE_AITER_MOE=0", "moe-backend", "switched off"),
        ("m3-nvfp4-gb200", f"{TRTLLM} parallel.tensor=8", "all-reduce-backend", "span nodes"),
        ("m3-nvfp4-gb200", f"{TRTLLM} parallel.tensor=8 engine.version=0.35.0", "all-reduce-backend", "span"),
        (NVFP4, f"{TRTLLM} parallel.tensor=16", "all-reduce-backend", "span nodes"),
        (NVFP4, f"{TRTLLM} parallel.data=2", "all-reduce-backend", "span nodes"),
        ("m27-fp8-h200", "hardware.accelerator=mi325x", "image-hardware", "not vllm for amd"),
        (ASCEND, "hardware.accelerator=ascend-a3", "image-hardware", "built for A2"),
        (H200, "engine.mounts=[{'source':/tmp/x,'target':/dev/shm}]", "shm", "shared memory"),
        (H200, "engine.args.tokenizer=example/model", "hub-offline", "HF_HUB_OFFLINE"),
        (H200, "engine.args.hf-config-path=example/model engine.env.HF_HUB_OFFLINE=1", "hub-offline", "hub"),
        (H200, f"engine.version=0.29.0 parallel.pipeline=2 {DRAFT}", "pipeline-draft", "0.30.0"),
        (
            ASCEND,
            f"hardware.accelerator=h200 engine.args.block-size=128 {OWN_IMAGE}",
            "quant-hardware",
            "910b",
        ),
        ("m3-mxfp8-b300-sglang", "hardware.accelerator=h200 parallel.tensor=8", "quant-hardware", "Use vLLM"),
        ("m3-mxfp8-h200", FP8_INDEX, "quant-hardware", "indexer_kv_dtype"),
        (AMD, f"engine.version=0.30.0 {FP8_INDEX}", "quant-hardware", "gfx942"),
        ("m3-bf16-ascend910b", "engine.args.quantization=ascend", "quant-mismatch", "BF16"),
        (H200, "engine.version=0.23", "engine-too-old", "0.24.0 or later"),
        (f"{H200}-sglang", "engine.version=0.5.15", "engine-too-old", "0.5.16 or later"),
        ("m3-nvfp4-b200", "engine.version=0.26.0", "engine-too-old", "garbage"),
        (ASCEND, "engine.version=0.25.0", "engine-too-old", "0.26.0rc1"),
        ("m27-fp8-h200", "engine.version=0.11.0", "engine-too-old", "0.20.0 or later"),
        ("m1-int8-h100", "engine.version=0.25.0", "engine-too-new", "after 0.23.0"),
        ("m1-int8-h100", "engine.args.quantization=null", "weights-do-not-fit", ""),
        ("m27-fp8-h200", "parallel.tensor=8", "quant-block-divisibility", "1536 / 8 = 192"),
        ("m27-fp8-h200", "parallel.data=2", "quant-block-divisibility", "1536 / 8 = 192"),
        ("m27-fp8-h200", "serving.max_context=256k", "max-len-beyond-config", "204,800"),
        (H200, "engine.args.swap-space=16", "removed-flag", "swap-space"),
        (H200, "engine.args.disable-log-requests=true", "removed-flag", "disable-log-requests"),
        (H200, "engine.args.max-model-len=4096", "flag-conflict", "serving.max_context"),
        (
            H200,
            f"hardware.accelerator=mlu590 parallel.tensor=16 {OWN_IMAGE}",
            "model-unsupported",
            "Cambricon",
        ),
        (H200, f"parallel.pipeline=2 {DRAFT}", "pipeline-draft", "EAGLE3"),
        (
            H200,
            f"{DRAFT} engine.args.speculative-config.rejection_sample_method=synthetic",
            "benchmark-only",
            "without checking",
        ),
        (AMD, "engine.args.hf-overrides.text_config.use_index_cache=true", "benchmark-only", "answers"),
        (H200, "nodes=a parallel.tensor=16", "tp-exceeds-devices", "16 devices"),
        (H200, "hardware.accelerator=h2000", "unknown-accelerator", "Did you mean h200?"),
        ("m3-mxfp8-b300", "replicas=2 serving.port=65533", "port-in-use", "65537"),
        (H200, "serving.memory_fraction=1", "out-of-memory", "context"),
        (H200, "nodes=a:8000", "port-in-use", "SSH"),
        (ASCEND, "serving.port=29501", "port-in-use", "its own ranks"),
    ],
)
def test_refused_with_the_right_cause_and_no_other(name, sets, code, cause):
    errors = found(bundled(name, sets))
    # An engine that is too old, or not the vendor's, lacks some of the profile's flags as well.
    assert [each for each in errors if each not in ("flag-value", "unsupported-setting", "open-media")] == [
        code
    ]
    assert next(iter(errors)) == code
    assert cause in errors[code]


@pytest.mark.parametrize(
    ("name", "sets", "code"),
    [
        (AMD, FP8_INDEX, "setting-ignored"),
        (AMD, "serving.kv_cache_dtype=fp8", "accuracy"),
        (AMD, "engine.env.VLLM_ROCM_QUICK_REDUCE_QUANTIZATION=INT4", "accuracy"),
        (AMD, "engine.args.attention-backend=null", "no-recipe"),
        ("m3-mxfp4-mi355x", "serving.text_only=true", "setting-ignored"),
        (H200, "parallel.pipeline=2", "pipeline-async"),
        (H200, "engine.env.VLLM_ENGINE_READY_TIMEOUT_S=600", "startup-timeout"),
        (H200, "health.start_timeout_seconds=600", "startup-timeout"),
        (H200, "engine.env.VLLM_PORT=8000", "port-in-use"),
        (H200, "engine.env.CUDA_VISIBLE_DEVICES=0", "device-variable"),
        (H200, "engine.mounts=[{'source':/tmp/x,'target':/dev/shm,'read_only':false}]", "shm"),
        (H200, "serving.memory_fraction=0.999", "out-of-memory"),
        (f"{H200}-sglang", f"{PINNED} serving.memory_fraction=0.99", "out-of-memory"),
        (f"{H200}-sglang", f"{PINNED} serving.max_context=null", "kv-cache-tight"),
        (H200, "serving.max_context=420k", "kv-cache-tight"),
        (H200, "serving.max_context=480k", "kv-cache-too-small"),
        (H200, "engine.version=0.32.0", "image-version"),
        (H200, "engine.image=vllm/vllm-openai:latest", "unpinned-image"),
        (H200, "model.revision=main", "unpinned-revision"),
        (H200, "model.repo=MiniMaxAI/MiniMax-M3-MXFP8", "revision-mismatch"),
        ("m27-fp8-h200", "engine.image=mirror.example/vllm/vllm-openai-rocm@" + DIGEST, "image-hardware"),
        (NVFP4, "hardware.accelerator=h200 engine.args.attention-config=null", "quant-emulated"),
        (MXFP4, f"{ANY_MOE} hardware.accelerator=mi300x", "quant-emulated"),
        (MXFP4, f"{ANY_MOE} engine.env.VLLM_ROCM_USE_AITER=null", "quant-emulated"),
        (MXFP4, f"{ANY_MOE} engine.env.VLLM_ROCM_USE_AITER_MOE=0", "quant-emulated"),
        (NVFP4, f"engine.version=0.27.0 {OWN_IMAGE}", "engine-too-old"),
        (H200, "engine.args.block-size=256", "block-size"),
        ("m27-fp8-h200", f"engine.version=0.19.0 {OWN_IMAGE}", "engine-too-old"),
        ("m27-fp8-h200", f"engine.version=0.29.0 parallel.tensor=8 {OWN_IMAGE}", "quant-block-divisibility"),
        (H200, "engine.args.tokenizer=example/model engine.env.HF_HOME=/hub", "hub-offline"),
        ("m27-fp8-h200", "serving.tool_calls=minimax_m3", "model-mismatch"),
        (H200, "waive.block-sise=why", "unknown-waiver"),
    ],
)
def test_doubtful_settings_only_warn(name, sets, code):
    loaded = bundled(name, sets)
    assert found(loaded) == {}
    assert list(found(loaded, "warning")) == [code]


@pytest.mark.parametrize(
    ("name", "sets"),
    [
        ("m27-fp8-h200", "parallel.tensor=8 parallel.expert=true"),
        ("m27-fp8-h200", "hardware.accelerator=h100 serving.max_context=64k"),
        ("m3-mxfp8-h200", "parallel.tensor=4 serving.max_context=32k"),
        ("m3-mxfp8-h200", f"engine.version=0.32.0 {FP8_INDEX}"),
        ("m3-mxfp8-h100", "serving.max_context=1M engine.args.cpu-offload-gb=26 serving.kv_cache_dtype=fp8"),
        ("m3-nvfp4-b200", "parallel.tensor=2 serving.max_context=256k"),
        ("m3-nvfp4-b300", "parallel.tensor=2"),
        ("m3-mxfp8-b200", "parallel.tensor=4"),
        ("m3-mxfp8-b300", "hardware.accelerator=gb200"),
        ("m3-mxfp8-b300-sglang", "hardware.accelerator=gb200 serving.max_context=null"),
        ("m3-mxfp8-mi325x", "parallel.tensor=4 serving.max_context=128k"),
        ("m3-mxfp4-mi355x", "hardware.accelerator=mi350x"),
        ("m3-int8-ascenda3", "parallel.tensor=16 parallel.data=1"),
        (H200, "serving.max_context=null engine.args.max-model-len=auto"),
        (H200, "engine.version=0.31.0 engine.args.block-size=null"),
        (H200, f"engine.version=0.30.0 parallel.pipeline=2 {DRAFT}"),
        (H200, "engine.args.hf-overrides.use_index_cache=true"),
        (H200, "engine.args.tokenizer=example/model engine.env.HF_HUB_OFFLINE=0"),
        (ASCEND, "engine.args.block-size=32"),
        ("m3-int8-ascenda3", "parallel.data=2 parallel.pipeline=2"),
        ("m3-int8-ascenda3", "engine.version=0.26.0"),
        ("m3-nvfp4-gb200", "parallel.tensor=8"),
        (NVFP4, TRTLLM),
        (NVFP4, f"{TRTLLM} parallel.data=2 engine.version=0.32.0"),
        (H200, "model.repo=lab/tiny model.revision=null engine.image=example/engine"),
    ],
)
def test_other_documented_layouts_are_not_refused(name, sets):
    assert found(bundled(name, sets)) == {}


LLAMA = MODELS["llama-8b"]
LONG = "serving.max_context=256k"
AITER = "hardware.accelerator=mi300x engine.version=0.16.0rc2.dev151 engine.env.VLLM_ROCM_USE_AITER=1"


@pytest.mark.parametrize(
    ("config", "sets", "codes"),
    [
        ("llama-70b-fp8", "parallel.tensor=6", ["tp-divisibility"]),
        ("llama-8b", "parallel.pipeline=64", ["layout"]),
        ("qwen3-235b-fp8", "parallel.tensor=8", ["quant-block-divisibility"]),
        ("qwen3-235b-fp8", f"parallel.tensor=8 {SGLANG}", ["quant-block-divisibility"]),
        ("qwen3-235b-fp8", f"parallel.tensor=4 parallel.data=2 {SGLANG}", []),
        ("qwen3-235b-fp8", f"parallel.data=3 parallel.expert=true {SGLANG}", ["tp-divisibility"]),
        ("deepseek-r1", "parallel.tensor=32 parallel.expert=true", ["quant-block-divisibility"]),
        ("deepseek-r1", "parallel.tensor=16", []),
        ("llama-70b-fp8", "hardware.accelerator=ascend-910b", ["quant-hardware"]),
        (LLAMA | {"quantization_config": {"quant_method": "mxfp4"}}, "", []),
        (LLAMA | {"quantization_config": {"quant_algo": "NVFP4"}}, "", []),
        (LLAMA | {"quantization_config": {"quant_algo": "NVFP4"}}, "hardware.accelerator=mi355x", []),
        (
            LLAMA | {"quantization_config": {"quant_algo": "NVFP4"}},
            "hardware.accelerator=ascend-a3",
            ["quant-hardware"],
        ),
        ("deepseek-r1", AITER, ["quant-hardware"]),
        ("llama-8b", AITER, []),
        ("llama-8b", "serving.max_images=1", ["unsupported-setting"]),
        (LLAMA | {"img_processor": {}}, "serving.max_images=1", []),
        ("qwen3-235b-fp8", "hardware.accelerator=ascend-a3 parallel.tensor=16", []),
        ("qwen3-235b-fp8", "hardware.accelerator=ascend-a3 engine.version=0.23.0", ["quant-hardware"]),
        ("qwen3-235b-fp8", "parallel.tensor=8 engine.version=0.28.0", ["quant-block-divisibility"]),
        ("qwen3-235b-fp8", "parallel.tensor=8 engine.version=0.35.0", []),
        ("qwen3-235b-fp8", "parallel.tensor=32 engine.version=0.35.0", ["quant-block-divisibility"]),
        ("qwen3-235b-fp8", "parallel.tensor=32 engine.version=0.35.0 engine.args.moe-backend=deep_gemm", []),
        ("qwen3-235b-fp8", "parallel.tensor=8 engine.name=sglang engine.version=1.0.1", []),
        ("qwen3-235b-fp8", f"parallel.tensor=8 {SGLANG} hardware.accelerator=mi300x", []),
        ("llama-8b", "engine.version=0.20.0 engine.args.block-size=8", []),
        ("llama-8b", f"{SGLANG} hardware.accelerator=cpu hardware.devices_per_node=3 parallel.tensor=3", []),
        ("deepseek-r1", f"{AITER} engine.env.VLLM_ROCM_USE_AITER_FP4BMM=0", []),
        ("llama-8b", "engine.args.block-size=8", ["block-size"]),
        ("llama-8b", "engine.args.block-size=32", []),
        ("deepseek-r1", "hardware.accelerator=mi300x engine.args.block-size=1", []),
        ("llama-8b", LONG, ["max-len-beyond-config"]),
        ("llama-8b", f"{LONG} engine.env.VLLM_ALLOW_LONG_MAX_MODEL_LEN=1", []),
        ("llama-8b", f"{LONG} engine.args.hf-overrides.max_position_embeddings=262144", []),
        (LLAMA | {"rope_scaling": {"type": "yarn", "factor": 2}}, LONG, []),
        (LLAMA | {"rope_scaling": {"rope_type": "llama3", "factor": 8}}, LONG, ["max-len-beyond-config"]),
        (LLAMA | {"architectures": ["MiniMaxM2ForCausalLM"]}, "engine.version=0.11.0", ["engine-too-old"]),
        (LLAMA | {"architectures": ["GlmMoeDsaForCausalLM"]}, "engine.version=0.11.2", []),
    ],
)
def test_rules_hold_for_models_outside_the_catalog(config, sets, codes):
    assert list(found(other(config, sets))) == codes


@pytest.mark.parametrize(
    ("architecture", "version", "codes"),
    [
        ("GlmMoeDsaForCausalLM", "0.11.2", ["engine-too-old"]),
        ("GlmMoeDsaForCausalLM", "0.18.0", []),
        ("BambaForCausalLM", "0.27.1", ["engine-too-new"]),
    ],
)
def test_an_architecture_that_transformers_may_have_only_warns(architecture, version, codes):
    warnings = found(other(LLAMA | {"architectures": [architecture]}, f"engine.version={version}"), "warning")
    assert [code for code in warnings if code.startswith("engine-")] == codes


@pytest.mark.parametrize(
    "name", [name for name in bundled_names() if name.startswith("m3-") and "-mi3" in name]
)
def test_only_mxfp4_profiles_force_aiter_on_the_experts(name):
    engine = load_profile(name).profile.engine
    assert engine.args.get("moe-backend") == ("aiter" if "mxfp4" in name else None)
    has_aiter = name in ("m3-mxfp8-mi300x", "m3-mxfp8-mi355x") or "mxfp4" in name
    assert engine.env.get("VLLM_ROCM_USE_AITER") == ("1" if has_aiter else None)
    if engine.name == "vllm":
        assert engine.env["VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS"] == "1800"


@pytest.mark.parametrize(
    ("name", "tag", "parser"),
    [
        (ASCEND, "v0.30.0", "minimax_m3"),
        ("m3-bf16-ascend910b", "v0.30.0", "minimax_m3"),
        ("m3-int8-ascenda3", "v0.27.1rc1-a3", "minimax_m3"),
        ("m3-bf16-ascenda3", "v0.27.1rc1-a3", "minimax_m3"),
        ("m27-int8-ascend910b", "v0.23.0.post1", "minimax_m2"),
    ],
)
def test_ascend_profiles_pin_a_release_that_lists_their_part_and_call_tools(name, tag, parser):
    profile = load_profile(name).profile
    assert (profile.engine.image.rpartition(":")[2], profile.serving.tool_calls) == (tag, parser)


@pytest.mark.parametrize(
    ("name", "sets", "code", "words"),
    [
        (ASCEND, "", "no-recipe", "commands and tests are for A3"),
        (ASCEND, "engine.version=0.27.1", "no-recipe", "does not list M3 for the 910B"),
        ("m3-int8-ascenda3", "serving.text_only=true serving.max_images=null", "no-recipe", "flashcomm1"),
        (ASCEND, "engine.runtime=process", "cann-environment", "set_env.sh"),
    ],
)
def test_ascend_warnings(name, sets, code, words):
    assert words in found(bundled(name, sets), "warning")[code]


def test_a_download_at_start_is_noted():
    gpt_oss = LLAMA | {"architectures": ["GptOssForCausalLM"]}
    assert "start-downloads" in found(other(gpt_oss), "note")
    assert "start-downloads" not in found(other(gpt_oss, "engine.env.TIKTOKEN_ENCODINGS_BASE=/v"), "note")


@pytest.mark.parametrize(
    ("setting", "is_secret"),
    [
        ("env.HF_TOKEN=s3cr3t", True),
        ("env.AWS_SECRET_ACCESS_KEY=s3cr3t", True),
        ("env.HTTPS_PROXY=http://ops:s3cr3t@proxy:3128", True),
        ("env.https_proxy=ops:s3cr3t@proxy:3128", True),
        ("env.https_proxy=http://ops:s3cr3t/x@proxy:3128", True),
        (f"env.OTHER=hf_s3cr3t{'a' * 28}", True),
        ("args.api_key=s3cr3t", True),
        ("args.kv-transfer-config.kv_connector_extra_config.password=s3cr3t", True),
        ("env.HF_TOKEN.env=HF_TOKEN", False),
        ("env.HF_HUB_DISABLE_IMPLICIT_TOKEN=1", False),
        ("env.TOKENIZERS_PARALLELISM=false", False),
        ("env.TLS_KEY=/etc/tls/key.pem", False),
        ("env.HTTPS_PROXY=http://proxy:3128", False),
        ("args.max-num-batched-tokens=8192", False),
        ("args.hf-overrides.eos_token=end", False),
    ],
)
def test_literal_secrets_are_refused_and_not_repeated(setting, is_secret):
    findings = checks.check(bundled(H200, f"engine.{setting}")).findings
    assert ("literal-secret" in [finding.code for finding in findings]) is is_secret
    assert "s3cr3t" not in str(findings)


def test_findings_stand_at_the_line_to_edit():
    text = PARENT + "hardware:\n  accelerator: h100\nengine:\n  args:\n    --block_size: 32\n"
    places = {each.code: (each.file, each.line) for each in checks.check(load(text)).findings}
    assert places == {
        "weights-do-not-fit": ("prod.yaml", 3),
        "block-size": ("prod.yaml", 6),
        "licence": ("prod.yaml", 1),
    }


def test_the_licence_is_a_note():
    assert "US$20M" in found(bundled(H200), "note")["licence"]


def test_a_waiver_makes_a_note_that_keeps_the_reason():
    loaded = load(PARENT + "engine: {args: {block-size: 64}}\nwaive: {block-size: our build is patched}")
    assert found(loaded) == {}
    assert "our build is patched" in found(loaded, "note")["block-size"]


def test_no_waiver_passes_a_profile_that_has_no_deployment():
    loaded = bundled(H200, "nodes=a parallel.tensor=16 waive.tp-exceeds-devices=why")
    assert list(found(loaded)) == ["tp-exceeds-devices"]
    assert checks.check(loaded).deployment is None


def test_a_layout_error_hides_no_other():
    loaded = bundled(H200, "nodes=a replicas=2 engine.args.block-size=32 engine.env.HF_TOKEN=x")
    assert set(found(loaded)) == {"layout", "block-size", "literal-secret"}


@pytest.mark.parametrize("bind", ["0.0.0.0", "::", "10.0.0.5", "@{fabric_address}"])
def test_a_keyless_engine_that_others_reach_is_an_error(bind):
    exposed = f"serving.bind={bind}"
    assert list(found(bundled(H200, exposed))) == ["exposed-without-key"]
    for remedy in ("serving.api_key.env=KEY", "waive.exposed-without-key=public", "serving.bind=::1"):
        assert found(bundled(H200, f"{exposed} {remedy}")) == {}


@pytest.mark.parametrize("name", ["PGPASSWORD", "MYSQL_PWD", "SECRET_KEY_BASE", "OTEL_EXPORTER_OTLP_HEADERS"])
def test_a_well_known_secret_variable_may_not_be_literal(name):
    assert list(found(bundled(H200, f"engine.env.{name}=hunter2"))) == ["literal-secret"]


def test_a_bundled_parser_is_not_passed_on_to_another_model():
    other_model = "model.repo=MiniMaxAI/MiniMax-M2.7 model.revision=null serving.max_context=8k"
    assert "model-mismatch" in found(bundled(H200, other_model))
    assert "model-mismatch" in found(load_profile(H200, other_model.split()))
    own_parsers = "serving.tool_calls=true serving.reasoning=null"
    assert "model-mismatch" not in found(bundled(H200, f"{other_model} {own_parsers}"))


def test_what_a_lock_holds_of_the_parent_is_reported_at_the_extends_line():
    parent = load(PARENT)
    lock = lock_text(Lock(parent.path, parent.bundled_parents, [], []))
    loaded = load(PARENT + "model: {repo: MiniMaxAI/MiniMax-M2.7, revision: null}", prod_lock=lock)
    findings = [it for it in checks.check(loaded, suggest=False).findings if it.code == "model-mismatch"]
    assert {(it.file, it.line, it.severity) for it in findings} == {("prod.yaml", 1, "error")}


@pytest.mark.parametrize(("part", "is_refused"), [("a100", True), ("l40s", True), ("h200", False)])
def test_sparse_latent_attention_needs_hopper_in_vllm(part, is_refused):
    sets = f"model.repo=deepseek-ai/DeepSeek-V3.2 model.config=null hardware.accelerator={part}"
    assert ("model-unsupported" in found(other({}, sets))) is is_refused
