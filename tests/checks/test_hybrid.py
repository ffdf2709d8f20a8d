"""Caches of windowed, chunked, linear, Mamba and shared-index layers, and encoders, which have none."""

import json
import random
import subprocess
from pathlib import Path

import pytest

from orchestrator import checks
from orchestrator.checks.memory.estimate import longest_context
from orchestrator.cli import fit_view
from orchestrator.cli.commands import status
from orchestrator.monitor.status import ReplicaStatus
from tests.checks.calibration import GIB
from tests.checks.cases import MODELS, SGLANG, fit_report, found, other

SMALL = {
    "num_hidden_layers": 8,
    "hidden_size": 1024,
    "intermediate_size": 2048,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "vocab_size": 32000,
    "max_position_embeddings": 131072,
}
SAMPLES = {
    **{name: config for name, config in MODELS.items() if "model_type" in config and name != "gpt-oss-120b"},
    "mistral": SMALL
    | {"architectures": ["MistralForCausalLM"], "model_type": "mistral", "sliding_window": 4096},
    "qwen3-next": SMALL
    | {"architectures": ["Qwen3NextForCausalLM"], "model_type": "qwen3_next", "head_dim": 256}
    | {"linear_num_key_heads": 16, "linear_num_value_heads": 32, "linear_conv_kernel_dim": 4}
    | {"linear_key_head_dim": 128, "linear_value_head_dim": 128},
    "granite": SMALL
    | {"architectures": ["GraniteMoeHybridForCausalLM"], "model_type": "granitemoehybrid"}
    | {"layer_types": ["mamba", "mamba", "mamba", "attention"] * 2, "mamba_n_heads": 32, "mamba_d_head": 64}
    | {"mamba_d_state": 128, "mamba_n_groups": 1, "mamba_d_conv": 4},
    "lfm2": SMALL
    | {"architectures": ["Lfm2ForCausalLM"], "model_type": "lfm2", "conv_L_cache": 3, "conv_dim": 1024}
    | {
        "layer_types": ["conv", "conv", "conv", "full_attention"] * 2,
        "block_dim": 1024,
        "block_ff_dim": 2048,
    },
    "gemma4-shared": MODELS["gemma4-26b-awq"]
    | {"text_config": MODELS["gemma4-26b-awq"]["text_config"] | {"num_kv_shared_layers": 12}},
}
MINILM = {
    "model_type": "bert",
    "num_hidden_layers": 6,
    "hidden_size": 384,
    "intermediate_size": 1536,
    "num_attention_heads": 12,
    "vocab_size": 30522,
    "max_position_embeddings": 512,
}
CONTEXTS = [4096, 32768, 131072]
# Arguments for --set, and the same in vLLM's words.
SETTINGS = {
    "parallel.tensor=1": {},
    "parallel.tensor=2 serving.kv_cache_dtype=fp8": {"tensor_parallel_size": 2, "kv_cache_dtype": "fp8"},
    "parallel.tensor=4 serving.prefix_caching=true engine.args.max-num-batched-tokens=2048": {
        "tensor_parallel_size": 4,
        "enable_prefix_caching": True,
        "max_num_batched_tokens": 2048,
    },
}
MORE_SETTINGS = {
    "parallel.tensor=8 engine.args.block-size=64": {"tensor_parallel_size": 8, "block_size": 64},
    "parallel.pipeline=2 engine.args.async-scheduling=false": {
        "pipeline_parallel_size": 2,
        "async_scheduling": False,
    },
}
# The published configs that vLLM 0.27.1 cannot be asked about.
NOT_COMPARED = {
    "DeepSeek-V4": "fit gives no verdict",
    "MiniMaxAI--MiniMax-M3": "a flattened copy, under an architecture name that vLLM lacks",
    "stepfun-ai--Step-3.7": "likewise",
}


def published(field):
    return {path.stem: json.loads(path.read_bytes()) for path in sorted((field / "configs").glob("*.json"))}


def disagreements(configs, settings, tmp_path):
    """Where a request's cache is over 1% from what vLLM's own classes make of the same config."""
    from tests.lab import real

    cases = {}
    for name, config in configs.items():
        for sets, options in settings.items():
            # The only block size that M3 works with.
            options = options | ({"block_size": 128} if "MiniMax-M3" in name else {})
            cases[name, sets] = {"config": config, "options": options, "contexts": CONTEXTS}
    command = [real.vllm_python(), Path(__file__).with_name("vllm_cache.py"), tmp_path / "answers.json"]
    subprocess.run(command, input=json.dumps(list(cases.values())), text=True, check=True)
    answers = json.loads((tmp_path / "answers.json").read_text())
    for (name, sets), answer in zip(cases, answers, strict=True):
        if "error" in answer:
            yield name, sets, answer["error"][-400:]
            continue
        about = checks.subject(
            other(configs[name], f"hardware.accelerator=h100 serving.text_only=true {sets}")
        )
        for context, stages in zip(CONTEXTS, answer["bytes"], strict=True):
            if (ours := checks.estimate(about, context).needed) != pytest.approx(max(stages), rel=0.01):
                yield name, sets, context, ours, stages


