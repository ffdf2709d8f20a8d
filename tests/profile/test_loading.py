"""`extends`, `--set`, `--node`, and errors that name file, line and fix."""

import pytest

from orchestrator.findings import Refusal
from orchestrator.profile.layers import MAX_PARENTS
from orchestrator.profile.load import load_profile
from tests.profile.texts import PARENT, load, refusals


def test_maps_merge_lists_replace_and_null_removes():
    base = PARENT + "name: base\nnodes: [a, b]\nengine: {env: {A: x, B: y}}\nserving: {port: 9000}"
    own = "extends: base.yaml\nnodes: [c]\nengine: {env: {B: null, C: z}}\nserving: {max_context: null}"
    profile = load(own, base_yaml=base).profile
    assert [node.host for node in profile.nodes] == ["c"]
    assert profile.engine.env == {"A": "x", "C": "z"}
    assert (profile.serving.port, profile.serving.max_context, profile.parallel.tensor) == (9000, None, 8)
    assert profile.name == "prod"


def test_a_secrets_source_replaces_the_parents():
    base = PARENT + "serving: {api_key: {env: KEY}}"
    key = load("extends: base.yaml\nserving: {api_key: {file: key}}", base_yaml=base).profile.serving.api_key
    assert (key.env, key.file) == (None, "key")


def test_paths_start_at_the_file_that_names_them(tmp_path, monkeypatch):
    (tmp_path / "common").mkdir()
    (tmp_path / "common/chat.jinja").write_text("{{ messages }}")
    (tmp_path / "common/base.yaml").write_text(PARENT + "engine: {files: {chat: chat.jinja}}")
    (tmp_path / "M3 Prod.yml").write_text("extends: common/base.yaml")
    monkeypatch.chdir(tmp_path / "common")
    loaded = load_profile("../M3 Prod.yml")
    assert loaded.texts["engine", "files", "chat"] == "{{ messages }}"
    assert loaded.profile.name == "m3-prod"


@pytest.mark.parametrize(
    ("assignment", "same_as"),
    [
        ("serving.max_context=64k", "serving: {max_context: 65536}"),
        ("serving.max_context=null", "serving: {max_context: null}"),
        ("serving.model_name=a: b=c #d", "serving: {model_name: 'a: b=c #d'}"),
        ("engine.version=1.10", "engine: {version: '1.10'}"),
        ("nodes=[a, b]", "nodes: [a, b]"),
        ("engine.args.--block_size=64", "engine: {args: {block-size: 64}}"),
        ("engine.args.attention_config.backend=X", "engine: {args: {attention-config: {backend: X}}}"),
        ('engine.args.hf-overrides={"a": [1, true]}', "engine: {args: {hf-overrides: {a: [1, true]}}}"),
        ("serving.api_key.env=KEY", "serving: {api_key: {env: KEY}}"),
    ],
)
def test_set_is_the_same_as_writing_it(assignment, same_as):
    assert load(PARENT, [assignment]).profile == load(PARENT + same_as).profile


def test_the_last_set_wins_and_may_change_the_parent():
    profile = load(PARENT, ["serving.port=1", "serving.port=2", "extends=m3-mxfp8-b300"]).profile
    assert (profile.serving.port, profile.hardware.accelerator) == (2, "b300")


def test_node_replaces_the_profiles_nodes():
    nodes = load(PARENT + "nodes: [a, b]", nodes=["ops@c:2222"]).profile.nodes
    assert [node.host for node in nodes] == ["ops@c:2222"]


@pytest.mark.parametrize(
    ("sets", "nodes", "origin", "words"),
    [
        (["serving.prot=1"], [], "--set serving.prot", "Did you mean port?"),
        (["serving.port=x"], [], "--set serving.port", "whole number"),
        (["serving.port"], [], "--set", "serving.port=8001"),
        (["serving={port: 1, port: 2}"], [], "--set serving", "remove one"),
        (["nodes=[a"], [], "--set nodes", "quote"),
        ([], ["a b"], "--node", "user@host:port"),
    ],
)
def test_a_mistake_on_the_command_line_names_its_option(sets, nodes, origin, words):
    [finding] = refusals(PARENT, sets, nodes)
    assert (finding.file, finding.line) == (origin, None)
    assert words in finding.fix


def test_every_mistake_is_reported_at_once_in_its_own_file():
    base = PARENT + "parallel:\n  tensor: eight\n"
    own = """\
extends: base.yaml
serving:
  max_contxt: 8192
  port: 70000
  port: 1
  kv_cache_dtype: fp88
nodes:
  - gpu-01
  - host: gpu-02
    fabric_address: bond0
tensor: 4
"""
    findings = refusals(own, base_yaml=base)
    assert {(finding.file, finding.line): finding.fix for finding in findings} == {
        ("base.yaml", 3): "Give a whole number.",
        ("prod.yaml", 3): "Did you mean max_context?",
        ("prod.yaml", 4): "Give a number that is at most 65,535.",
        ("prod.yaml", 5): "Join the two, or remove one.",
        ("prod.yaml", 6): "Did you mean fp8?",
        ("prod.yaml", 10): "Give one address, with no mask or port.",
        ("prod.yaml", 11): "Move it to parallel.tensor.",
    }


def test_a_mistyped_removal_is_not_silent():
    [finding] = refusals(PARENT + "serving: {max_contxt: null}")
    assert finding.fix == "Did you mean max_context?"


def test_a_mistyped_extends_is_not_buried_under_missing_keys():
    [finding] = refusals("extend: m3-bf16-h200")
    assert finding.fix == "Did you mean extends?"


def test_a_profile_with_no_parent_is_told_what_it_lacks():
    assert [finding.message for finding in refusals("model: {repo: a/b}\nengine: {image: e}")] == [
        "hardware is missing",
        "engine.version is missing",
    ]


def test_unknown_profiles_and_parents():
    with pytest.raises(Refusal) as refusal:
        load_profile("m3-bf16-h2000")
    assert refusal.value.findings[0].fix == "Did you mean m3-bf16-h200?"
    [finding] = refusals("name: a\nextends: gone.yaml")
    assert (finding.code, finding.line) == ("file-unreadable", 2)


def test_a_cycle_is_named_link_by_link():
    [finding] = refusals("extends: a.yaml", a_yaml="extends: b.yaml", b_yaml="\nextends: a.yaml")
    assert (finding.code, finding.file, finding.line) == ("extends-cycle", "b.yaml", 2)
    assert "prod.yaml -> a.yaml -> b.yaml -> a.yaml" in finding.message


def test_a_chain_has_a_stated_limit():
    chain = {f"p{number}_yaml": f"extends: p{number + 1}.yaml" for number in range(MAX_PARENTS + 1)}
    assert f"over {MAX_PARENTS} files deep" in refusals("extends: p0.yaml", **chain)[0].message


@pytest.mark.parametrize(
    "text",
    [
        "serving: {api_key: hunter2}",
        "serving: {api_key: {env: hunter2!}}",
        "serving: {api_key:hunter2}",
        "engine: {env: [HF_TOKEN=hunter2]}",
        "engine: {env: {HF_TOKEN=hunter2}}",
        "engine: {args: --api-key hunter2}",
        "nodes: ['ops:hunter2@gpu-01']",
    ],
)
def test_an_error_never_repeats_what_may_be_a_secret(text):
    assert "hunter2" not in str(refusals(PARENT + text))
