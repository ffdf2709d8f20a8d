"""What a change to a profile with pools does, and what it leaves alone."""

import json

import pytest

from orchestrator.checks import review
from orchestrator.findings import Refusal
from orchestrator.monitor.site import Site
from orchestrator.node.staging import uses
from orchestrator.node.staging.store import checkpoints
from orchestrator.node.system.context import Node
from orchestrator.plan import views
from orchestrator.plan.live import LAUNCH_FIXES
from orchestrator.plan.offline import compare
from orchestrator.resolve.build import resolve
from orchestrator.resolve.combine import with_pool, without_pool
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.findings import Fault
from orchestrator.spec.upgrade import upgraded
from tests.node.documents import FORMAT_1
from tests.plan.support import order, plan, running
from tests.profile.texts import PARENT, load

KEYS = {
    "nodes": ["a1", "a2", "a3"],
    "model": {"token": {"env": "HF"}},
    "engine": {"env": {"X": {"env": "X"}}},
}
OTHER = {"extends": "m3-mxfp4-mi355x", "nodes": ["b1", "b2", "b3"], "replicas": "auto"}
OTHER |= {"model": {"token": {"env": "HF2"}}, "engine": {"env": {"X": {"env": "X2"}}}}
TWO = {"engine": KEYS["engine"], "pools": {"a": KEYS, "b": OTHER}}
GATEWAY = ["gateway.hosts=edge", "serving.api_key.env=KEY", "pools.a.serving.model_name=m3"]
GATEWAY += ["pools.b.serving.model_name=m3"]


def profile(*sets, **top):
    return load(json.dumps({"extends": "m3-bf16-h200", "replicas": "auto", **top}), sets)


def two(*sets):
    return resolve(profile(*sets, **TWO))


def touched(before, after):
    return [name for swap in compare(before, after).steps.swaps for name in swap.names]


def test_moving_keys_into_a_pool_renaming_it_and_adding_another_restart_nothing():
    flat, moved, renamed = (
        resolve(profile(**top)) for top in (KEYS, {"pools": {"z": KEYS}}, {"pools": {"a": KEYS}})
    )
    assert flat.hosts == moved.hosts == renamed.hosts
    assert [it.key for it in compare(flat, moved).settings] == ["pools"]
    changes = compare(moved, two())
    assert {(it.action, it.pool) for it in changes.groups} == {("keep", "a"), ("create", "b")}


def test_the_order_of_pools_and_of_their_secrets_sources_moves_nothing_of_the_top_level():
    first = resolve(profile(**KEYS, pools={"a": {}, "b": OTHER}))
    assert first == resolve(profile(**KEYS, pools={"b": OTHER, "a": {}}))
    assert first.spec["secrets"]["env-X"]["env"] == "X"


@pytest.mark.parametrize(("gone", "left"), ["ab", "ba"])
def test_removing_a_pool_renames_no_secret_of_another(gone, left):
    assert touched(two(), two(f"pools.{gone}=null")) == [f"{gone}{number}:0" for number in (1, 2, 3)]
    assert two(f"pools.{gone}=null").hosts[f"{left}1"] == two().hosts[f"{left}1"]
    assert two() == resolve(profile(**TWO | {"pools": {"b": OTHER, "a": KEYS}}))


def test_two_secrets_for_one_variable_need_the_top_level_to_choose():
    with pytest.raises(Refusal, match="the pools a and b take X from different secrets"):
        two("engine.env.X=null", "pools.c.nodes=[c1]")


def test_each_node_gets_only_its_own_pools_weights_and_secrets():
    deployment = two()
    for host, repo, variables in (("a1", "MiniMaxAI/", {"HF", "X"}), ("b1", "amd/", {"HF2", "X2"})):
        files = {"deployment.json": deployment.spec, "host.json": deployment.hosts[host]}
        (checkpoint,) = checkpoints(Node("prod", {name: json.dumps(it) for name, it in files.items()}))
        own = {file: it["env"] for file, it in deployment.spec["secrets"].items() if host in it["hosts"]}
        assert checkpoint["repo"].startswith(repo) and set(own.values()) == variables
        assert own[checkpoint["token"]] in variables


def test_pools_with_no_nodes_get_distinct_placeholders():
    assert list(resolve(profile(pools={"a": {}, "b": {}})).hosts) == ["a-node-1", "b-node-1"]


