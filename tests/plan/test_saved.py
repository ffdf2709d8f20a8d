"""A plan in a file: when it is stale, and which files it may replace."""

import json

import pytest

from orchestrator.findings import Refusal
from orchestrator.rollout import saved
from tests.plan.support import NEW, OLD, deployment, plan, running


def test_a_saved_plan_notices_drift_and_never_overwrites_another_file(tmp_path):
    observed, path = running(OLD), tmp_path / "plan"
    saved.save(plan(NEW, observed, OLD), {}, path)
    saved.load(path).require_nodes(plan(NEW, observed, OLD))
    observed["gpu-1"]["servers"]["engine-0"]["drift"] = ["it was removed"]
    with pytest.raises(Refusal, match="the nodes"):
        saved.load(path).require_nodes(plan(NEW, observed, OLD))
    path.write_text("extends: quickstart\n")
    for use in (lambda: saved.load(path), lambda: saved.save(plan(NEW, observed, OLD), {}, path)):
        with pytest.raises(Refusal, match="not a saved plan"):
            use()
    assert path.read_text() == "extends: quickstart\n"


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "prod", "extends": "quickstart", "nodes": "gpu-01"}',
        '{"format": 1, "name": "prod", "release": "abc", "nodes": ["gpu-01"]}',
        '{"format": 99, "name": "prod", "release": "abc", "nodes": "def"}',
    ],
    ids=["profile", "lookalike", "newer-plan"],
)
def test_a_plan_replaces_a_plan_and_no_other_json(tmp_path, text):
    made, path, link = plan(NEW, running(OLD), OLD), tmp_path / "prod.json", tmp_path / "link"
    link.symlink_to(path)
    path.touch()
    saved.save(made, {}, path)
    saved.save(made, {}, link)
    saved.load(path).require_nodes(made)
    path.write_text(text)
    for out in (path, link):
        with pytest.raises(Refusal) as refusal:
            saved.save(made, {}, out)
        assert refusal.value.findings[0].code == "foreign-file"
    assert path.read_text() == text


def test_a_saved_plan_is_stale_once_a_secret_that_it_compared_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(saved, "_HASH_ROUNDS", 1)
    saved.save(plan(NEW, running(OLD), OLD), {"api-key": "sk-one,sk-two"}, tmp_path / "plan")
    assert "sk-one" not in (tmp_path / "plan").read_text()
    reviewed = saved.load(tmp_path / "plan")
    reviewed.require_secrets({"api-key": "sk-one,sk-two", "hub-token": "which it did not compare"})
    for values in ({"api-key": "sk-three"}, {}):
        with pytest.raises(Refusal, match="a secret that this plan compared"):
            reviewed.require_secrets(values)


def test_a_plan_of_format_1_is_applied_unless_it_changes_a_secret(tmp_path):
    keyed, path = deployment("gpu-[1:2]", "serving.api_key={env: KEY}"), tmp_path / "plan"

    def as_format_1(made):
        saved.save(made, {}, path)
        document = json.loads(path.read_text()) | {"format": 1}
        del document["secrets"], document["review"]["risks"]
        path.write_text(json.dumps(document))
        saved.load(path).require_secrets({"api-key": "any"})
        saved.load(path).require_nodes(made)

    as_format_1(plan(NEW, running(OLD), OLD))
    with pytest.raises(Refusal, match="too old to say"):
        as_format_1(plan(keyed, running(keyed), secrets={"api-key": ["gpu-2"]}))


def test_a_way_back_that_fails_its_check_is_a_risk_and_makes_a_saved_plan_stale(tmp_path):
    saved.save(plan(NEW, running(OLD), OLD), {}, tmp_path / "plan")
    made = plan(NEW, running(OLD), OLD, way_back={"gpu-2": {"engine-0": ["the image old"]}})
    assert made.changes.risks == [
        "No way back: gpu-2:0 could not start again without the image old on gpu-2."
    ]
    with pytest.raises(Refusal, match="more at stake"):
        saved.load(tmp_path / "plan").require_nodes(made)
