import json

import pytest

from orchestrator import checks
from orchestrator.resources import PACKAGE
from tests.checks import calibration
from tests.checks.calibration import GIB, POINTS
from tests.checks.cases import MODELS, OTHER, SGLANG, bundled, found, other
from tests.profile.texts import load

FP8 = "serving.kv_cache_dtype=fp8"
FP8_INDEX = f"{FP8} engine.args.attention-config.indexer_kv_dtype=fp8"
DRAFT = "serving.speculative.draft=Inferact/MiniMax-M3-EAGLE3"


def points(keep):
    return pytest.mark.parametrize("point", list(filter(keep, POINTS)), ids=lambda point: point["title"])


@points(lambda point: point["use"] in ("full", "held-out"))
def test_the_cache_is_within_10_percent_or_3_gib_of_published_logs(point):
    fit, reported = calibration.estimate(point), point["reported"]
    assert fit.cache / GIB == pytest.approx(calibration.reported_gib(point, fit), rel=0.1, abs=3)
    assert fit.weights / GIB == pytest.approx(reported.get("weights_gib", fit.weights / GIB), rel=0.01)
    assert fit.fits is reported["started"]


@points(lambda point: point["use"] == "hybrid")
def test_a_hybrid_cache_is_within_5_percent_or_2_gib_of_published_logs(point):
    fit, reported = calibration.estimate(point), point["reported"]
    assert fit.cache / GIB == pytest.approx(reported["kv_gib"], rel=0.05, abs=2)
    assert fit.weights / GIB == pytest.approx(reported.get("weights_gib", fit.weights / GIB), rel=0.01)
    assert fit.fits


@points(lambda point: {"tokens", "requests"} & point["reported"].keys())
def test_the_logged_cache_holds_as_much_as_the_engine_said(point):
    reported = point["reported"]
    fit = calibration.estimate(point)._replace(cache=reported["kv_gib"] * GIB)
    ours = fit.tokens if "tokens" in reported else fit.held_requests
    assert ours == pytest.approx(reported.get("tokens") or reported["requests"], rel=0.003)


@points(calibration.reported_bytes_per_token)
def test_a_token_is_within_2_percent_of_published_logs(point):
    reported = calibration.reported_bytes_per_token(point)
    assert calibration.estimate(point).bytes_per_token == pytest.approx(reported, rel=0.02)


def test_the_docs_give_the_measured_error():
    page = (PACKAGE.parent / "docs/memory.md").read_text()
    assert [row for row in calibration.rows() if row not in page] == []


@pytest.mark.parametrize(
    ("sets", "expected"),
    [
        ("parallel.tensor=1", 137_472),
        ("parallel.tensor=2", 76_032),
        ("parallel.tensor=4", 45_312),
        ("parallel.tensor=16", 45_312),
        ("parallel.tensor=1 parallel.data=8 parallel.expert=true", 137_472),
        (FP8, 29_952),
        (f"{FP8_INDEX} hardware.accelerator=b200", 22_656),
        (f"{FP8_INDEX} hardware.accelerator=mi355x", 29_952),
        (f"{FP8_INDEX} hardware.accelerator=mi355x engine.version=0.35.0", 22_656),
        (f"{FP8_INDEX} hardware.accelerator=b200 {DRAFT}-GQA", 22_656 + 256),
        (DRAFT, 45_312 + 2 * 8 * 128 * 2),
        ("parallel.pipeline=2", 30 * 512 + 30 * 256),
        (f"{FP8} engine.name=sglang engine.version=0.5.22", 29_952),
        (f"{FP8} {SGLANG}", 22_656),
        (f"{FP8} engine.name=sglang engine.version=1.0.1", 22_656),
    ],
)
def test_a_token_of_m3(sets, expected):
    assert checks.fit(bundled("m3-bf16-h200", sets)).bytes_per_token == expected


def test_latent_attention_is_not_split():
    sizes = {checks.fit(other("deepseek-r1", f"parallel.tensor={size}")).bytes_per_token for size in (1, 8)}
    assert sizes == {61 * 576 * 2}


def weights_gib(name, sets=""):
    return checks.fit(bundled(name, sets)).weights / GIB


def test_data_parallel_groups_share_experts_and_repeat_the_rest():
    experts, rest = 413_122_166_784 * 2, 854_176_398_808 - 413_122_166_784 * 2
    groups = "parallel.tensor=1 parallel.data=8"
    assert weights_gib("m3-bf16-h200", groups) == pytest.approx((experts / 8 + rest) / GIB)
    assert weights_gib("m3-bf16-h200-sglang", groups) == pytest.approx((experts + rest) / GIB)
    assert weights_gib("m3-bf16-h200-ep") == weights_gib("m3-bf16-h200")


