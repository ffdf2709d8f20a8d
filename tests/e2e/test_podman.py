"""Deployments under real Podman, releases 4 and 5, as root and as an account with no sudo."""

import json
from pathlib import Path

import pytest

from tests.e2e.serving import assert_answers, listener
from tests.lab import gateway, images, podman, vendors
from tests.lab.host import wait_until
from tests.lab.podman import ROOTLESS
from tests.lab.registry import reference

pytestmark = [pytest.mark.lab, pytest.mark.slow]
ENGINE = "m3deploy.demo.engine-0"
KEY = "k" * 32
GATEWAY = "http://127.0.0.1:8080/v1"
# What Debian's podman-docker installs, less its notice.
SHIM = '#!/bin/sh\nexec /usr/bin/podman "$@"\n'


def answer(lab, *arguments, expect=0):
    return json.loads(lab.m3deploy(*arguments, "--format", "json", expect=expect).stdout)


def errors(lab, *arguments):
    findings = answer(lab, *arguments, expect=1)["findings"]
    return {it["code"]: it["message"] for it in findings if it["severity"] == "error"}


def profile(lab, hosts, user="root", runtime="podman", **changes):
    return lab.profile(hosts, runtime=runtime, ssh={"user": user}, **{"storage": None} | changes)


def engines_env(lab, host):
    return lab.http("http://127.0.0.1:8000/standin", on=host).json()["env"]


def await_health(lab, path):
    wait_until(
        lambda: lab.m3deploy("status", path, expect=None).returncode == 0, "a healthy status", interval=3
    )


def containers(host, user="root"):
    return sorted(podman.run(host, "ps -a --format {{.Names}}", user).split())


def metered_gateway(lab, host):
    lab.env["TEAM_KEY"] = KEY
    return gateway.settings(
        lab, [host], tls="off", bind="127.0.0.1", keys={"team": {"key": {"env": "TEAM_KEY"}}}
    )


@pytest.mark.parametrize(("release", "user"), [(4, "root"), (4, ROOTLESS), (5, "root"), (5, ROOTLESS)])
def test_a_deployments_life(lab, release, user):
    host = podman.add_host(lab, release)
    host.run("ln -sf /usr/share/zoneinfo/Asia/Tokyo /etc/localtime")
    front = metered_gateway(lab, host)
    path = profile(lab, [host], user, gateway=front, engine={"env": {"VERSION": "1"}})
    if user == ROOTLESS:
        assert "does not linger" in errors(lab, "preflight", path)["podman-unsupported"]
        host.run(["loginctl", "enable-linger", user])
    lab.m3deploy("apply", path)
    assert_answers(lab, host, GATEWAY, KEY)
    first = listener(host)
    assert answer(lab, "apply", path)["changed"] is False
    assert listener(host) == first
    assert "/v1/chat/completions" in lab.m3deploy("logs", path, "--since", "10m").stdout

    profile(lab, [host], user, gateway=front, engine={"env": {"VERSION": "2"}})
    lab.m3deploy("apply", path, "--yes")
    assert engines_env(lab, host)["VERSION"] == "2"
    lab.m3deploy("rollback", path, "--yes")
    assert engines_env(lab, host)["VERSION"] == "1"
    profile(lab, [host], user, gateway=front, engine={"env": {"VERSION": "1"}})

    host.reboot()
    await_health(lab, path)
    assert_answers(lab, host, GATEWAY, KEY)
    host.run(["kill", "-9", listener(host)[0]])
    await_health(lab, path)
    (engine,) = [it for it in answer(lab, "status", path)["replicas"] if it["version"]]
    assert engine["restarts"] == 1
    assert 0 < engine["uptime_seconds"] < 600
    lab.m3deploy("plan", path, "--exit-code")

    lab.m3deploy("destroy", path, "--yes")
    assert containers(host, user) == []
    assert host.out("find /etc/systemd /home/*/.config -name '*m3deploy*'") == ""
    assert not [line for line in host.processes() if "conmon" in line]
    lab.m3deploy("prune", path, "--yes", "--shared")
    assert podman.run(host, "images -aq", user) == ""


@pytest.mark.parametrize(("release", "user"), [(4, "root"), (5, ROOTLESS)])
def test_a_gpu_server_starts_with_just_its_gpus_or_not_at_all(lab, release, user):
    host = podman.add_host(lab, release)
    host.run(["loginctl", "enable-linger", user])
    vendors.install(host, "h200")
    settings = {"hardware": {"accelerator": "h200"}, "parallel": {"tensor": 2}}
    path = profile(lab, [host], user, nodes=[{"host": str(host), "devices": [2, 3]}], **settings)
    assert "nvidia.com/gpu=2, nvidia.com/gpu=3" in errors(lab, "apply", path)["device-access"]

    podman.describe_gpus(host)
    lab.m3deploy("apply", path)
    pid = podman.run(host, "inspect --format {{.State.Pid}} m3deploy.demo.engine-2", user)
    assert host.out(f"cd /proc/{pid}/root/dev && ls nvidia[0-9]*").split() == ["nvidia2", "nvidia3"]
    lab.m3deploy("plan", path, "--exit-code")

    # The device files do not outlast a reboot, as if the driver were late.
    host.reboot()
    wait_until(lambda: "/dev/nvidia" in host.out("journalctl -q -t python3.11"), "the unit to wait")
    assert podman.run(host, "ps --quiet", user) == ""
    vendors.install(host, "h200")
    await_health(lab, path)
    lab.m3deploy("plan", path, "--exit-code")

    # Podman is content with a specification whose devices are not GPUs.
    host.run("sed -i 's|/dev/nvidia3|/dev/nvidia-uvm|' /etc/cdi/nvidia.yaml")
    failed = lab.m3deploy("restart", path, "--yes", expect=None)
    assert failed.returncode
    assert "given 1 of its 2 GPUs" in failed.stderr


