"""How prefill and decode pools change: each by itself, or together where old and new cannot talk."""

import json
from functools import cache

import pytest

from orchestrator.findings import Refusal
from orchestrator.plan.effects import endpoint
from orchestrator.plan.offline import compare
from orchestrator.resolve.build import resolve
from orchestrator.resolve.combine import with_pool, without_pool
from tests.plan.support import order, plan, running
from tests.profile.texts import load

PROFILE = {
    "extends": "m3-mxfp8-b300",
    "replicas": "auto",
    "parallel": {"tensor": 8},
    "serving": {"api_key": {"env": "KEY"}},
    "gateway": {"hosts": ["edge"]},
    "pools": {"p": {"role": "prefill", "nodes": ["p[1-2]"]}, "d": {"role": "decode", "nodes": ["d[1-2]"]}},
}
OTHER_CACHE = "serving.kv_cache_dtype=auto"
OTHER_WEIGHTS = "model.revision=" + "7" * 40


@cache
def pair(*sets):
    return resolve(load(json.dumps(PROFILE), sets))


def change(after, before=()):
    """The batches, and what the plan says of the endpoint. `diff` has to say the same."""
    made = plan(pair(*after), running(pair(*before)), pair(*before))
    assert endpoint(compare(pair(*before), pair(*after))) == endpoint(made.changes)
    assert all("old ones cannot talk" in risk for risk in made.changes.risks)
    return order(made), endpoint(made.changes)


@pytest.mark.parametrize(
    ("setting", "batches"),
    [
        ("serving.max_sequences=7", ["d1:0", "d2:0", "p1:0", "p2:0"]),
        ("pools.p.serving.max_sequences=7", ["p1:0", "p2:0"]),
        ("pools.p.parallel.tensor=4", ["p1:0 p1:4", "p2:0 p2:4"]),
        ("pools.d.nodes=['d[1-3]']", ["d3:0"]),
    ],
)
def test_pools_that_can_still_talk_change_by_themselves(setting, batches):
    found, effect = change([setting])
    assert (found, effect.downtime) == (batches, False)


@pytest.mark.parametrize("setting", [OTHER_CACHE, OTHER_WEIGHTS, "parallel.tensor=4"])
def test_pools_that_could_not_talk_change_at_once_and_the_plan_says_why(setting):
    [batch], effect = change([setting])
    assert {"d1:0", "d2:0", "p1:0", "p2:0"} <= set(batch.split())
    assert effect.state == "down" and "the old ones cannot talk to the new" in effect.why


def test_the_only_prefiller_is_an_outage_although_decoders_run():
    lone = "pools.p.nodes=[p1]"
    assert change([lone, "pools.p.serving.max_sequences=7"], [lone])[1].state == "down"


def test_a_replica_that_missed_the_change_does_not_take_the_others_down():
    observed = running(pair(OTHER_WEIGHTS)) | {"p2": running(pair())["p2"]}
    observed["p2"]["record"] = observed["p1"]["record"]
    made = plan(pair(OTHER_WEIGHTS, "serving.max_sequences=7"), observed, pair(OTHER_WEIGHTS))
    assert order(made) == ["p2:0", "d1:0", "d2:0", "p1:0"]
    assert not made.steps.outages and not made.swaps[0].fallback


def test_one_pool_changes_alone_only_while_it_keeps_a_partner_that_it_can_talk_to():
    wanted = pair("pools.p.parallel.tensor=4")
    assert with_pool(pair(), wanted, "p").spec["release"] == wanted.spec["release"]
    with pytest.raises(Refusal, match="could no longer move the cache"):
        with_pool(pair(), pair(OTHER_WEIGHTS), "p")
    with pytest.raises(Refusal, match="the prefill pool p would have no partner"):
        without_pool(pair(), "d")
    with pytest.raises(Refusal, match="would have no partner"):
        with_pool(None, pair(), "d")


@pytest.mark.parametrize("setting", ["router_port=9900", "router_image=example.com/smg:1"])
def test_a_routers_setting_restarts_no_engine(setting):
    assert change([f"gateway.{setting}"])[0] == ["edge:gateway"]