def test_a_change_to_one_pool_touches_no_other():
    after = two(*GATEWAY, "pools.a.serving.max_sequences=7", "pools.a.serving.port=9000")
    assert touched(two(*GATEWAY), after) == ["a1:0", "a2:0", "a3:0"]
    report = views.as_json(compare(two(*GATEWAY), after))
    assert report["changes"][0]["key"] == "pools.a.serving.max_sequences"
    assert (report["cache"], [pool["name"] for pool in report["pools"]]) == (None, ["a", "b"])


def test_each_pool_has_its_own_trial_and_its_own_limit():
    sets = [f"pools.{name}.serving.max_sequences=7" for name in "ab"]
    made = plan(two(*sets, "pools.b.rollout.max_unavailable=2"), running(two()), two())
    assert order(made) == ["a1:0", "a2:0", "a3:0", "b1:0", "b2:0 b3:0"]


@pytest.mark.parametrize("sets", [[], GATEWAY])
def test_pool_by_pool_arrives_at_the_profiles_own_release(sets):
    before, after = two(*sets), two(*sets, "pools.a.nodes=[a1,a4]", "pools.b.serving.max_sequences=7")
    half = with_pool(before, after, "a")
    assert touched(before, half) == ["a4:0", "a2:0", "a3:0"]
    assert with_pool(half, after, "b") == after
    assert with_pool(with_pool(None, after, "b"), after, "a") == after
    assert with_pool(without_pool(after, "b"), after, "b") == after


@pytest.mark.parametrize(
    ("sets", "said"),
    [
        (GATEWAY, "a gateway comes or goes"),
        (["pools.a.nodes=[a1,a2]", "pools.b.nodes=[a3]"], "a3:0 moves from the pool a to b"),
        (
            [
                "pools.a.nodes=[{host: b1, devices: [2, 3]}]",
                "pools.b.nodes=[b2]",
                "pools.a.parallel.tensor=2",
            ],
            "same device",
        ),
    ],
)
def test_one_pool_cannot_change_alone_at_anothers_cost(sets, said):
    with pytest.raises(Refusal, match=said):
        with_pool(two(), two(*sets), "a")


def test_a_rule_on_starting_blocks_only_a_plan_that_starts_that_pool():
    sets = [*GATEWAY, "pools.a.serving.max_context=1M"]
    loaded = profile(*sets, **TWO)
    (_, now), _, against_starting = review(loaded, suggest=False)
    site = Site(loaded, now, (), against_starting=against_starting)
    site.check_plan(plan(now, running(now), secrets={"api-key": ["edge"]}))
    warnings = site.check_plan(plan(two(*sets, "pools.b.serving.max_sequences=7"), running(now), now))
    assert {finding.severity for finding in warnings} == {"warning"}
    with pytest.raises(Refusal, match="in the pool a"):
        site.check_plan(plan(now, running(two(*GATEWAY)), two(*GATEWAY)))


def test_a_rule_on_access_blocks_every_plan():
    assert review(profile("serving.max_context=1M", "serving.bind=0.0.0.0"), False).against_starting == {}


def released():
    spec, host = (json.loads(FORMAT_1[name]) for name in ("deployment.json", "host.json"))
    return spec, Deployment(upgraded(spec), {host["host"]: host})


def test_format_1_opens_whole_in_todays_shape():
    old, new = released()
    today = resolve(load(PARENT)).spec
    (pool,) = new.spec["pools"].values()
    assert new.spec.keys() == today.keys()
    assert pool.keys() - {"from_format"} == today["pools"]["main"].keys()
    assert pool["requirements"].keys() == today["pools"]["main"]["requirements"].keys()
    assert (new.spec["release"], new.spec["settings"] | pool["settings"]) == (old["release"], old["settings"])
    assert pool["checkpoints"] == [it | {"token": None} for it in old["staging"]["checkpoints"]]
    with pytest.raises(Fault, match="a newer m3deploy"):
        upgraded(today | {"format": 3})


def test_the_plan_names_launch_fixes_as_the_reason_to_restart_an_old_engine():
    _, old = released()
    today = resolve(load(f"{PARENT}name: {old.name}"))
    assert [it.reason for it in plan(today, running(old), old).changes.groups] == [LAUNCH_FIXES]
    assert not plan(old, running(old), old).changes.changed


def test_prune_spares_a_folder_that_only_another_pool_names(tmp_path):
    deployment = two(f"pools.b.model.path={tmp_path}/given", "storage.weights=/srv/models")
    files = {"deployment.json": deployment.spec, "host.json": deployment.hosts["a1"]}
    read = dict(uses.paths(Node("prod", {name: json.dumps(it) for name, it in files.items()})))
    assert read[tmp_path / "given"] is False
    assert [path.parent.name for path, is_staged in read.items() if is_staged] == ["MiniMaxAI--MiniMax-M3"]
