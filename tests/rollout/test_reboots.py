"""Devices and mounts that come after Docker at a reboot, or never."""

import json

import pytest

from tests.lab import models, vendors
from tests.lab.host import wait_until

pytestmark = pytest.mark.lab
CONTAINER = "m3deploy.demo.engine-0"
UNITS = "find /etc/systemd /home -name '*m3deploy*.service'"


def mount(host):
    """The lab's shared folder stands for a file server."""
    host.run("mount --bind --mkdir /mnt/shared/export /mnt/nfs")


def deploy(lab, host, user="root", **changes):
    for name, content in models.tiny_model().items():
        host.write(f"/mnt/shared/export/{name}", content)
    mount(host)
    if user != "root":
        host.run(f"mkdir -p /var/lib/systemd/linger && touch /var/lib/systemd/linger/{user}")
        host.run(f"systemctl start user@$(id -u {user})")
    model = {"path": "/mnt/nfs", "repo": None, "revision": None, "endpoint": None}
    path = lab.profile([host], model=model, ssh={"user": user}, storage=None, **changes)
    lab.m3deploy("apply", path)
    return path


def errors(lab, path):
    findings = json.loads(lab.m3deploy("status", path, "--format", "json", expect=1).stdout)["findings"]
    return {it["code"]: it["message"] for it in findings if it["severity"] == "error"}


def await_answer(host):
    wait_until(lambda: host.run("curl -sf localhost:8000/health", check=False).returncode == 0, interval=0.5)


@pytest.mark.parametrize("user", ["root", pytest.param("dockerer", marks=pytest.mark.slow)])
def test_a_container_waits_for_its_devices_and_its_mount(lab, user):
    host = lab.add_host(systemd=True)
    vendors.install(host, "mi355x")
    path = deploy(lab, host, user, hardware={"accelerator": "mi355x"})
    devices = host.out("find /dev/kfd /dev/dri -type c").split()

    host.reboot()
    found = errors(lab, path)
    assert found.keys() == {"device-access", "mount-missing"}
    assert ("/dev/kfd" in found["device-access"], "/mnt/nfs" in found["mount-missing"]) == (True, True)
    host.device(*devices)
    mount(host)
    await_answer(host)
    lab.m3deploy("plan", path, "--exit-code")
    lab.m3deploy("destroy", path, "--yes")
    assert host.out(UNITS) == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runtime", "user"), [("docker", "root"), ("process", "root"), ("process", "dockerer")]
)
def test_no_server_starts_on_the_empty_folder_under_a_mount(lab, runtime, user):
    # Docker needs no unit for this, and so no systemd.
    host = lab.add_host(docker=runtime == "docker", systemd=runtime == "process")
    path = deploy(lab, host, user, runtime=runtime)
    host.reboot()
    wait_until(lambda: "/mnt/nfs is not mounted yet" in lab.m3deploy("logs", path, expect=None).stdout)
    assert errors(lab, path).keys() == {"mount-missing"}
    assert not any("vllm" in line for line in host.processes())
    mount(host)
    await_answer(host)


@pytest.mark.slow
def test_nvidias_device_files_are_made_and_a_stopped_container_stays_stopped(lab):
    host = lab.add_host(systemd=True)
    vendors.install(host, "h200")
    path = lab.profile([host], hardware={"accelerator": "h200"})
    lab.m3deploy("apply", path, "--set", "hardware.devices_per_node=8", "--set", "parallel.tensor=8")
    devices = " ".join(host.out("find /dev -name 'nvidia*' -type c").split())
    host.tool("nvidia-modprobe", f"#!/bin/sh\nfor path in {devices}; do mknod -m 666 $path c 1 3; done\n")
    host.reboot()
    await_answer(host)

    host.run(["docker", "stop", "-t", "0", CONTAINER])
    host.reboot()
    wait_until(lambda: "Deactivated successfully" in host.out(f"journalctl -b -u start-{CONTAINER}"))
    assert host.out("docker ps -q") == ""


@pytest.mark.slow
def test_a_running_container_gains_its_unit_without_a_restart(lab):
    host = lab.add_host(systemd=True)
    path = deploy(lab, host)
    host.run(f"{UNITS} -delete && rm /var/lib/m3deploy/deployments/demo/servers/*/.[mn]*")
    started = ["docker", "inspect", "--format", "{{.State.StartedAt}}", CONTAINER]
    before = host.out(started)
    lab.m3deploy("apply", path, "--yes", "--set", "rollout.keep_releases=7")
    assert (host.out(started), len(host.out(UNITS).split())) == (before, 2)

    # Even with the record and the container gone, nothing is left.
    host.run(f"docker rm -f {CONTAINER} && rm /var/lib/m3deploy/deployments/demo/*.json")
    lab.m3deploy("destroy", path, "--yes")
    assert host.out(UNITS) == ""
