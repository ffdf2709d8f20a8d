"""`pools`, a list in `extends`, and how --set, --node and --pool reach them."""

import json
import shutil

import pytest

from orchestrator.checks import check
from orchestrator.profile.load import load_profile
from orchestrator.profile.lockfile import Lock, lock_text
from orchestrator.resources import data_folder
from tests.profile.texts import PARENT, load, refusals

TWO = PARENT + "pools:\n  chat: {nodes: [a]}\n  long:\n    nodes: [b]\n    serving: {max_context: 64k}\n"
SMALL = {"extends": "quickstart-docker", "ssh": {"user": "other"}, "nodes": None}


def pools(loaded):
    return {pool.pool: pool.profile for pool in loaded.pools}


def test_parents_merge_from_left_to_right_and_a_later_one_can_remove():
    site = {"ssh": {"user": "ops"}, "serving": {"port": 9000, "tool_calls": None}}
    after = load("extends: [m3-bf16-h200, ./site.yaml]", site_yaml=site).profile
    before = load("extends: [./site.yaml, m3-bf16-h200]", site_yaml=site).profile
    assert (after.ssh.user, after.serving.port, after.serving.tool_calls) == ("ops", 9000, False)
    assert (before.ssh.user, before.serving.port, before.serving.tool_calls) == ("ops", 9000, "minimax_m3")


def test_with_no_pools_the_top_level_is_main():
    assert list(pools(load(PARENT))) == ["main"]


def test_a_pool_starts_from_the_top_level_or_from_its_own_parent():
    text = TWO + "  small: {extends: ./small.yaml, nodes: [c]}\nssh: {user: ops}\nreplicas: auto\n"
    found = pools(load(text, small_yaml=SMALL))
    assert found["long"].serving.max_context == 65536 != found["chat"].serving.max_context
    assert (found["long"].replicas, found["small"].replicas) == ("auto", 1)
    assert found["small"].hardware.accelerator == "cpu"
    assert {(it.name, it.ssh.user) for it in found.values()} == {("prod", "ops")}


def test_pools_merge_as_a_map_and_null_removes():
    child = "extends: ./two.yaml\npools: {chat: null, long: {serving: {tool_calls: null}}, new: {nodes: [c]}}"
    found = pools(load(child, two_yaml=TWO))
    assert list(found) == ["long", "new"]
    assert (found["long"].serving.max_context, found["long"].serving.tool_calls) == (65536, False)
    assert found["new"].serving.tool_calls


@pytest.fixture
def bundled_pools(tmp_path, monkeypatch):
    """Adds `two` to the bundled profiles."""
    shutil.copytree(data_folder("profiles"), tmp_path / "profiles", ignore=shutil.ignore_patterns("catalog"))
    own = "pools:\n  chat:\n  long: {serving: {tool_calls: null}}\nx-recipe: {status: derived, source: here}"
    (tmp_path / "profiles/two.yaml").write_text(PARENT + own)
    monkeypatch.setattr("orchestrator.profile.layers.data_folder", lambda name: tmp_path / name)


def test_a_bundled_parents_pool_can_remove_a_key_and_so_can_its_lock(bundled_pools, tmp_path):
    fresh = load("extends: two")
    lock = lock_text(Lock(tmp_path, fresh.bundled_parents, [], []))
    (tmp_path / "profiles/two.yaml").write_text(PARENT)
    for loaded in (fresh, load("extends: two", prod_lock=lock)):
        parsers = {name: it.serving.tool_calls for name, it in pools(loaded).items()}
        assert parsers == {"chat": "minimax_m3", "long": False}


def test_a_later_bundled_layer_keeps_an_earlier_ones_null(bundled_pools, tmp_path):
    (tmp_path / "profiles/bare.yaml").write_text("extends: two\npools: {long: {engine: {args: null}}}")
    later = "extends: bare\npools: {long: {engine: {args: {seed: 7}}}}"
    (tmp_path / "profiles/later.yaml").write_text(later)
    fresh = load("extends: later")
    lock = lock_text(Lock(tmp_path, fresh.bundled_parents, [], []))
    for loaded in (fresh, load("extends: later", prod_lock=lock), load_profile("later")):
        args = {name: it.engine.args for name, it in pools(loaded).items()}
        assert args == {"chat": {"block-size": 128}, "long": {"seed": 7}}


def test_profiles_lists_each_pool(bundled_pools, cli, monkeypatch):
    monkeypatch.setattr("orchestrator.catalog.bundled.bundled_names", lambda: ["two"])
    (listed,) = json.loads(cli("profiles", "--format=json").stdout)["profiles"]
    assert (listed["devices"], [pool["name"] for pool in listed["pools"]]) == (16, ["chat", "long"])
    assert "8 x h200 + 8 x h200" in cli("profiles").stdout


