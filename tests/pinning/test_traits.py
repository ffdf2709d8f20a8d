"""What a lock keeps of a checkpoint's small files, and the task that follows from it."""

import json
from dataclasses import replace

import pytest

from orchestrator import catalog
from orchestrator.engines.task import task
from orchestrator.profile.load import load_profile
from orchestrator.profile.lockfile import lock_text
from orchestrator.resolve.build import resolve
from tests.lab.models import CONFIG, TINY, tiny_model

POOLING = [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]
BASE = {"tokenizer_config.json": {}}
ONE_LABEL = {"id2label": {"0": "LABEL_0"}}
NVFP4 = {"producer": {"name": "modelopt"}, "quantization": {"quant_algo": "NVFP4"}}


def checkpoint(architecture="LlamaForCausalLM", config={}, files={}):  # noqa: B006
    documents = {"config.json": CONFIG | {"architectures": [architecture]} | config, **files}
    return tiny_model(shard_bytes=64) | {name: json.dumps(it).encode() for name, it in documents.items()}


def as_released(path):
    """Rewrite the lock with only the facts that the first release kept."""
    lock = load_profile(str(path)).lock
    old = [
        replace(pin, traits=None, config={k: v for k, v in pin.config.items() if k != "quantization_config"})
        for pin in lock.weights
    ]
    lock.path.write_text(lock_text(lock._replace(weights=old)))
    return load_profile(str(path))


@pytest.mark.parametrize(
    ("architecture", "config", "files", "args", "expected"),
    [
        ("LlamaForCausalLM", {}, {}, {}, "chat"),
        ("GPT2LMHeadModel", {}, BASE, {}, "completion"),
        ("LlamaForCausalLM", {}, BASE | {"chat_template.jinja": "x"}, {}, "chat"),
        ("MistralForCausalLM", {}, BASE | {"tekken.json": {}}, {}, "chat"),
        ("DeepseekV32ForCausalLM", {}, BASE, {}, "chat"),
        ("LlamaForCausalLM", {}, BASE, {"chat-template": "/t.jinja"}, "chat"),
        ("BertModel", {}, BASE, {}, "embed"),
        ("Qwen3ForCausalLM", {}, {"modules.json": POOLING}, {}, "embed"),
        ("Qwen3ForCausalLM", {}, {"modules.json": POOLING}, {"runner": "generate"}, "chat"),
        ("Qwen3ForCausalLM", {}, {}, {"runner": "pooling"}, "embed"),
        ("MPNetForMaskedLM", {}, {"modules.json": POOLING}, {}, "embed"),
        ("BertForMaskedLM", {}, BASE, {}, "masked language modelling"),
        ("BertForSequenceClassification", ONE_LABEL, BASE, {}, "rerank"),
        ("BertForSequenceClassification", {}, BASE, {}, "classification"),
        ("WhisperForConditionalGeneration", {}, BASE, {}, "speech to text"),
        ("ChatGLMModel", {}, {"modules.json": 7}, {}, "chat"),
    ],
)
def test_the_task_follows_from_the_lock(cli, hub, profile, architecture, config, files, args, expected):
    path = profile(engine={"args": args})
    hub.add(TINY, checkpoint(architecture, config, files))
    assert cli("lock", path).exit_code == 0
    assert task(load_profile(str(path))) == expected
    assert task(load_profile(str(path), ["serving.task=embed"])) == "embed"


def test_one_layer_of_each_format_stands_for_a_long_table(cli, hub, profile):
    path = profile()
    layers = {f"layer.{n}": {"quant_algo": "FP8" if n else "NVFP4"} for n in range(600)}
    mixed = {"quantization": {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}}
    hub.add(TINY, checkpoint(files={"hf_quant_config.json": mixed}))
    cli("lock", path)
    model = catalog.model(load_profile(str(path)))
    assert model.quantization.format == "nvfp4"
    assert len(model.config["quantization_config"]["quantized_layers"]) == 2


@pytest.mark.parametrize("in_folder", [False, True])
def test_an_old_pin_gains_facts_and_nothing_moves(cli, hub, profile, tmp_path, in_folder):
    files = checkpoint(files=BASE | {"hf_quant_config.json": NVFP4})
    (tmp_path / "weights").mkdir()
    for name, content in files.items():
        (tmp_path / "weights" / name).write_bytes(content)
    path = profile(model={"source": str(tmp_path / "weights")} if in_folder else {})
    hub.add(TINY, files)
    cli("lock", path)
    before = as_released(path)
    hub.add(TINY, checkpoint("BertModel"))
    assert "changed" not in cli("lock", path).stdout
    after = load_profile(str(path))
    (old,), (new,) = before.lock.weights, after.lock.weights
    assert (new.commit, new.files) == (old.commit, old.files)
    assert [catalog.model(it).quantization.format for it in (before, after)] == ["bf16", "nvfp4"]
    assert task(before) == task(after) == "chat"
    assert resolve(after).hosts == resolve(before).hosts


def test_an_old_pin_holds_where_its_hub_is_gone(cli, hub, profile):
    path = profile()
    cli("lock", path)
    as_released(path)
    hub.fail(status=404)
    result = cli("lock", path)
    assert result.exit_code == 0
    assert "up to date" in result.stdout
    assert "Kept the pin" in result.stderr
