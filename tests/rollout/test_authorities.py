"""A gateway's own CA, which its clients trust."""

import ssl

import pytest

from tests.rollout.support import DOCKER_GROUP, behind_gateway, document

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@pytest.mark.parametrize("account", [{}, DOCKER_GROUP], ids=["root", "docker-group"])
def test_a_gateway_that_is_rolled_back_to_a_cleaned_node_has_its_old_ca(lab, caddy, account):
    """For a member of the docker group, the CA's files belong to root."""
    engines, edge = lab.add_hosts(2)
    profile = lab.profile([engines], **behind_gateway(lab, [edge]), **account)
    lab.m3deploy("apply", profile)
    client = ssl.create_default_context(cadata=lab.m3deploy("certificate", profile).stdout)

    moved = lab.profile([engines], **behind_gateway(lab, [engines]), **account)
    lab.m3deploy("apply", moved, "--yes")
    assert edge.out("find /var/lib/m3deploy /home -name root.key", check=False) == ""

    assert document(lab, "rollback", moved, "--yes")["risks"] == []
    assert lab.http(f"https://{edge.address}:8443/health", context=client).status == 200


def test_the_plan_says_when_a_gateway_gets_a_new_ca(lab, caddy):
    engines, edge = lab.add_hosts(2)
    profile = lab.profile([engines], **behind_gateway(lab, [edge]))
    assert "new CA" not in lab.m3deploy("apply", profile).stdout
    edge.reset()
    assert "The gateway on gpu-02 gets a new CA" in lab.m3deploy("plan", profile).stdout


def test_what_apply_says_to_try_works_where_the_gateways_host_is_an_ssh_alias(lab, caddy):
    (host,) = lab.add_hosts(1)
    pools = {
        name: {"nodes": [{"host": str(host), "devices": [device]}], "serving": {"model_name": name}}
        for device, name in enumerate("ab")
    }
    shape = {"replicas": 1, "hardware": {"devices_per_node": 2}}
    applied = lab.m3deploy("apply", lab.profile([], **shape, pools=pools, **behind_gateway(lab, [host])))
    said, _, commands = applied.stdout.partition("Try it:\n")
    assert "SSH alias" in said and "Models: a, b\n" in said
    assert "Paris" in lab.run(commands).stdout
    gateway_start = applied.stderr.partition("Starting gpu-01:gateway")[2].partition("Starting ")[0]
    assert "gpu-01: ready" in gateway_start and "answer" not in gateway_start
