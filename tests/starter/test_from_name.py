"""`init --model`, against the stand-in hub."""

import json
import os
from pathlib import Path

import pytest
import yaml

from orchestrator import catalog
from orchestrator.catalog.formats import WEIGHT_BYTES, quantization
from orchestrator.findings import Refusal
from orchestrator.monitor.hardware import hardware_section
from orchestrator.node.preflight.read.tools import device
from orchestrator.profile.load import load_profile
from tests.lab.models import CONFIG

DENSE_32B = CONFIG | {
    "architectures": ["Qwen3ForCausalLM"],
    "hidden_size": 5120,
    "intermediate_size": 25600,
    "num_hidden_layers": 64,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 40960,
    "vocab_size": 151936,
}
ENCODER = CONFIG | {"architectures": ["BertModel"], "model_type": "bert", "max_position_embeddings": 512}


@pytest.fixture
def init(cli):
    """Runs `init`, holds its files to `validate` and `lock`, and gives the profile and what was said."""

    def run(repo, *options, file="new.yaml"):
        result = cli("init", file, "--model", repo, *options)
        assert result.exit_code == 0, result.output
        checked = cli("validate", file)
        assert checked.exit_code == 0, checked.output
        assert "unpinned" not in checked.output
        assert "up to date" in cli("lock", file).stdout
        return yaml.safe_load(Path(file).read_text()), result.stdout

    return run


def test_a_model_too_large_for_one_device(init, publish):
    publish("acme/Qwen3-32B", DENSE_32B, 65_500_000_000)
    profile, said = init("acme/Qwen3-32B", "--accelerator", "L40S")
    assert profile["parallel"] == {"tensor": 2}
    assert profile["serving"] == {
        "task": "chat",
        "tool_calls": "hermes",
        "reasoning": "qwen3",
        "max_context": 40960,
    }
    assert profile["engine"]["image"] == load_profile("m3-bf16-h200").profile.engine.image
    assert "2 x NVIDIA L40S" in said
    assert "trust-remote-code" not in said


def test_nodes_are_grouped_where_a_replica_spans_them(init, publish):
    publish("acme/large", DENSE_32B, 65_500_000_000)
    init("acme/large", "--accelerator=l40s", "--set=hardware.devices_per_node=1", "--node=ops@g[1:4]:2222")
    nodes = [(node.host, node.group) for node in load_profile("new.yaml").profile.nodes]
    assert nodes == [
        (f"ops@g{number}:2222", group) for number, group in enumerate(["g1", "g1", "g2", "g2"], 1)
    ]


def test_the_operators_settings_stand(init, publish):
    publish("acme/Qwen3-32B", DENSE_32B, 65_500_000_000)
    sets = ["engine.name=sglang", "parallel.tensor=4", "serving.max_context=8k", "serving.reasoning=false"]
    init("acme/Qwen3-32B", "--accelerator", "h100", *(f"--set={text}" for text in sets))
    profile = load_profile("new.yaml").profile
    assert (profile.engine.version, profile.parallel.tensor) == ("1.0.1", 4)
    assert (profile.serving.max_context, profile.serving.tool_calls, profile.serving.reasoning) == (
        8192,
        "qwen",
        False,
    )


def test_it_tells_of_code_and_a_format_and_trusts_nothing(init, publish):
    files = {"hf_quant_config.json": {"quantization": {"quant_algo": "FP8"}}}
    publish("acme/own", CONFIG | {"auto_map": {"AutoConfig": "own.Config"}}, files=files)
    profile, said = init("acme/own", "--accelerator", "l4")
    assert "NOT SET: trust-remote-code" in said
    assert "in FP8" in said
    assert "args" not in profile["engine"]


def test_a_newer_architecture_gets_a_newer_engine(init, publish):
    publish("acme/new", CONFIG | {"architectures": ["BeamForCausalLM"]})
    profile, _ = init("acme/new", "--accelerator", "h100")
    assert profile["engine"] == {"name": "vllm", "version": "0.35.0", "image": "vllm/vllm-openai:v0.35.0"}


