"""What two roles are turned into: flags, ports, a gateway, its routers and its slots."""

import json

import pytest

from orchestrator.node.gateway.slots import TO_ROUTER, Slots
from orchestrator.resolve.build import resolve
from orchestrator.resolve.checkpoints import images
from orchestrator.spec.routes import with_duty
from tests.profile.texts import load

POOLS = {"p": {"role": "prefill", "nodes": ["p1"]}, "d": {"role": "decode", "nodes": ["ops@d2", "d1"]}}


def pair(parent="m3-mxfp8-b200", **pools):
    return load(json.dumps({"extends": parent, "replicas": "auto", "pools": POOLS | pools}))


def servers(deployment, host):
    return {server["name"]: server for server in deployment.hosts[host]["servers"]}


def value(server, flag):
    return server["argv"][server["argv"].index(flag) + 1]


@pytest.fixture(scope="module")
def vllm():
    return resolve(pair(whole={"nodes": ["w1"]}))


def test_vllm_gets_nixl_on_the_fabric_and_a_pool_with_no_role_gets_nothing(vllm):
    for host, role in (("p1", "kv_producer"), ("d2", "kv_consumer")):
        engine = servers(vllm, host)["engine-0"]
        assert json.loads(value(engine, "--kv-transfer-config")) == {
            "kv_connector": "NixlConnector",
            "kv_role": role,
        }
        assert engine["env"]["VLLM_NIXL_SIDE_CHANNEL_HOST"] == "@{fabric_address}"
        assert engine["env"]["VLLM_NIXL_SIDE_CHANNEL_PORT"] == "8200"
        assert engine["ports"] == [8000, 8200]
        assert "/dev/infiniband" in engine["container"]["devices_if_present"]
    assert "transfer" not in json.dumps(
        [vllm.spec["pools"]["whole"], servers(vllm, "w1")["engine-0"]["argv"]]
    )


def test_with_no_gateway_the_pair_is_reached_only_on_the_first_decoders_loopback(vllm):
    assert vllm.spec["gateway"]["endpoint"] == "http://127.0.0.1:8080/v1"
    own = [server for server in servers(vllm, "d1").values() if server["replica"] == "d1:gateway"]
    assert {server["name"]: (server["bind"], server["ports"]) for server in own} == {
        "gateway": ("127.0.0.1", [8080]),
        "router": ("127.0.0.1", [10080, 10081]),
        "trial-router": ("127.0.0.1", [10082, 10083]),
    }


def test_an_sglang_prefillers_guard_passes_its_bootstrap_port_on():
    loaded = pair("m3-bf16-h200-sglang")
    prefiller = servers(resolve(loaded), "p1")
    assert value(prefiller["engine-0"], "--host") == "127.0.0.1"
    assert value(prefiller["engine-0"], "--disaggregation-bootstrap-port") == "8200"
    relay = json.loads(prefiller["guard-0"]["files"]["caddy.json"])["apps"]["http"]["servers"]["relay"]
    assert relay["listen"] == ["[{env.M3DEPLOY_FABRIC}]:8200"]
    assert "router" in images(loaded)


def test_a_decoder_has_a_slot_only_while_a_prefiller_is_routed(vllm, tmp_path):
    def dials(*replicas):
        upstreams = {}
        for name, role in replicas:
            place = {"address": name[:2], "port": 8100} | ({"worker": {"role": role}} if role else {})
            upstreams[name] = with_duty(place, vllm.spec, name)
        Slots(tmp_path).fill(upstreams, vllm.spec["routes"], None)
        return sorted({path.read_text() for path in tmp_path.glob("upstreams/[0-9]*")} - {"unix/vacant"})

    assert dials(("d1:0", "decode"), ("w1:0", None)) == ["w1:8100"]
    assert dials(("d1:0", "decode"), ("p1:0", "prefill"), ("w1:0", None)) == [TO_ROUTER, "w1:8100"]
    # The same place, now with no role.
    assert dials(("d1:0", None), ("p1:0", "prefill")) == ["d1:8100"]
