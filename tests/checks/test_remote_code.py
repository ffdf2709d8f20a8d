"""Who may rely on a parent's trust-remote-code."""

import pytest

from orchestrator.checks.remote_code import remote_code_findings
from orchestrator.profile.layers import bundled_names
from orchestrator.profile.load import load_profile
from orchestrator.profile.lockfile import Lock, WeightsOrigin, WeightsPin, lock_text
from tests.checks.cases import found
from tests.profile.texts import load

TRUSTING = "extends: m3-mxfp8-b300\n"
OURS = "extends: m3-bf16-h200\nmodel: {repo: ours/model}\nengine: {args: {trust_remote_code: yes}}\n"


def blamed(text, sets=(), **files):
    return [finding.message.split()[0] for finding in remote_code_findings(load(text, sets, **files))]


@pytest.mark.parametrize(
    "change",
    [
        "model.repo=stranger/model",
        "model.repo=HuggingFaceTB/SmolLM2-135M-Instruct",
        "model.path=/srv/other",
        "model.source=/srv/other",
        "model.revision=refs/pr/7",
        "serving.speculative.draft=stranger/draft",
        "serving.speculative.draft=/srv/draft",
        "engine.args.tokenizer=stranger/tokenizer",
        "engine.args.hf-config-path=/srv/other",
        "engine.args.code-revision=refs/pr/7",
        "engine.args.speculative-config.model=stranger/draft",
        "engine.args.sc.model=stranger/draft",
        "engine.args.hf-overrides.auto_map={AutoConfig: stranger/code--config.Config}",
    ],
)
def test_other_code_needs_its_own_decision(change):
    assert blamed(TRUSTING, [change]) == [change.partition("=")[0]]
    for decision in ("true", "false", "null"):
        assert blamed(TRUSTING, [f"engine.args.trust-remote-code={decision}", change]) == []


def test_it_is_an_error_at_the_line_that_changes_the_model():
    child = TRUSTING + "model:\n  repo: stranger/model\n"
    assert "inherited-trust" in found(load(child))
    assert [(it.file, it.line) for it in remote_code_findings(load(child))] == [("prod.yaml", 3)]
    assert blamed(child + "engine: {args: {trust-remote-code: true}}") == []


def test_a_lock_s_copy_of_the_parent_is_still_a_parent():
    locked = load(TRUSTING)
    lock = lock_text(Lock(locked.path, locked.bundled_parents, [], []))
    assert blamed(TRUSTING + "model: {repo: stranger/model}", prod_lock=lock) == ["model.repo"]


@pytest.mark.parametrize("key", ["source", "path"])
@pytest.mark.parametrize(
    ("copy_of", "is_trusted"),
    [("MiniMaxAI/MiniMax-M3-MXFP8@" + "1" * 40, True), ("stranger/model@" + "1" * 40, False), (None, False)],
)
def test_a_copy_with_the_repository_s_hashes_is_the_same_code(key, copy_of, is_trusted):
    parent, files = load(TRUSTING), {"config.json": (2, "sha256:" + "0" * 64)}
    pin = WeightsPin(WeightsOrigin(**{key: "/mnt/copy"}), None, files, None, copy_of)
    lock = lock_text(Lock(parent.path, parent.bundled_parents, [pin], []))
    expected = [] if is_trusted else [f"model.{key}"]
    assert blamed(TRUSTING, [f"model.{key}=/mnt/copy"], prod_lock=lock) == expected
    assert blamed(TRUSTING, [f"model.{key}=/mnt/other"], prod_lock=lock) == [f"model.{key}"]


def test_one_s_own_trust_holds_for_the_same_model_only():
    assert blamed(OURS) == []
    assert blamed(OURS, ["model.repo=stranger/model"]) == ["model.repo"]
    assert blamed("extends: ./base.yaml\nmodel: {repo: ours/model, revision: v2}", base_yaml=OURS) == []
    assert blamed("extends: ./base.yaml\nmodel: {repo: stranger/model}", base_yaml=OURS) == ["model.repo"]
    # The same name on another hub may be another owner's.
    assert blamed("extends: ./base.yaml\nmodel: {hub: modelscope}", base_yaml=OURS) == ["model.repo"]


def test_a_drafts_folder_needs_its_own_decision_whatever_the_draft_is_called():
    sets = ["serving.speculative.draft=Inferact/MiniMax-M3-EAGLE3", "serving.speculative.source=/srv/draft"]
    assert blamed(TRUSTING, sets) == ["serving.speculative.source"]


def test_the_catalog_s_formats_and_drafts_of_one_model_share_their_trust():
    sets = ["model.repo=nvidia/MiniMax-M3-NVFP4", "serving.speculative.draft=Inferact/MiniMax-M3-EAGLE3"]
    assert blamed(TRUSTING, sets) == []
    assert blamed(TRUSTING, ["model.repo=MiniMax/MiniMax-M3-MXFP8", "model.hub=modelscope"]) == []
    assert [it for name in bundled_names() for it in remote_code_findings(load_profile(name))] == []
