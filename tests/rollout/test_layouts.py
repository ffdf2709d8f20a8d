"""Replicas across nodes and within one, and nodes that come and go."""

from contextlib import suppress
from http.client import HTTPException

import pytest

from tests.lab import vendors
from tests.lab.host import wait_until
from tests.rollout.support import (
    CONTAINER,
    FOLDER,
    born,
    document,
    engine,
    error_codes,
    record,
    version,
    with_env,
)

pytestmark = pytest.mark.lab


def main_pid(host, runtime):
    if runtime == "docker":
        return host.out(["docker", "inspect", "-f", "{{.State.Pid}}", CONTAINER])
    return host.out(["systemctl", "show", "--value", "-p", "MainPID", CONTAINER])


@pytest.mark.parametrize("runtime", ["docker", pytest.param("process", marks=pytest.mark.slow)])
def test_killing_rank_1_restarts_its_whole_group(lab, runtime):
    head, other = hosts = lab.add_hosts(2, docker=runtime == "docker", systemd=runtime == "process")
    profile = lab.profile(hosts, runtime=runtime, replicas=1, parallel={"data": 2})
    lab.m3deploy("apply", profile)
    assert head.address in engine(lab, head)["argv"]
    assert engine(lab, head)["env"]["GLOO_SOCKET_IFNAME"] == "eth0"
    first = born(lab, head)

    other.run(["kill", "-9", other.out(["ps", "-o", "pid=", "--ppid", main_pid(other, runtime)])])

    def has_restarted():
        with suppress(OSError, HTTPException):
            return born(lab, head) != first

    wait_until(has_restarted, "the head to restart")
    (replica,) = document(lab, "status", profile)["replicas"]
    assert (replica["hosts"], replica["restarts"]) == (["gpu-01", "gpu-02"], 1)
    assert not document(lab, "plan", profile)["changed"]


@pytest.mark.slow
def test_a_headless_rank_that_dies_fails_the_change_and_names_its_cause(lab):
    head, other = hosts = lab.add_hosts(2)
    other.write("/srv/flag/crash", "")
    head.run("mkdir -p /srv/flag")
    script = 'test ! -e /srv/flag/crash || { echo "torch.OutOfMemoryError: CUDA out of memory."; exit 1; }'
    wrapper = f'#!/bin/sh\n{script}\nexec /usr/local/bin/vllm "$@"\n'
    for host in hosts:
        host.write("/srv/flag/vllm", wrapper, mode=0o755)
    settings = {"mounts": [{"source": "/srv/flag"}], "env": {"PATH": "/srv/flag:/usr/bin"}}
    report = document(
        lab, "apply", lab.profile(hosts, replicas=1, parallel={"data": 2}, engine=settings), expect=1
    )
    assert [it["node"] for it in report["findings"] if it["code"] == "out-of-memory"] == ["gpu-02"]
    assert head.containers() == other.containers() == []


@pytest.mark.slow
def test_nodes_come_go_and_change_places_and_the_others_are_untouched(lab):
    first, second, third = lab.add_hosts(3)
    two_each = {"hardware": {"devices_per_node": 2}, "replicas": "auto"}
    lab.m3deploy("apply", lab.profile([first, second], **two_each))
    started = [born(lab, second, port) for port in (8000, 8001)]
    assert not document(lab, "plan", lab.profile([second, first], **two_each))["changed"]

    profile = lab.profile([third, second], **two_each)
    lab.m3deploy("apply", profile, "--yes")
    assert first.containers() == []
    assert not first.exists(FOLDER)
    assert list(record(second)["members"]) == ["gpu-02", "gpu-03"]
    assert len(document(lab, "status", profile)["replicas"]) == 4

    fetched = dict(lab.hub.sent)
    lab.m3deploy("rollback", profile, "--yes")
    assert len(first.containers()) == 2
    assert third.containers() == []
    assert dict(lab.hub.sent) == fetched
    assert [born(lab, second, port) for port in (8000, 8001)] == started


@pytest.mark.slow
def test_a_failed_change_of_layout_brings_back_both_old_replicas(lab):
    host = lab.add_host()
    two = {"hardware": {"devices_per_node": 2}}
    profile = lab.profile([host], replicas=2, **two, **with_env(VERSION="1"))
    lab.m3deploy("apply", profile)
    one = ["--set=replicas=1", "--set=parallel.tensor=2", "--set=engine.env.STANDIN_NONSENSE=1"]
    assert "wrong-answer" in error_codes(document(lab, "apply", profile, "--yes", *one, expect=1))
    assert [version(lab, host, port) for port in (8000, 8001)] == ["1", "1"]
    assert not document(lab, "plan", profile)["changed"]


@pytest.mark.slow
def test_a_dead_node_that_was_taken_out_is_cleaned_when_it_returns_or_forgotten(lab):
    kept, returning, gone = hosts = lab.add_hosts(3)
    lab.m3deploy("apply", lab.profile(hosts))
    returning.cut()
    gone.cut()
    profile = lab.profile([kept], ssh={"connect_timeout_seconds": 2}, **with_env(VERSION="2"))
    assert "--forget" in lab.m3deploy("apply", profile, "--yes", expect=1).stderr
    lab.m3deploy("apply", profile, "--yes", "--exclude", returning.name, "--forget", gone.name)
    assert version(lab, kept) == "2"
    returning.restore()
    lab.m3deploy("apply", profile, "--yes")
    assert returning.containers() == []
    assert list(record(kept)["members"]) == ["gpu-01"]


@pytest.mark.slow
def test_two_deployments_share_a_node_but_no_device_or_port(lab):
    host = lab.add_host()
    vendors.install(host, "h200")

    def profile(name, port, devices):
        hardware = {"accelerator": "h200", "devices_per_node": 8}
        nodes = [{"host": host.name, "devices": devices}]
        return lab.profile([host], name, hardware=hardware, nodes=nodes, serving={"port": port})

    lab.m3deploy("apply", profile("first", 8000, [0]))
    started = born(lab, host)
    assert "first" in lab.m3deploy("apply", profile("second", 9000, [0]), expect=1).stderr
    assert "first" in lab.m3deploy("apply", profile("second", 7999, [1]), expect=1).stderr
    lab.m3deploy("apply", profile("second", 9000, [1]))
    lab.m3deploy("destroy", profile("second", 9000, [1]), "--yes")
    assert host.containers() == ["m3deploy.first.engine-0"]
    assert born(lab, host) == started