def test_podman_is_named_in_dockers_place_and_gets_no_gpu_server_that_way(lab):
    host = podman.add_host(lab)
    vendors.install(host, "h200")
    path = profile(lab, [host], runtime="docker", hardware={"accelerator": "h200"})
    assert "it has Podman" in errors(lab, "apply", path)["podman-found"]

    host.tool("docker", SHIM)
    assert "docker command runs Podman" in errors(lab, "apply", path)["podman-found"]

    host.write("/usr/local/bin/docker", Path("/usr/bin/docker").read_bytes(), mode=0o755)
    host.run("systemctl daemon-reload && systemctl start podman.socket")
    host.run("ln -s /run/podman/podman.sock /run/docker.sock")
    assert "Podman answers" in errors(lab, "apply", path)["podman-found"]

    # Behind its socket, Podman passes over Docker's request for GPUs in silence.
    waived = {"podman-found": "a test of what comes after preflight"}
    profile(lab, [host], runtime="docker", hardware={"accelerator": "h200"}, waive=waived)
    said = lab.m3deploy("apply", path, expect=None).stderr
    assert "without its GPUs" in said, said
    assert containers(host) == []


def test_from_docker_to_podman_and_back(lab):
    host = podman.add_host(lab, docker=True)
    front = metered_gateway(lab, host)
    path = profile(lab, [host], runtime="docker", gateway=front)
    lab.m3deploy("apply", path)
    servers = host.containers()

    profile(lab, [host], gateway=front)
    lab.m3deploy("apply", path, "--yes")
    assert (host.containers(), containers(host)) == ([], servers)
    assert_answers(lab, host, GATEWAY, KEY)
    assert host.out("find /etc/systemd -name 'start-m3deploy*'") == ""

    (engine,) = json.loads(podman.run(host, f"inspect {ENGINE}"))
    command, create, *options = engine["Config"]["CreateCommand"]
    host.run([command, create, "--replace", "--env=BY_HAND=1", *options])
    podman.run(host, f"start {ENGINE}")
    assert "recreated or updated with another list of options" in lab.m3deploy("plan", path).stdout

    lab.m3deploy("rollback", path, "--yes")
    assert (host.containers(), containers(host)) == (servers, [])
    assert_answers(lab, host, GATEWAY, KEY)
    profile(lab, [host], runtime="docker", gateway=front)
    lab.m3deploy("prune", path, "--yes")
    assert len(podman.run(host, "images -aq").split()) == 3
    lab.m3deploy("prune", path, "--yes", "--rollback")
    assert podman.run(host, "images -aq") == ""
    assert len(host.out("docker images -aq").split()) == 3


@pytest.mark.parametrize("release", [4, 5])
def test_a_pull_logs_in_and_gives_up_when_it_is_stuck(lab, release):
    host = podman.add_host(lab, release)
    engine = {"image": reference(images.standin_image(), lab.registry.guarded)}
    login = {"user": lab.registry.user, "password": {"env": "PASSWORD"}}
    path = profile(lab, [host], engine=engine, storage={"registry_login": login, "stall_seconds": 3})
    assert (
        "registry-auth" in lab.m3deploy("stage", path, env={"PASSWORD": "not-the-password"}, expect=1).stderr
    )

    lab.env["PASSWORD"] = lab.registry.password
    host.limit("8mbit")
    before, staging = host.traffic()[0], lab.start_m3deploy("stage", path)
    wait_until(lambda: host.traffic()[0] > before + (3 << 20))
    lab.hosts["registry"].cut()
    said = staging.communicate(timeout=200)[1]
    assert "transfer-stalled" in said
    assert "MB of" in said

    lab.hosts["registry"].restore()
    host.limit("1gbit")
    lab.m3deploy("stage", path)


@pytest.mark.parametrize("source", ["pack", "docker-archive", "oci"])
def test_an_image_that_no_registry_has_goes_from_node_to_node(lab, source):
    first, second = hosts = [podman.add_host(lab, release) for release in (4, 5)]
    if source == "pack":
        path = profile(lab, hosts)
        lab.m3deploy("lock", path)
        lab.m3deploy("pack", path, "--out", "usb", "--no-wheels")
        lab.hosts["registry"].cut()
        lab.m3deploy("stage", path, "--from", "usb")
        podman.run(second, "rmi --all")
    else:
        image_id = podman.run(first, f"pull -q {reference(images.standin_image())}")
        lab.hosts["registry"].cut()
        podman.run(first, f"tag {image_id} engine:1")
        if source == "oci":
            podman.run(first, "save --format oci-archive -o /srv/engine.tar engine:1")
            first.run("podman rmi -af && podman load -i /srv/engine.tar")
        else:
            first.run("podman save -o /srv/engine.tar engine:1 && podman rmi -af")
        storage = {"image_archives": "/srv/engine.tar"} if source == "docker-archive" else None
        path = profile(lab, hosts, engine={"image": "localhost/engine:1"}, storage=storage)
        lab.m3deploy("lock", path, "--offline")
    lab.m3deploy("apply", path)
    for host in hosts:
        assert_answers(lab, host)
    lab.m3deploy("plan", path, "--exit-code")