@pytest.mark.engine
@pytest.mark.slow
def test_a_request_takes_what_vllm_says(tmp_path):
    wrong = list(disagreements(SAMPLES, SETTINGS | MORE_SETTINGS, tmp_path))
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.engine
@pytest.mark.slow
def test_a_request_of_each_published_model_takes_what_vllm_says(field, tmp_path):
    configs = published(field)
    compared = {name: configs[name] for name in configs if not any(word in name for word in NOT_COMPARED)}
    assert len(configs) - len(compared) <= 10
    wrong = list(disagreements(compared, SETTINGS, tmp_path))
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["", SGLANG])
def test_every_published_model_but_deepseek_v4_gets_a_verdict(field, engine):
    sets = f"model.weights_bytes=100000000000 parallel.tensor=4 {engine}"
    unknown = [
        name for name, config in published(field).items() if checks.fit(other(config, sets)).fits is None
    ]
    assert unknown == [name for name in published(field) if "DeepSeek-V4" in name]


@pytest.mark.parametrize("engine", ["", SGLANG])
@pytest.mark.parametrize("name", ["gpt-oss-20b", "llama4-scout", "nemotron3-4b", "mistral"])
def test_the_longest_context_is_the_last_that_fits(name, engine):
    limit = {"vllm": "engine.args.kv-cache-memory-bytes=300M", "sglang": "engine.args.max-total-tokens=20000"}
    sets = (
        f"model.weights_bytes=20000000000 parallel.tensor=4 {engine} {limit['sglang' if engine else 'vllm']}"
    )
    about = checks.subject(other(SAMPLES[name], sets))
    longest = longest_context(about)
    assert checks.estimate(about, longest).full_requests >= 1
    assert longest == about.shape.max_context or checks.estimate(about, longest + 1).fits is False


def test_a_hybrid_cache_has_no_size_for_a_token():
    report = fit_report(other("gpt-oss-20b", "model.weights_bytes=41829514368 serving.max_context=128k"))
    fields = fit_view.FitReports({"main": report}).as_json()
    # 8,192 blocks for the full layers, and 1,033 for a window and two batches, each of 12 layers.
    assert (fields["kv_bytes_per_token"], fields["kv_needed_gib"]) == (
        None,
        round(9225 * 12 * 32768 / GIB, 2),
    )
    assert fields["full_requests"] == int(fields["kv_gib"] / fields["kv_needed_gib"])


def test_status_compares_a_hybrid_cache_in_gib():
    loaded = other("gpt-oss-20b", "model.weights_bytes=41829514368")
    expected = checks.check(loaded).deployment.spec["pools"]["main"]["estimated_kv_gib"]
    assert expected == pytest.approx(checks.fit(loaded).cache / GIB, abs=0.01)
    row = ReplicaStatus("a:0", "main", "engine", ["a"], "healthy", kv_gib=85.04, estimated_kv_gib=expected)
    assert status._cells(row)[-1] == f"85.0 GiB ({expected:.1f} GiB)"


def test_sglangs_states_limit_its_requests():
    sets = f"{SGLANG} model.weights_bytes=55561418464 engine.args.max-mamba-cache-size=60"
    requests = [
        checks.fit(other("qwen3.5-27b", f"{sets} {more}")).full_requests
        for more in ("", "engine.args.disable-overlap-schedule=true", "serving.prefix_caching=false")
    ]
    assert requests == [12, 20, 60]


def test_sglang_keeps_only_the_windows_where_there_is_no_prefix_cache():
    sets = f"{SGLANG} model.weights_bytes=41829514368 serving.max_sequences=8"
    usual, small = (
        checks.fit(other("gpt-oss-20b", f"{sets} {more}")) for more in ("", "serving.prefix_caching=false")
    )
    assert small.tokens / usual.tokens == pytest.approx(1.8, rel=0.02)


@pytest.mark.parametrize("engine", ["", SGLANG])
def test_an_encoder_needs_no_cache(engine):
    sets = f"model.weights_bytes=90868376 serving.max_context=512 {engine}"
    fields = fit_view.FitReports({"main": fit_report(other(MINILM, sets))}).as_json()
    assert (fields["fits"], fields["kv_gib"], fields["longest_context"]) == (True, 0, 512)
    assert fields["overhead_gib"] < 1.5 and fields["findings"] == []
    assert list(found(other(MINILM, f"{sets} model.weights_bytes=900000000000"))) == ["weights-do-not-fit"]


def test_the_advice_for_a_folder_is_the_lock_that_reads_it():
    sets = "model.repo=null model.revision=null model.path=/data/tuned"
    assert "lock --offline" in found(other("llama-8b", sets), "note")["fit-unknown"]


def test_no_config_can_break_the_estimate():
    chance, values = (
        random.Random(0),
        [None, 0, 1, -1, 3, 1.5, "", "M*", [], [0], [[1]], [{}], {}, {"a": 1}, True],
    )
    for _ in range(150):
        config = dict(chance.choice(list(SAMPLES.values())))
        config |= config.pop("text_config", {})
        config |= {key: chance.choice(values) for key in chance.sample(sorted(config), 3)}
        sets = f"model.weights_bytes=9000000000 {chance.choice(['', SGLANG, 'parallel.pipeline=2'])}"
        fit = checks.fit(other(config, sets))
        assert fit.needed >= 0 and (fit.full_requests or 0) >= 0 and (fit.tokens or 0) >= 0
