"""Pools on lab hosts."""

import signal
from pathlib import Path

import pytest

from tests.lab import images, models, vendors
from tests.lab.host import checked
from tests.rollout.support import behind_gateway, document, engine, error_codes, version

pytestmark = pytest.mark.lab
SECOND = "lab/second"
BENCHMARK = Path(images.__file__).with_name("standin_bench.py")


def containers(host):
    """Any stop, start or new container changes this."""
    return host.out(["docker", "inspect", "--format={{.Id}} {{.State.StartedAt}}", *host.containers()])


def weights(host):
    return host.out("ls /srv/models").split()


def second_model(lab):
    lab.hub.add(SECOND, models.tiny_model(seed=1))
    return {"repo": SECOND, "revision": "main"}


def test_two_models_on_two_accelerators_fail_apart(lab):
    nvidia, amd = lab.add_hosts(2)
    vendors.install(nvidia, "h200")
    vendors.install(amd, "mi355x")
    pools = {
        "chat": {"nodes": [str(nvidia)], "hardware": {"accelerator": "h200"}},
        "code": {"nodes": [str(amd)], "hardware": {"accelerator": "mi355x"}, "model": second_model(lab)},
    }
    profile = lab.profile([], replicas=1, pools=pools)
    lab.m3deploy("lock", profile)
    applied = document(lab, "apply", profile)
    assert applied["endpoint"] is None and all(pool["curl"] for pool in applied["pools"])
    assert (weights(nvidia), weights(amd)) == (["lab--tiny"], ["lab--second"])
    untouched = containers(nvidia)

    failed = document(
        lab, "apply", profile, "--yes", "--set=pools.code.engine.env.STANDIN_NONSENSE=1", expect=1
    )
    assert "wrong-answer" in error_codes(failed)
    assert containers(nvidia) == untouched
    assert "STANDIN_NONSENSE" not in engine(lab, amd)["env"]
    status = document(lab, "status", profile)
    assert [(it["name"], it["model_name"], it["healthy"]) for it in status["pools"]] == [
        ("chat", models.TINY, True),
        ("code", SECOND, True),
    ]


@pytest.mark.slow
@pytest.mark.usefixtures("caddy")
def test_every_command_on_pools_that_share_a_host_and_a_gateway(lab):
    shared, alone = lab.add_hosts(2)
    image = lab.registry.push(images.standin_image("lab/other:1"))
    pools = {
        "a": {"nodes": [{"host": str(it), "devices": [0]} for it in (shared, alone)]},
        "b": {
            "nodes": [{"host": str(shared), "devices": [1]}],
            "model": second_model(lab),
            "engine": {"image": image},
        },
    }
    front = behind_gateway(lab, [alone])
    front["serving"]["model_name"] = "one"
    profile = lab.profile([], replicas="auto", hardware={"devices_per_node": 2}, pools=pools, **front)

    def run(command, *options, **more):
        return document(lab, command, profile, *options, **more)

    def versions():
        return version(lab, shared), version(lab, shared, 8001)

    run("lock")
    assert run("preflight")["ok"]
    run("apply", "--pool=a")
    assert not run("status", "--pool=b", expect=1)["healthy"]
    run("stage", "--pool=b")
    run("apply", "--pool=b", "--yes")
    assert not run("plan")["changed"]
    assert (weights(shared), weights(alone)) == (["lab--second", "lab--tiny"], ["lab--tiny"])
    assert alone.run(["docker", "image", "inspect", image], check=False).returncode
    assert len({check["replica"] for check in run("verify")["checks"]}) == 3
    assert {check["replica"] for check in run("verify", "--pool=b")["checks"]} == {f"{shared}:1"}

    run("apply", "--pool=b", "--yes", "--set=engine.env.VERSION=2")
    assert versions() == (None, "2")
    run("apply", "--pool=a", "--yes", "--set=engine.env.VERSION=3")
    run("rollback", "--pool=b", "--yes")
    assert versions() == ("3", None)
    assert run("restart", "--pool=b", "--yes")["restarted"] == [f"{shared}:1"]
    assert '"engine-0"' not in lab.m3deploy("logs", profile, "--pool=b", "--format=json").stdout
    assert error_codes(run("bench", expect=1)) == ["pool-needed"]
    assert not run("prune", "--yes")["changed"]

    untouched = containers(alone)
    assert run("destroy", "--pool=b", "--yes")["replicas"] == [f"{shared}:1"]
    assert [it["name"] for it in run("status")["pools"]] == ["a"]
    assert containers(alone) == untouched
    assert len(run("history")["history"]) == 7
    run("destroy", "--yes")
    assert not shared.containers()


@pytest.mark.slow
def test_the_bundle_alone_stages_each_checkpoint_once_and_a_rename_restarts_nothing(lab):
    hosts = lab.add_hosts(3)
    first = {"nodes": [{"host": str(it), "devices": [0]} for it in hosts[:2]]}
    second = {"nodes": [{"host": str(it), "devices": [1]} for it in hosts[1:]], "model": second_model(lab)}
    shape = {"replicas": "auto", "hardware": {"devices_per_node": 2}}
    profile = lab.profile([], **shape, pools={"a": first, "b": second})
    lab.m3deploy("lock", profile)
    lab.m3deploy("render", profile, "--out", "bundle")
    lab.hub.sent.clear()
    checked(lab.run(["ansible-playbook", "site.yml"], cwd=lab.home / "bundle"))
    assert [weights(host) for host in hosts] == [["lab--tiny"], ["lab--second", "lab--tiny"], ["lab--second"]]
    shard = "model-00001-of-00002.safetensors"
    assert lab.hub.sent[shard] == 2 * len(models.tiny_model()[shard])
    assert not document(lab, "plan", profile)["changed"]
    untouched = list(map(containers, hosts))
    document(lab, "apply", lab.profile([], **shape, pools={"y": second, "z": first}), "--yes")
    assert [it["name"] for it in document(lab, "status", profile)["pools"]] == ["y", "z"]
    assert list(map(containers, hosts)) == untouched


@pytest.mark.slow
def test_tunnel_and_bench_go_to_the_chosen_pool(lab):
    host = lab.add_host()
    first = {"nodes": [{"host": str(host), "devices": [0]}]}
    second = {"nodes": [{"host": str(host), "devices": [1]}], "model": second_model(lab)}
    profile = lab.profile([], replicas=1, hardware={"devices_per_node": 2}, pools={"a": first, "b": second})
    lab.m3deploy("lock", profile)
    lab.m3deploy("apply", profile)
    with lab.start_m3deploy("tunnel", profile, "--pool=b") as tunnel:
        try:
            served = lab.http(f"{tunnel.stdout.readline().strip()}/models").json()["data"]
        finally:
            tunnel.send_signal(signal.SIGINT)
    assert ([it["id"] for it in served], tunnel.returncode) == ([SECOND], 0)

    install = 'to="$(dirname "$(command -v python3)")/vllm"; rm -f "$to"; cat >"$to"; chmod +x "$to"'
    host.run(
        ["docker", "exec", "-i", "m3deploy.demo.engine-1", "sh", "-c", install], input=BENCHMARK.read_text()
    )
    load = ["--requests=3", "--input-tokens=8", "--output-tokens=8"]
    report = document(lab, "bench", profile, "--pool=b", *load)
    assert (report["replica"], report["model"], report["completed"]) == (f"{host}:1", SECOND, 3)
