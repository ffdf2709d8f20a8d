"""Names and shares: what a profile may say, what a plan says of them, and a gateway's table."""

import json
import random

import pytest

from orchestrator.checks import check
from orchestrator.findings import Refusal
from orchestrator.node.gateway.slots import Slots
from orchestrator.plan import views
from orchestrator.plan.effects import endpoint
from orchestrator.plan.offline import compare
from orchestrator.resolve.build import resolve
from orchestrator.resolve.combine import with_pool
from orchestrator.spec.routes import addresses, cohorts, table
from tests.profile.texts import load

SITE = {
    "extends": "m3-bf16-h200",
    "replicas": "auto",
    "serving": {"model_name": "m3", "api_key": {"env": "KEY"}},
    "gateway": {"hosts": ["edge"]},
    "pools": {"a": {"nodes": ["a1", "a2", "a3"]}, "b": {"nodes": ["b1"]}},
}
OTHER = "pools.b.serving.model_name=other"
HOSTED = "gateway.fallback.url=https://api.example.com/v1"


def site(*sets):
    return load(json.dumps(SITE), sets)


def changes(before, after):
    return compare(resolve(site(*before)), resolve(site(*after)))


@pytest.mark.parametrize(
    ("sets", "code", "said"),
    [
        (["pools.b.share=10", "gateway=null"], "share", "only a gateway"),
        (["pools.a.share=60", "pools.b.share=50"], "share", "add up to 110%"),
        ([OTHER, "pools.b.share=10"], "share", "of other add up to 10%"),
        (
            ["pools.b.share=50"],
            "share-over-capacity",
            "50% of the requests for m3, but the pool has 8 of its 32",
        ),
        (
            [OTHER, "pools.b.serving.aliases=m3"],
            "route-conflict",
            "m3 is the name of a model and an alias of other",
        ),
        (["pools.b.serving.aliases=x"], "route-conflict", "have different aliases"),
        (["serving.aliases=x", "engine.args.served-model-name=[m3,y]"], "route-conflict", "would hide"),
        ([OTHER, HOSTED], "route-conflict", "does not say whose requests may leave"),
        ([HOSTED, "gateway.fallback.models=m4"], "invalid-value", "no pool serves m4"),
    ],
)
def test_what_cannot_be_routed_as_written_is_named(sets, code, said):
    assert [it for it in check(site(*sets)).findings if it.code == code and said in it.message]


@pytest.mark.parametrize(
    "origin", ["*", "chat.example.com", "https://a.example/app", "https://u@a.example", "null"]
)
def test_an_origin_is_a_scheme_and_a_host(origin):
    with pytest.raises(Refusal, match="origin"):
        site(f"gateway.origins=['{origin}']")


def test_origins_are_spelt_as_browsers_send_them():
    written = "gateway.origins=['HTTPS://Chat.example.com:443/', 'http://localhost:3000']"
    assert site(written).profile.gateway.origins == ["https://chat.example.com", "http://localhost:3000"]


def test_the_engine_is_told_its_aliases_since_bodies_are_not_changed():
    for written in "serving.aliases=[default,gpt]", "engine.args.served-model-name=[m3,default,gpt]":
        deployment = resolve(site(written))
        argv = deployment.hosts["a1"]["servers"][0]["argv"]
        assert "--served-model-name m3 default gpt --" in " ".join([*argv, "--"])
        assert deployment.spec["routes"][0]["aliases"] == ["default", "gpt"]


def test_one_pool_cannot_bring_a_second_name_under_a_fallback_for_all():
    whole = resolve(site(OTHER, HOSTED, "gateway.fallback.models=m3"))
    with pytest.raises(Refusal, match="whose requests may leave"):
        with_pool(resolve(site(HOSTED)), whole, "b")


def test_a_share_and_the_gateways_settings_restart_nothing():
    browsers = ["gateway.routing=conversation", "gateway.origins=https://a.example"]
    found = changes(["pools.b.share=10"], ["pools.b.share=30", *browsers])
    assert not found.steps.batches and ("pools.b.share", 10, 30) in [it[:3] for it in found.settings]
    assert "Requests for m3: a 90%, b 10% -> a 70%, b 30%." in views.text(found)


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ([], ["pools.b.serving.max_sequences=7"], "stays up"),
        ([OTHER], [OTHER, "pools.a.serving.max_sequences=7"], "stays up"),
        ([OTHER], [OTHER, "pools.b.serving.max_sequences=7"], "goes down for the model other while no other"),
        ([OTHER], ["pools.b=null"], "goes down for the model other for good"),
        ([], ["serving.model_name=renamed"], "stays up"),
    ],
)
def test_the_last_replica_of_one_model_is_downtime(before, after, said):
    effect = endpoint(changes(before, after))
    assert effect.why.startswith(said) and effect.downtime == (said != "stays up")


def upstream(pool, share=None, names=("m",)):
    return {"address": "10.0.0.1", "port": 1, "pool": pool, "share": share, "model_names": list(names)}


def test_a_replica_serves_what_it_was_started_with_and_a_leaving_pool_keeps_its_share():
    routes = [
        {"model_name": "lora", "adapter_of": "m", "shares": {"a": None}},
        {"model_name": "m", "shares": {"a": None}},
    ]
    upstreams = {
        "gone": upstream("next", 25),
        "new": upstream("a", names=["lora", "m"]),
        "old": upstream("a"),
        "older": upstream("a"),
        "other": upstream("a", names=["embed"]),
    }
    members = cohorts(routes, upstreams)
    assert table(routes, members, {cohort: lane for lane, cohort in enumerate(members)}).splitlines() == [
        *("* 3fffff 0,2,1,3", "* 7fffff 1,2,0,3", "* g 2,0,1,3"),
        "lora g 1",
        *("m 3fffff 0,2,1", "m 7fffff 1,2,0", "m g 2,0,1"),
    ]


def test_canaries_come_and_go_in_the_slots_that_there_are(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    chance, names = random.Random(3), [f"gpu-{number}" for number in range(6)]
    slots = Slots(tmp_path)
    slots.reserve([len(names)])
    lanes = json.dumps(slots.lanes)
    for _ in range(25):
        shares = {"a": None, "b": None, "c": chance.choice([None, 0, 50])}
        upstreams = {
            name: upstream(chance.choice("aabc")) for name in chance.sample(names, chance.randint(0, 6))
        }
        slots.fill(upstreams, [{"model_name": "m", "shares": shares}], None)
        sides = {name: it["pool"] if shares[it["pool"]] is not None else "" for name, it in upstreams.items()}
        seated = {(side, slots.place(name)[0]) for name, side in sides.items()}
        assert len(seated) == len(set(sides.values())) == len({lane for _, lane in seated})
        assert Slots(tmp_path).upstreams() == addresses(upstreams) and json.dumps(slots.lanes) == lanes


def test_a_canary_is_a_new_pool_and_not_the_old_one_shrunk():
    canary = {"nodes": ["a3"], "share": 10, "serving": {"max_sequences": 7}}
    found = changes([], ["pools.a.nodes=[a1,a2]", f"pools.next={json.dumps(canary)}"])
    said = views.text(found)
    assert "pools.next.nodes: added, a3" in said and "pools.next.serving.max_sequences" in said
    assert [pool["cache"]["before"] for pool in views.as_json(found)["pools"] if pool["name"] == "next"] == [
        None
    ]


def test_a_gateways_meter_is_not_called_part_of_a_replica():
    said = views.text(changes([OTHER], [OTHER, "gateway.keys.search.key.env=SEARCH_KEY"]))
    assert "Create sidecars of 1 gateway on edge\n" in said
