"""What a bundle that runs alone refuses before it changes a node, and what it learns of the other hosts."""

import json
from functools import cache

import pytest

from orchestrator.node.ops import site_scope
from orchestrator.node.system.context import Node
from orchestrator.resolve.build import resolve
from orchestrator.spec.findings import Fault
from tests.profile.texts import PARENT, load

PAIR = """
extends: m3-int8-ascend910b
nodes: [{host: a, group: x}, {host: b, group: x}, {host: c, group: y}, {host: d, group: y}]
replicas: 2
gateway: {hosts: [edge]}
serving: {api_key: {env: KEY}}
"""
ALL = ["a", "b", "c", "d", "edge"]


@cache
def node(text=PAIR, *sets):
    made = resolve(load(text, list(sets)))
    return Node(
        made.name, {"deployment.json": json.dumps(made.spec), "host.json": json.dumps(made.hosts["a"])}
    )


def report(host, id="ours", drained=(), **more):
    drain = {"generation": 1, "at": "noon", "by": "kim", "reason": "", "is_over": False}
    record = {"id": id, "generation": 1, "members": {}, "drains": dict.fromkeys(drained, drain)}
    blank = {"replicas": {}, "upstreams": {}, "runs_gateway": host == "edge"}
    return {"host": host, "record": record if id else None, **blank, **more}


def judge(limit, reports, destroying=False):
    return site_scope.judge(node(), limit, reports, destroying)


@pytest.mark.parametrize(
    ("setting", "what"),
    [
        ("engine.image=ours/vllm:latest", "ours/vllm:latest"),
        ("gateway.hosts=a", "caddy:"),
        ("model.revision=main", "its weights"),
    ],
)
def test_what_nothing_pins_is_refused(setting, what):
    with pytest.raises(Fault, match=f"nothing pins {what}"):
        site_scope.require_pins(node(PARENT + "nodes: [a]", setting))


@pytest.mark.parametrize("image", ["ours/vllm:1@sha256:" + "0" * 64, "sha256:" + "0" * 64])
def test_a_digest_or_an_id_is_a_pin(image):
    assert site_scope.require_pins(node(PARENT + "nodes: [a]", f"engine.image={image}")) is None


@pytest.mark.parametrize("destroying", [False, True])
def test_another_deployment_of_the_name_is_refused_also_under_a_limit(destroying):
    reports = [report("a"), report("b"), report("c", id="theirs"), report("d", id=None), report("edge")]
    with pytest.raises(Fault, match="on c is another deployment"):
        judge(["c", "d"], reports, destroying)


def test_new_hosts_get_the_id_of_the_others_and_touch_only_their_own_routes():
    serving = {"a:0": {"address": "10.0.0.1", "port": 8001}}
    reports = [report("a", upstreams=serving), report("c", id=None), report("d", id=None), report("edge")]
    assert judge(["c", "d"], reports) == {
        "id": "ours",
        "gateways": ["edge"],
        "others": ["a", "edge"],
        "other_upstreams": serving,
        "replicas": ["c:0"],
    }
    assert judge(ALL, list(map(report, ALL)))["replicas"] is None


def test_a_limit_splits_neither_a_wanted_replica_nor_one_that_runs():
    with pytest.raises(Fault, match="splits the replica a:0: it leaves out a"):
        judge(["b"], list(map(report, ALL)))
    reports = [report("a"), report("b", replicas={"b:0": ["b", "c"]}), report("edge")]
    for destroying in (False, True):
        with pytest.raises(Fault, match="splits the replica b:0: it leaves out c"):
            judge(["a", "b"], [*reports, report("c")], destroying)
    assert judge(["b"], reports, destroying=True)["others"] == ["a", "edge"]


def test_a_gateway_outside_the_limit_has_to_answer_unless_it_is_drained():
    with pytest.raises(Fault, match="edge could not be read"):
        judge(["a", "b"], [report("a"), report("b")])
    assert judge(["a", "b"], [report("a", drained=["edge"]), report("b")])["gateways"] == []


def test_a_host_that_was_drained_while_it_was_off_is_refused():
    with pytest.raises(Fault, match="b was drained by kim"):
        judge(["a", "b"], [report("a"), report("b"), report("edge", drained=["b"])])