def test_a_gated_model_names_a_token_for_the_nodes(init, publish, monkeypatch):
    publish("acme/gated", token="secret-token", gated=True)
    monkeypatch.setattr("orchestrator.pinning.huggingface.token_for", lambda *_: "secret-token")
    profile, said = init("acme/gated", "--accelerator", "l4")
    assert profile["model"]["token"] == {"env": "HF_TOKEN"}
    assert "secret-token" not in said + Path("new.lock").read_text()


def test_a_node_with_no_accelerator_gets_the_cpu(init, publish):
    publish("acme/embedder", ENCODER)
    init("acme/embedder", "--node", "localhost")
    profile = load_profile("new.yaml").profile
    if profile.hardware.accelerator != "cpu":
        pytest.skip("this machine has an accelerator")
    assert profile.hardware.memory_mib == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    assert profile.engine.packages == load_profile("quickstart").profile.engine.packages
    assert (profile.serving.task, profile.serving.max_context, profile.model.revision) == (
        "embed",
        None,
        None,
    )


@pytest.mark.parametrize(
    ("repo", "options", "code", "said"),
    [
        ("acme/missing", [], "model-not-found", "has no repository"),
        ("acme/gated", [], "gated-repo", "is gated"),
        ("acme/gguf", [], "bad-listing", "only GGUF"),
        ("acme/adapter", [], "model-config", "LoRA adapter"),
        ("acme/whisper", [], "unsupported-task", "speech to text"),
        ("acme/huge", [], "weights-do-not-fit", "fits no layout"),
        ("acme/large", ["--node=a", "--set=hardware.devices_per_node=2"], "weights-do-not-fit", "1 of these"),
        ("acme/large", ["--accelerator=h2000"], "unknown-accelerator", "h2000"),
        ("acme/large", ["--set=serving.prot=1"], "unknown-key", "prot"),
        ("acme/large", ["--accelerator=mlu590"], "missing-key", "needs an image"),
        ("a: b\nc", [], "invalid-value", "not a repository"),
    ],
)
def test_a_refusal_writes_nothing(cli, hub, publish, tmp_path, repo, options, code, said):
    publish("acme/gated", token="secret", gated=True)
    publish("acme/whisper", CONFIG | {"architectures": ["WhisperForConditionalGeneration"]})
    publish("acme/huge", DENSE_32B, 10**13)
    publish("acme/large", DENSE_32B, 65_500_000_000)
    hub.add("acme/gguf", {"model-Q4_K_M.gguf": b"GGUF", "config.json": b"{}"})
    hub.add("acme/adapter", {"adapter_model.safetensors": b"x", "adapter_config.json": b"{}"})
    result = cli("init", "sub/new.yaml", "--model", repo, "--accelerator=l4", *options, "--format=json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["code"]) == (1, code)
    assert said in finding["message"]
    assert list(tmp_path.iterdir()) == []


def test_the_context_is_one_that_validate_does_not_call_tight(init, publish):
    # About 5.3 GiB are left, and the model's 40,960 tokens would take 2.5.
    publish("acme/deep", DENSE_32B | {"num_hidden_layers": 16}, 69_350_000_000)
    profile, said = init("acme/deep", "--accelerator=h100", "--set=serving.max_sequences=32")
    assert (profile["serving"]["max_context"], "kv-cache-tight" in said) == (32768, False)


def test_vllm_holds_a_sentence_model_to_the_length_in_its_own_files(cli, init, publish):
    files = {"sentence_bert_config.json": {"max_seq_length": 256, "do_lower_case": False}}
    publish("acme/embedder", ENCODER, files=files)
    init("acme/embedder", "--accelerator=l4")
    assert json.loads(cli("size", "new.yaml", "--users=9", "--format=json").stdout)["context"] == 256
    assert "max-len-beyond-config" in cli("validate", "new.yaml", "--set=serving.max_context=512").output


def test_it_writes_no_pools(cli, publish):
    result = cli("init", "new.yaml", "--model=a/b", "--accelerator=l4", "--set=pools.a.replicas=1")
    assert (result.exit_code, "writes one pool" in result.stderr) == (2, True)


def test_an_existing_lock_is_kept(cli, publish, tmp_path):
    (tmp_path / "new.lock").write_text("mine")
    assert "new.lock already exists" in cli("init", "new.yaml", "--model=a/b", "--accelerator=l4").stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def node(*devices, state="read"):
    reading = {"tool": "nvidia-smi", "state": state, "complaint": None, "devices": list(devices)}
    return {"memory_total_mib": 122000, "readings": [reading]}


def test_the_hardware_that_a_node_shows():
    l40s, odd = device(0, "NVIDIA L40S", 46068, 0), device(0, "NVIDIA X9", 30000, 0) | {"architecture": "8.9"}
    assert hardware_section("a", node(l40s, l40s)) == {"accelerator": "l40s", "devices_per_node": 2}
    assert hardware_section("a", node(device(0, "NVIDIA GB10", None, None)))["memory_mib"] == 122000
    described = {
        "accelerator": "nvidia-x9",
        "architecture": "8.9",
        "devices_per_node": 1,
        "memory_mib": 30000,
    }
    assert hardware_section("a", node(odd)) == described
    with pytest.raises(Refusal, match="devices differ"):
        hardware_section("a", node(l40s, odd))
    with pytest.raises(Refusal, match="lists no device"):
        hardware_section("a", node(state="broken"))


def derived_bytes(config):
    """About what a checkpoint of this shape weighs."""
    shape = catalog.shape.shape(config)
    expert = shape.experts * shape.expert_size * shape.expert_input * len(shape.expert_layers)
    dense = shape.dense_size * shape.hidden * shape.dense_layers
    rest = shape.hidden * (2 * (shape.vocabulary or 0) + 3 * shape.layers * shape.hidden)
    return int(
        shape.matrices * (expert + dense) * WEIGHT_BYTES.get(quantization(config).format, 2) + 2 * rest
    )


@pytest.mark.slow
def test_every_config_from_the_field(init, publish, field):
    for number, path in enumerate(sorted((field / "configs").glob("*.json"))):
        repo, config = path.stem.replace("--", "/"), json.loads(path.read_text())
        apart = field / "quant-configs" / path.name
        files = {"hf_quant_config.json": json.loads(apart.read_text())} if apart.exists() else {}
        publish(repo, config, derived_bytes(config), files)
        init(repo, "--accelerator", "b200", file=f"m{number}.yaml")
        model = catalog.model(load_profile(f"m{number}.yaml"))
        assert not files or model.quantization.format in WEIGHT_BYTES, repo


@pytest.mark.slow
@pytest.mark.parametrize(
    ("repo", "task", "context"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "chat", 8192),
        ("sentence-transformers/all-MiniLM-L6-v2", "embed", None),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", "rerank", None),
        ("distilbert/distilgpt2", "completion", 1024),
    ],
)
def test_the_real_hub(init, tmp_path, monkeypatch, repo, task, context):
    monkeypatch.chdir(tmp_path)
    profile, _ = init(repo, "--accelerator", "cpu")
    assert (profile["serving"]["task"], profile["serving"]["max_context"]) == (task, context)


def test_with_a_node_it_says_how_to_fill_it_and_to_apply(cli, publish):
    publish("acme/small")
    said = cli("init", "new.yaml", "--model=acme/small", "--accelerator=h200", "--node=gpu-01").stdout
    assert "set `replicas: auto`" in said and said.endswith("Next: m3deploy apply new.yaml\n")
