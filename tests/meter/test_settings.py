"""Named keys in a profile, its bundle and its plan."""

import pytest
import yaml

from orchestrator.findings import Refusal
from orchestrator.node.gateway import credentials
from orchestrator.plan.effects import endpoint
from orchestrator.plan.offline import compare
from orchestrator.render.compose import compose_file
from orchestrator.render.monitoring import files
from orchestrator.resolve.build import resolve
from orchestrator.resolve.checkpoints import images
from tests.gateway.rig import KEY, loaded

SEARCH = {"search": {"key": {"env": "A"}}}
DOCKER = {"runtime": "docker", "image": "vllm/vllm-openai:v0.27.1", "packages": []}


@pytest.fixture
def deployment(tmp_path):
    return lambda keys, engine={}, **more: resolve(
        loaded(tmp_path, engine=engine, gateway={"keys": keys, **more})
    )


@pytest.mark.parametrize(
    ("engine", "flag"),
    [
        ({}, "--enable-force-include-usage"),
        ({"name": "sglang", "version": "0.5.23"}, "--stream-response-default-include-usage"),
    ],
)
def test_only_named_keys_bring_the_meter_and_the_engines_flag(deployment, engine, flag):
    for keys in {}, SEARCH:
        servers = {server["name"]: server for _, server in deployment(keys, engine).servers()}
        assert ("meter" in servers) == (flag in servers["engine-0"]["argv"]) == bool(keys)


def test_no_server_changes_with_a_key_or_a_limit(deployment):
    more = {"search": {"key": {"file": "a"}, "concurrent": 3}, "batch": {"key": {"env": "B"}}}
    assert deployment(SEARCH).hosts == deployment(more).hosts


def test_the_plan_says_what_a_meters_coming_and_replacing_cost(deployment):
    assert endpoint(compare(deployment({}), deployment(SEARCH))).state == "up"
    replaced = compare(deployment(SEARCH), deployment(SEARCH, meter_port=9000))
    assert "while the gateway is replaced" in endpoint(replaced).why


def test_the_bundle_and_the_lock_carry_the_meter(deployment, tmp_path):
    made = deployment(SEARCH, DOCKER)
    meter = yaml.safe_load(compose_file("demo", made.hosts["node"]))["services"]["meter"]
    assert (meter["image"], meter["user"], meter["profiles"]) == ("haproxy:3.2.21-alpine", "0", ["gateway"])
    assert not [volume for volume in meter["volumes"] if "secrets" in volume["source"]]
    assert "node:9443" in files(made)["prometheus.yml"]
    assert images(loaded(tmp_path, engine=DOCKER, gateway={"keys": SEARCH}))["meter"] == meter["image"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"Search Team": SEARCH["search"]}, "lower-case"),
        ({KEY: SEARCH["search"]}, "starts with sk-"),
        ({"search": {"key": KEY}}, "literal secret"),
        ({"search": {"key": {"env": "A"}, "concurrent": 0}}, "concurrent"),
        ({"search": {"key": {"env": "A"}, "models": ["absent"]}}, "no pool serves 'absent'"),
    ],
)
def test_bad_settings_are_refused_without_showing_a_key(deployment, keys, said):
    with pytest.raises(Refusal) as refusal:
        deployment(keys)
    assert said in str(refusal.value.findings) and KEY not in str(refusal.value.findings)


def test_named_keys_are_checked_as_others_are_and_may_not_be_shared(deployment):
    def messages(**values):
        given = {f"key-{name}": value for name, value in values.items()}
        return [problem.message for problem in credentials.problems(deployment(SEARCH).spec, given)]

    assert messages(search=f"{KEY}\n{KEY}2 # new", batch=f"{KEY}3") == []
    assert "line 1 of gateway.keys.search.key has" in messages(search="short")[0]
    assert "search and batch have the same key" in messages(search=KEY, batch=f"{KEY}2,{KEY}")[0]