def test_a_draft_and_offloading_change_the_weights():
    plain = weights_gib("m3-bf16-h200")
    assert weights_gib("m3-bf16-h200", f"{DRAFT}-GQA") - plain == pytest.approx(5.73 / 8, abs=0.01)
    assert weights_gib("m3-bf16-h200", "engine.args.cpu-offload-gb=26") == pytest.approx(plain - 26)


def test_weights_that_change_as_they_load():
    on_ascend = "model.repo=MiniMaxAI/MiniMax-M2.7 engine.args.quantization=null"
    assert weights_gib("m27-int8-ascend910b", on_ascend) == pytest.approx(2 * 230e9 / 8 / GIB, rel=0.02)
    assert weights_gib("m1-int8-h100") == pytest.approx((434.9e9 + 2 * 21.1e9) / 8 / GIB, rel=0.02)
    # Its size shows that this one is FP8 already, though its config does not.
    silent = other("llama-8b", "model.weights_bytes=9100000000 engine.args.quantization=fp8")
    assert checks.fit(silent).weights == pytest.approx(9.1e9)


def test_each_engine_has_its_own_meaning_of_the_fraction():
    vllm = checks.fit(bundled("m3-bf16-h200", "serving.memory_fraction=0.75"))
    sglang = checks.fit(bundled("m3-bf16-h200-sglang"))
    assert vllm.cache < 0
    assert sglang.tokens == pytest.approx(90_000, rel=0.1)


def test_a_batch_takes_room_from_the_cache():
    settings = ["", "engine.args.max-num-batched-tokens=32k", "serving.chunked_prefill=false"]
    usual, large, whole = (checks.fit(bundled("m3-bf16-h200", sets)).cache for sets in settings)
    assert usual > large > whole


def test_a_cache_of_a_stated_size_leaves_no_doubt():
    loaded = bundled("m3-bf16-h200", "engine.args.kv-cache-memory-bytes=5G")
    assert checks.fit(loaded).tokens == 5 * GIB // 45_312
    assert list(found(loaded)) == ["kv-cache-too-small"]


@pytest.mark.parametrize(
    "layout",
    [
        {"layer_types": ["folded_attention", "full_attention"] * 16},
        {"layer_types": ["linear_attention", "full_attention"] * 16},
        {"compress_ratios": [4, 128] * 16},
        {"hybrid_override_pattern": "M*M-"},
        {"mamba_d_state": 16, "attn_layer_period": 8},
    ],
)
def test_a_layout_that_is_not_modelled_gets_no_verdict_on_its_cache(layout):
    config, sets = MODELS["llama-8b"] | layout, "serving.max_context=128k hardware.memory_mib=24000"
    loaded = other(config, f"{sets} model.weights_bytes=16000000000")
    assert (checks.fit(loaded).fits, checks.fit(loaded).bytes_per_token, found(loaded)) == (None, None, {})
    assert "does not model" in found(loaded, "note")["fit-unknown"]
    assert list(found(other(config, f"{sets} model.weights_bytes=160000000000"))) == ["weights-do-not-fit"]


def test_an_unknown_size_is_not_taken_for_zero():
    fit = checks.fit(other("llama-8b"))
    assert (fit.fits, fit.weights, fit.bytes_per_token) == (None, None, 131_072)


@pytest.mark.parametrize("text", ["<html>", "[1]"])
def test_a_config_that_is_no_json_object_is_refused(text):
    assert list(found(load(OTHER, config_json=text))) == ["model-config"]


# SYNTHETIC configs: the keys are those of each family, and the numbers are made up.
DENSE = {"num_hidden_layers": 10, "hidden_size": 1024, "num_attention_heads": 16, "num_key_value_heads": 4}
LATENT = DENSE | {"kv_lora_rank": 256, "qk_rope_head_dim": 32, "qk_nope_head_dim": 64, "v_head_dim": 64}
DENSE_TOKEN_BYTES = 10 * 2 * 4 * 64 * 2


