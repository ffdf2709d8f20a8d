"""Named keys at a real gateway with its meter, in front of recorders."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.node.gateway import client, ops, usage
from tests.gateway.rig import KEY, Rig, children
from tests.lab.host import wait_until

pytestmark = pytest.mark.lab
VALUES = {name: f"sk-{name}-marker-5d1c8e73a0+$1{{x}}" for name in ("search", "batch", "tight")}
KEYS = {
    "search": {"key": {"env": "A"}},
    "batch": {"key": {"env": "B"}, "models": ["small"]},
    "tight": {"key": {"env": "C"}, "requests_per_minute": 1},
}
POOLS = {
    name: {"nodes": [{"host": "node", "devices": [device]}], "replicas": 1, "serving": serving}
    for device, (name, serving) in enumerate(
        {"a": {"model_name": "org/chat"}, "b": {"model_name": "embed", "aliases": ["small"]}}.items()
    )
}


@pytest.fixture(scope="module")
def rig(module_lab, caddy, tmp_path_factory):
    secrets = {f"key-{name}": value for name, value in VALUES.items()}
    with module_lab.network():
        rig = Rig(module_lab, tmp_path_factory.mktemp("rig"), secrets, profile={"pools": POOLS}, keys=KEYS)
        yield rig
        rig.close()


def ask(rig, name, model="org/chat", padding="", **options):
    body = json.dumps({"model": model, "prompt": f"private-prompt{padding}"})
    return rig.ask(body=body, key=VALUES.get(name, name), **options)


def counted(rig, count="requests"):
    rows = usage.read(rig.node, None)
    return {(row["key"], row["model"]): row["counts"][count] for row in rows if row["counts"][count]}


def test_a_key_sees_and_uses_only_its_models(rig):
    def listed(key):
        return [model["id"] for model in json.loads(rig.ask("GET /v1/models", key=key).text)["data"]]

    assert listed(VALUES["batch"]) == ["embed", "small"]
    assert listed(VALUES["search"]) == listed(KEY) == ["embed", "small", "org/chat"]
    assert [ask(rig, "batch", model).status for model in ("embed", "small", "org/chat")] == [200, 200, 404]
    assert rig.ask("GET /v1/models/org/chat", key=VALUES["batch"]).status == 404
    assert counted(rig)["batch", "embed"] == 2


def test_a_client_cannot_name_its_own_key_or_limits(rig):
    claims = {"M3deploy-Key": "search", "M3deploy-Limits": "0 0 0", "Connection": "M3deploy-Key"}
    before = counted(rig)
    assert ask(rig, "tight", headers=claims).status == 200
    refusals = [ask(rig, "tight", padding="x" * 2**22, headers=claims) for _ in range(3)]
    assert {(reply.status, "Retry-After" in reply.headers) for reply in refusals} == {(429, True)}
    assert counted(rig) == before | {("tight", "org/chat"): 1}
    for wrong in "tester", VALUES["search"] + "\tsearch", VALUES["search"][:-1], "!search 0 0 0 *", ".*":
        assert ask(rig, wrong, headers=claims | {"X-Api-Key": wrong}).status == 401
    assert not [name for request in rig.seen() for name in request.headers if "m3deploy" in name.lower()]


def test_the_unnamed_keys_and_verify_are_neither_limited_nor_counted(rig):
    before = counted(rig), counted(rig, "refused")
    as_verify = ops.pinned_to(rig.node, "node:0") | {"X-Api-Key": VALUES["batch"]}
    assert ask(rig, KEY).status == ask(rig, None, headers=as_verify).status == 200
    assert (counted(rig), counted(rig, "refused")) == before


def test_the_largest_headers_pass_the_meter(rig):
    headers = {"X-Padding": "x" * 60_000, **{f"X-{number}": "1" for number in range(85)}}
    assert ask(rig, "search", headers=headers).status == 200


def test_keys_and_limits_change_with_no_reload(rig):
    def configuration():
        return client.admin(rig.node.folder / "gateway", "/config/").text

    before = configuration()
    rig.deliver("key-new", "sk-new-marker")
    assert ask(rig, "sk-new-marker").status == 401
    rig.configure(keys={"new": {"key": {"env": "D"}, "requests_per_minute": 1, "models": "org/chat"}})
    rig.route(*rig.engines)
    assert [ask(rig, key).status for key in ("sk-new-marker", "sk-new-marker", "search")] == [200, 429, 401]
    rig.configure(keys=KEYS)
    rig.route(*rig.engines)
    assert configuration() == before


def test_requests_wait_while_the_meter_is_replaced(rig):
    rig.processes["meter"].terminate()
    assert rig.processes["meter"].wait(10) == 0
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ask, rig, "search", padding="-waited")
        assert ask(rig, KEY).status == 200 and not waiting.done()
        rig.start("meter")
        assert waiting.result().status == 200
    assert sum(request.body.endswith(b'-waited"}') for request in rig.seen()) == 1


def test_a_request_with_no_answer_yet_outlasts_a_killed_meter(rig):
    with rig.holding([json.dumps({"model": "embed"})], key=VALUES["search"]) as (held,):
        (haproxy,) = children(rig.processes["meter"])
        os.kill(haproxy, signal.SIGKILL)
        rig.processes["meter"].wait(10)
        rig.start("meter")
    assert held.result().status == 200


def test_the_access_log_names_key_model_and_replica_and_nothing_private(rig):
    ask(rig, None, "small", line="POST /v1/embeddings", headers={"X-Api-Key": VALUES["search"]})
    wait_until(lambda: "/v1/embeddings" in rig.log("gateway"), "the access log")
    (entry,) = (json.loads(line) for line in rig.log("gateway").splitlines() if "/v1/embeddings" in line)
    assert (entry["key"], entry["model"], entry["replica"]) == ("search", "embed", "node:1")
    said = rig.log("gateway") + rig.log("meter") + rig.ask("GET /metrics", key=None, port=9443).text
    assert 'key="search"' in said and "marker" not in said and "private-prompt" not in said
