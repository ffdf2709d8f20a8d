"""Failures from public reports that the profile alone foretells."""

import json

import pytest
import yaml

from orchestrator.checks.sizing import size_options
from tests.checks.cases import MODELS, SGLANG, found, other
from tests.profile.texts import load

HYBRID = (
    "hardware.accelerator=h100 model.weights_bytes=31000000000 engine.version=0.23.0"
    " serving.memory_fraction=0.95"
)
LATENT = (
    "hardware.accelerator=mi355x parallel.tensor=8 engine.version=0.16.0 engine.env.VLLM_ROCM_USE_AITER=1"
)
EXPERTS = f"{LATENT} engine.version=0.21.0 parallel.expert=true"
KIMI = MODELS["deepseek-r1"] | {"num_attention_heads": 64, "num_key_value_heads": 64}
M2 = MODELS["qwen3-235b-fp8"] | {"architectures": ["MiniMaxM2ForCausalLM"]}
M2_NVFP4 = M2 | {"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"}}
V4 = MODELS["deepseek-r1"] | {"architectures": ["DeepseekV4ForCausalLM"]}


@pytest.mark.parametrize(
    ("config", "sets", "code", "severity", "cures"),
    [
        (
            "qwen3.5-27b",
            HYBRID,
            "state-cache-too-small",
            "error",
            ["serving.max_sequences=512", "engine.args.enforce-eager=true", "engine.version=0.19.1", SGLANG],
        ),
        (
            KIMI,
            LATENT,
            "kernel-head-count",
            "error",
            ["parallel.tensor=4", "engine.version=0.18.0", "engine.env.VLLM_ROCM_USE_AITER_MLA=0"],
        ),
        (M2, EXPERTS, "known-bad-kernel", "warning", ["engine.args.max-num-batched-tokens=4096"]),
        (M2_NVFP4, "engine.version=0.18.0", "engine-too-old", "warning", ["engine.version=0.19.0"]),
        (V4, "hardware.accelerator=a100", "model-unsupported", "error", ["hardware.accelerator=h200"]),
    ],
)
def test_a_failure_is_foretold_until_it_is_cured(config, sets, code, severity, cures):
    assert code in found(other(config, sets), severity)
    for cure in cures:
        assert code not in found(other(config, f"{sets} {cure}"), severity), cure


def test_the_state_blocks_are_those_that_vllm_reported():
    text = found(other("qwen3.5-27b", HYBRID))["state-cache-too-small"]
    assert int(text.partition("about ")[2].split()[0]) == pytest.approx(856, rel=0.03)
    assert "max_sequences to 512" in text


def test_size_offers_no_more_sequences_than_state_blocks():
    best = size_options(other("qwen3.5-27b", HYBRID), 1, 8192)[0]
    assert best.devices == 1
    assert "state-cache-too-small" not in found(other("qwen3.5-27b", " ".join([HYBRID, *best.sets])))


def test_each_missed_field_report_is_foretold(field):
    renamed = {"model-needs-newer-gpu": "model-unsupported"}
    for record in yaml.load((field / "missed-failures.yaml").read_text(), yaml.CSafeLoader):
        if record["stage"] == "validate":
            config = yaml.safe_load(record["profile"])["model"]["config"]
            text = record["profile"].replace(config, "config.json")
            loaded = load(text, config_json=json.loads((field / config).read_text()))
            codes = (
                found(loaded)
                if record["evidence"] == "confirmed"
                else found(loaded) | found(loaded, "warning")
            )
            assert renamed.get(record["kind"], record["kind"]) in codes, record["id"]