@pytest.mark.parametrize(
    ("config", "token_bytes", "weight_format"),
    [
        (DENSE, DENSE_TOKEN_BYTES, "bf16"),
        ({"text_config": DENSE | {"head_dim": 128}}, 2 * DENSE_TOKEN_BYTES, "bf16"),
        (DENSE | {"quantization_config": {"quant_method": "fp8"}}, DENSE_TOKEN_BYTES, "fp8"),
        (DENSE | {"quantization_config": {"quant_method": "mxfp4"}}, DENSE_TOKEN_BYTES, "mxfp4"),
        (
            DENSE | {"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"}},
            DENSE_TOKEN_BYTES,
            "nvfp4",
        ),
        (LATENT, 10 * (256 + 32) * 2, "bf16"),
        (LATENT | {"index_topk": 64, "index_head_dim": 128}, 10 * ((256 + 32) * 2 + 132), "bf16"),
        (
            DENSE | {"sliding_window": 128, "layer_types": ["sliding_attention", "full_attention"] * 5},
            None,
            "bf16",
        ),
    ],
)
def test_synthetic_configs(config, token_bytes, weight_format):
    about = checks.subject(other(config))
    assert checks.estimate(about).bytes_per_token == token_bytes
    assert about.model.quantization.format == weight_format


@pytest.mark.parametrize(
    ("name", "token_bytes", "weight_format"),
    [
        ("nvidia--MiniMax-M3-NVFP4", 137_472, "nvfp4"),
        ("MiniMaxAI--MiniMax-M2.7", 253_952, "fp8"),
        ("Qwen--Qwen3-VL-8B-Instruct", 36 * 2 * 8 * 128 * 2, "bf16"),
        ("mistralai--Mixtral-8x7B-v0.1", 32 * 2 * 8 * 128 * 2, "bf16"),
        ("moonshotai--Kimi-K2-Instruct", 61 * 576 * 2, "fp8"),
        ("zai-org--GLM-5.1", 78 * (576 * 2 + 132), "bf16"),
        ("openai--gpt-oss-120b", None, "mxfp4"),
        ("google--gemma-4-26B-A4B", None, "bf16"),
        ("Qwen--Qwen3.5-35B-A3B", None, "bf16"),
    ],
)
def test_publishers_own_configs(field, name, token_bytes, weight_format):
    about = checks.subject(load(OTHER, config_json=(field / f"configs/{name}.json").read_bytes()))
    assert (checks.estimate(about).bytes_per_token, about.model.quantization.format) == (
        token_bytes,
        weight_format,
    )


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("m3-nvfp4-b200", "nvidia--MiniMax-M3-NVFP4"),
        ("m27-fp8-h200", "MiniMaxAI--MiniMax-M2.7"),
        ("deepseek-v32-mlu590", "deepseek-ai--DeepSeek-V3.2"),
    ],
)
def test_the_catalog_agrees_with_the_publishers_config(field, name, file):
    from orchestrator.catalog.shape import shape

    published = shape(json.loads((field / f"configs/{file}.json").read_bytes()))
    assert checks.subject(bundled(name)).shape == published


@pytest.mark.parametrize(
    ("name", "sets", "offered"),
    [
        ("m3-bf16-h200", "serving.max_context=1M nodes=a", ["a context", "an FP8", "MXFP8", "16 devices"]),
        (
            "m3-bf16-h200",
            "serving.max_context=512k",
            ["128", "0.95", "a context", "an FP8", "MXFP8", "16 devices"],
        ),
        (
            "m3-bf16-h200",
            "serving.max_context=256k serving.max_video_frames=null",
            ["64 frames", "no videos", "a context", "an FP8", "MXFP8", "16 devices"],
        ),
        ("m3-bf16-h200", "hardware.accelerator=h100", ["MXFP8", "16 devices on 2 nodes"]),
        ("m3-bf16-h200-sglang", "hardware.accelerator=h100", ["16 devices on 2 nodes"]),
        (
            "m3-bf16-ascend910b",
            "parallel.data=1 serving.max_context=8k serving.reasoning=null",
            ["w8a8", "16 dev"],
        ),
        ("m27-fp8-h200", "parallel.tensor=1", ["4 devices"]),
    ],
)
def test_each_suggested_change_is_valid_and_fits(name, sets, offered):
    suggestions = checks.changes_that_fit(bundled(name, sets))
    assert len(suggestions) == len(offered), suggestions
    for suggestion, words in zip(suggestions, offered, strict=True):
        assert words in suggestion.change
        nodes = [f"nodes=gpu-[1:{suggestion.nodes}]"] if suggestion.nodes else []
        changed = bundled(name, " ".join([sets, *suggestion.sets, *nodes]))
        assert (checks.fit(changed).fits, found(changed)) == (True, {})
