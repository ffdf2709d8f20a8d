"""Taking a node out and bringing it back, with no profile at hand."""

import json

import pytest

from tests.lab import gateway, vendors
from tests.rollout.support import KEY, behind_gateway, error_codes, messages, version, with_env

pytestmark = [pytest.mark.lab, pytest.mark.slow]


def ask(lab, *words, expect=0, **options):
    return json.loads(lab.m3deploy(*words, "--format=json", expect=expect, **options).stdout)


def login(lab, user="root"):
    settings = {"user": user, "config": lab.ssh_config, "connect_timeout_seconds": 2}
    return [f"--set=ssh.{key}={value}" for key, value in settings.items()]


def states(status):
    return {replica["name"]: replica["state"] for replica in status["replicas"]}


def test_a_node_is_found_drained_switched_off_passed_over_and_resumed_under_load(lab, caddy):
    edge, _, away = hosts = lab.add_hosts(3)
    settings = {"ssh": {"connect_timeout_seconds": 2}, **behind_gateway(lab, [edge], tls="off")}
    lab.m3deploy("apply", lab.profile(hosts, **settings))

    (found,) = ask(lab, "list", "--node", away.name, *login(lab))["deployments"]
    assert (found["name"], found["hosts"]) == ("demo", ["gpu-01", "gpu-02", "gpu-03"])
    on_call = ["--deployment", found["name"], "--node", away.name, *login(lab)]
    no_keys = {"env": {"KEYS": ""}}

    with gateway.Load(lab, edge.address, 8080, KEY, clients=6) as load:
        assert error_codes(ask(lab, "drain", *on_call, edge.name, expect=1)) == ["confirmation-needed"]
        drained = ask(lab, "drain", *on_call, away.name, "--reason", "a new fan", **no_keys)
        assert drained["replicas"] == ["gpu-03:0"]
        assert away.containers() == []
        away.power_off()

        status = ask(lab, "status", "--deployment=demo", "--node", edge.name, *login(lab))
        assert states(status)["gpu-03:0"] == "drained"
        assert messages(status, "node-drained")[0].endswith(": a new fan")
        lab.m3deploy("plan", lab.profile(hosts, **settings), "--exit-code")
        lab.m3deploy("apply", lab.profile(hosts, **settings, **with_env(VERSION="two")), "--yes")

        away.power_on()
        away.wait_until_up()
        assert away.containers() == []
        assert ask(lab, "resume", *on_call, away.name, **no_keys)["replicas"] == ["gpu-03:0"]
        assert "gpu-03:0" in load.wait_for_more(30)

    assert load.failures == []
    assert version(lab, away) == "two"
    assert set(states(ask(lab, "status", *on_call)).values()) == {"healthy"}
    actions = [entry["action"] for entry in ask(lab, "history", *on_call)["history"]]
    assert actions == ["apply", "drain", "apply", "resume"]


def test_a_shared_node_is_listed_and_a_clash_is_planned_around(lab):
    host = lab.add_host()
    vendors.install(host, "h200")
    host.install_nvidia_hook()
    gpus = {"hardware": {"accelerator": "h200"}}
    first = lab.profile([host], nodes=[{"host": host.name, "devices": [0]}], **gpus)
    lab.m3deploy("apply", first)

    (node,) = ask(lab, "list", first)["nodes"]
    assert node["devices_free"] == [1, 2, 3, 4, 5, 6, 7]
    assert [(it["name"], it["devices"]) for it in node["deployments"]] == [("demo", [0])]
    assert "(free)      1-7" in lab.m3deploy("list", "--node", host.name, *login(lab)).stdout
    (clash,) = ask(lab, "plan", lab.profile([host], "other", **gpus), expect=1)["findings"]
    assert clash["message"] == "device 0: held by the deployment demo"
    assert "`devices: [1, 2, 3, 4, 5, 6, 7]`" in clash["fix"]

    colleague = ["--set=ssh.user=dockerer"]
    assert states(ask(lab, "status", first, *colleague, expect=1)) == {"gpu-01:0": "unreadable"}
    assert error_codes(ask(lab, "history", first, *colleague, expect=1)) == ["other-account"]
    assert messages(ask(lab, "list", "--node", host.name, *login(lab, "dockerer")), "other-account")

    on_call = ["--deployment=demo", "--node", host.address, *login(lab)]
    assert lab.m3deploy("logs", *on_call).stdout
    assert ask(lab, "restart", *on_call, "--yes")["restarted"] == ["gpu-01:0"]
    assert ask(lab, "drain", *on_call, host.name, "--yes")["outages"] == ["the endpoint"]
    assert ask(lab, "list", first)["nodes"][0]["devices_free"] == list(range(8))
    assert error_codes(ask(lab, "apply", first, expect=1)) == ["node-drained"]
    lab.m3deploy("render", first, "--out", lab.home / "bundle")
    alone = lab.run(["ansible-playbook", "site.yml"], cwd=lab.home / "bundle")
    assert alone.returncode and "gpu-01 was drained by" in alone.stdout + alone.stderr

    lab.m3deploy("apply", first, "--resume", host.name, "--set=engine.env.VERSION=two", "--yes")
    assert version(lab, host) == "two"
    lab.m3deploy("rollback", *on_call, "--yes")
    assert version(lab, host) is None
