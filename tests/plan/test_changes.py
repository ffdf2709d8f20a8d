"""What a plan against live nodes adds to the model."""

from dataclasses import replace

import pytest

from orchestrator.plan import views
from orchestrator.plan.changes import Drift
from orchestrator.plan.offline import compare
from orchestrator.profile.load import load_profile
from orchestrator.resolve.build import resolve


def deployment(nodes=3):
    return resolve(load_profile("m3-bf16-h200", ["replicas=auto"], [f"gpu-[1:{nodes}]"]))


def test_adding_a_node_only_creates():
    assert compare(None, deployment()).only_creates
    assert compare(deployment(3), deployment(4)).only_creates
    assert not compare(deployment(4), deployment(3)).only_creates


@pytest.mark.parametrize(
    "extra",
    [
        {"drift": [Drift("gpu-1", "engine-0", "gpu-1:0", "is stopped")]},
        {"reroutes": ["the gateway adds gpu-1:0"]},
        {"reloads": ["the clients' keys"]},
    ],
)
def test_what_only_the_nodes_know_is_a_change_that_needs_consent(extra):
    same = replace(compare(deployment(), deployment()), notes=["secret api-key: not compared"])
    assert not same.changed
    changes = replace(same, **extra)
    assert (changes.changed, changes.only_creates, bool(views.as_json(changes)["changes"])) == (
        True,
        False,
        True,
    )


def test_weights_that_the_nodes_have_are_not_announced():
    assert "Weights:" in views.text(compare(None, deployment()))
    assert "Weights:" not in views.text(replace(compare(None, deployment()), fetch_bytes=0))


def test_destroying_removes_every_replica():
    assert "Remove 3 replicas" in views.text(compare(deployment(), None))