def test_diff_shows_only_the_chosen_pool(cli, tmp_path):
    (tmp_path / "old.yaml").write_text(TWO + "name: prod")
    (tmp_path / "new.yaml").write_text(TWO + "name: prod\nserving: {max_sequences: 7}")
    result = cli("diff", tmp_path / "old.yaml", tmp_path / "new.yaml", "--pool=long", "--format=json")
    changes = json.loads(result.stdout)["changes"]
    assert [it["key"] for it in changes if "key" in it] == ["pools.long.serving.max_sequences"]
    assert {it["pool"] for it in changes if "pool" in it} == {"long"}


def test_no_waiver_lets_two_engines_have_one_port():
    pool = "{nodes: [{host: a, devices: [%d]}], serving: {port: %d}}"
    text = f"extends: quickstart\npools: {{a: {pool % (0, 8001)}, b: {pool % (1, 8000)}}}\n"
    findings, deployment = check(load(text + "hardware: {devices_per_node: 2}\nwaive: {port-in-use: known}"))
    assert (deployment, [it.code for it in findings if it.severity == "error"]) == (None, ["port-in-use"])


def test_set_reaches_the_top_level_or_one_pool():
    sets = ["serving.max_context=32k", "pools.long.engine.args.max_num_batched_tokens=512"]
    found = pools(load(TWO, sets))
    assert [it.serving.max_context for it in found.values()] == [32768, 65536]
    assert ["max-num-batched-tokens" in it.engine.args for it in found.values()] == [False, True]


@pytest.mark.parametrize(
    ("text", "sets", "line", "said"),
    [
        (TWO, ["nodes=[c]"], None, "no pool would see this"),
        (TWO, ["pools.lnog.replicas=2"], None, "there is no pool lnog"),
        (TWO + "    replicas: many\n", [], 7, "in the pool long: replicas"),
        (TWO + "    ssh: {user: me}\n", [], 7, "ssh belongs to the deployment"),
        (TWO + "  gateway: {}\n", [], 7, "'gateway' cannot name a pool"),
        (TWO + "  x: {extends: ./two.yaml}\n", [], 7, "cannot extend a profile that has pools"),
        (TWO + "  x: {extends: ./keyed.yaml}\n", [], 7, "asks for serving.api_key"),
        (PARENT + "pools: [a, b]\n", [], 2, "pools must be a map"),
        ("replica: 2\npools: {a: {extends: quickstart}}", [], 1, "replica is not a profile key"),
    ],
)
def test_a_mistake_is_named_once_at_its_line(text, sets, line, said):
    keyed = PARENT + "serving: {api_key: {env: KEY}}"
    (finding,) = refusals(text, sets, two_yaml=TWO, keyed_yaml=keyed)
    assert (finding.line, said in finding.message) == (line, True), finding


def test_with_several_pools_node_needs_pool(cli, tmp_path):
    (tmp_path / "two.yaml").write_text(TWO)
    render = ["render", tmp_path / "two.yaml", "--out", tmp_path / "out"]
    assert "pool-needed" in cli(*render, "--node=c").stderr
    assert "Did you mean long?" in cli(*render, "--node=c", "--pool=lnog").stderr
    assert cli(*render, "--pool=long").exit_code == 2
    assert cli(*render, "--node=c", "--pool=long").exit_code == 0
    assert sorted(path.name for path in (tmp_path / "out/hosts").iterdir()) == ["a", "c"]


@pytest.mark.parametrize(
    ("more", "code", "said"),
    [
        ("  x: {nodes: [a]}\n", "layout", "the pools chat and x both have device 0 of a"),
        ("  x: {nodes: [root@a]}\n", "layout", "with another name, address or fabric"),
    ],
)
def test_what_pools_cannot_do_is_refused(more, code, said):
    findings, deployment = check(load(TWO + more))
    assert deployment is None
    assert [it.code for it in findings if said in it.message] == [code]


def test_fit_has_figures_and_suggestions_for_each_pool(cli, tmp_path):
    (tmp_path / "two.yaml").write_text(TWO.replace("64k", "1M"))
    report = json.loads(cli("fit", tmp_path / "two.yaml", "--format=json").stdout)
    assert (report["fits"], report["kv_tokens"]) == (False, None)
    assert [(pool["name"], pool["fits"]) for pool in report["pools"]] == [("chat", True), ("long", False)]
    sets = [f"--set={text}" for text in report["suggestions"][0]["sets"]]
    assert cli("fit", tmp_path / "two.yaml", *sets).exit_code == 0
    assert cli("fit", tmp_path / "two.yaml", "--pool=chat").exit_code == 0
