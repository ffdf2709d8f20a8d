"""Nothing travels unencrypted to a public address."""

import json

import pytest

from orchestrator.node.preflight import ops
from orchestrator.node.preflight.judge import privacy
from orchestrator.node.preflight.read import traffic
from orchestrator.node.system.context import Node
from orchestrator.resolve.build import resolve
from orchestrator.spec.findings import Fault
from tests.profile.texts import PARENT, load

KEY = "serving.api_key.env=KEY"
PATH = "model.path=/srv/m3"
PUBLIC = "203.0.113.7"


@pytest.mark.parametrize(
    ("addresses", "is_public"),
    [
        ("10.0.0.1 172.31.255.255 192.168.1.1 100.64.0.0 100.127.255.255 127.0.0.1 169.254.1.1", False),
        ("::1 fd7a:115c:a1e0::1 fe80::1%eth0 ::ffff:10.0.0.1", False),
        ("203.0.113.7 172.32.0.1 100.63.255.255 100.128.0.0 2001:db8::1 ::ffff:203.0.113.7", True),
    ],
)
def test_which_addresses_are_public(addresses, is_public):
    assert {privacy.is_public(address) for address in addresses.split()} == {is_public}


@pytest.fixture
def node(monkeypatch):
    """The host `a` of a profile, whose fabric address is public."""
    monkeypatch.setattr("orchestrator.node.system.network.fabric", lambda node: {"address": PUBLIC})
    monkeypatch.setattr("orchestrator.node.system.network.interfaces", list)
    monkeypatch.setattr("orchestrator.node.system.network.on_default_route", list)

    def make(sets):
        deployment = resolve(load(PARENT + "nodes: [a]\nreplicas: auto", sets.split()))
        documents = {"deployment.json": deployment.spec, "host.json": deployment.hosts["a"]}
        return Node("demo", {name: json.dumps(it) for name, it in documents.items()})

    return make


@pytest.mark.parametrize(
    ("sets", "kinds"),
    [
        ("", []),
        ("nodes=[a,b]", ["weights"]),
        (f"nodes=[a,b] {PATH}", []),
        (f"nodes=[a,b] {PATH} parallel.pipeline=2", ["ranks"]),
        (f"{KEY} gateway.hosts=a", []),
        (f"{KEY} gateway.hosts=[a,edge]", ["guard"]),
        (f"{KEY} serving.bind=::", ["clients"]),
        (f"{KEY} serving.bind=10.0.0.5", []),
        (f"{KEY} gateway.hosts=a gateway.tls=off", ["gateway"]),
        (f"{KEY} gateway.hosts=a gateway.tls=off gateway.bind=127.0.0.1", []),
        (f"model.endpoint=http://{PUBLIC}", []),
        (f"model.endpoint=http://{PUBLIC} model.token.env=T", ["hub"]),
        (f"model.endpoint=https://{PUBLIC} model.token.env=T", []),
        (f"{KEY} gateway.hosts=a gateway.fallback.url=http://{PUBLIC}/v1", ["fallback"]),
    ],
)
def test_what_would_use_a_public_address(node, sets, kinds):
    flows = traffic.read(node(sets))
    assert [flow["kind"] for flow in flows if privacy.is_public(flow["address"])] == kinds
    assert [finding["code"] for finding in privacy.findings(flows)] == ["public-network"] * len(kinds)


@pytest.mark.parametrize("sets", ["serving.bind=0.0.0.0", "gateway.hosts=a gateway.tls=off"])
def test_a_private_fabric_does_not_hide_a_listener_on_every_address(node, monkeypatch, sets):
    monkeypatch.setattr("orchestrator.node.system.network.fabric", lambda node: {"address": "10.0.0.5"})
    ops.require_privacy(node(f"{KEY} {sets}"))
    monkeypatch.setattr("orchestrator.node.system.network.interfaces", lambda: [{"address": PUBLIC}])
    with pytest.raises(Fault, match=f"{PUBLIC} is a public address"):
        ops.require_privacy(node(f"{KEY} {sets}"))


def test_a_waiver_lets_the_bundle_stage(node):
    with pytest.raises(Fault, match=f"{PUBLIC} is a public address"):
        ops.require_privacy(node("nodes=[a,b]"))
    ops.require_privacy(node("nodes=[a,b] waive.public-network=ours"))


def test_preflight_does_not_itself_send_the_token_that_way(node, monkeypatch):
    monkeypatch.setattr("orchestrator.node.staging.reach.ask", lambda *_: ["asked"])
    sets = f"model.endpoint=http://{PUBLIC} model.token.env=T"
    assert ops.ask_hub(node(sets), "main", [], {"hub-token": "t"}) == []
    assert ops.ask_hub(node(f"{sets} waive.public-network=ours"), "main", [], {"hub-token": "t"}) == ["asked"]


def refused(lab, *arguments, **options):
    """The nodes that a command refuses for their addresses."""
    result = lab.m3deploy(*arguments, "--format", "json", expect=1, **options)
    errors = [it for it in json.loads(result.stdout)["findings"] if it["severity"] == "error"]
    assert {finding["code"] for finding in errors} == {"public-network"}, errors
    return [finding["node"] for finding in errors]


def give_address(host, address):
    """A documentation address, on the host's own loopback inside the lab."""
    host.run(f"ip address add {address} dev lo")
    return {"host": str(host), "fabric_address": address}


@pytest.mark.lab
def test_no_command_stages_between_public_addresses(lab):
    first, second = hosts = lab.add_hosts(2)
    profile = lab.profile(hosts, nodes=[give_address(first, PUBLIC), give_address(second, "100.64.0.2")])
    for command in (["preflight"], ["stage"], ["apply", "--yes"]):
        assert refused(lab, *command, profile) == ["gpu-01"]
    assert not +lab.hub.sent
    lab.m3deploy("render", profile, "--out", lab.home / "bundle")
    alone = lab.run(["ansible-playbook", "preflight.yml"], cwd=lab.home / "bundle")
    assert alone.returncode and f"{PUBLIC} is a public address" in alone.stdout, alone.stdout
    lab.m3deploy("preflight", profile, "--set", "waive.public-network=the network is ours")


@pytest.mark.lab
def test_apply_checks_the_nodes_on_which_nothing_starts(lab):
    first, second = lab.add_hosts(2)
    serving = give_address(first, PUBLIC)
    lab.m3deploy("apply", lab.profile([first], nodes=[serving]), "--yes")
    grown = lab.profile([first, second], nodes=[serving, str(second)])
    assert refused(lab, "apply", grown, "--yes") == ["gpu-01"]
    assert not second.containers()


@pytest.mark.lab
@pytest.mark.slow
def test_the_bundle_does_not_stage_to_a_public_address_without_its_preflight(lab):
    first, second = hosts = lab.add_hosts(2)
    profile = lab.profile(hosts, nodes=[give_address(first, PUBLIC), str(second)])
    lab.m3deploy("render", profile, "--out", lab.home / "bundle")
    alone = lab.run(["ansible-playbook", "install.yml", "stage.yml"], cwd=lab.home / "bundle")
    assert alone.returncode and f"{PUBLIC} is a public address" in alone.stdout, alone.stdout
    shards = "find /srv -name '*.safetensors'"
    assert second.out(shards) and not first.out(shards)
