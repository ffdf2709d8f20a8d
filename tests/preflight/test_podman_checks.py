"""Podman's checks, on facts that the lab cannot stage, and what is rendered for it."""

import copy
import json
import subprocess

import pytest
import yaml

from orchestrator.findings import Refusal
from orchestrator.node.preflight.judge import Verdict, runtime
from orchestrator.node.runtimes.container import images, podman
from orchestrator.profile.load import load_profile
from orchestrator.render.bundle import host_files
from orchestrator.resolve.build import resolve
from tests.preflight.test_judge import SOUND
from tests.profile.texts import load

ALL_GPUS = {"file": "/etc/cdi/nvidia.yaml", "version": "0.5.0", "names": list("01234567"), "absent": []}
POOLS = """
extends: m3-bf16-h200
gateway: {hosts: [a, b, edge], image: "caddy@sha256:%s"}
pools:
  one: {nodes: [a]}
  two: {nodes: [b], engine: {runtime: podman}}
""" % ("0" * 64)


def under_podman(profile):
    deployment = resolve(load_profile(profile, ["engine.runtime=podman"]))
    return deployment.spec, next(iter(deployment.hosts.values()))


@pytest.fixture(scope="module")
def h200():
    return under_podman("m3-bf16-h200")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ""),
        ({"state": "missing"}, "podman-missing: Podman is not installed"),
        ({"state": "down", "reason": "no space"}, "podman-down: Podman does not work (no space)"),
        ({"version": "3.4.4"}, "podman-too-old: Podman 3.4.4"),
        ({"lacks_subordinate_ids": True}, "podman-unsupported: this account has no subordinate ids"),
        ({"cdi": [ALL_GPUS | {"names": list("0123456")}]}, "has the device nvidia.com/gpu=7"),
        ({"cdi": [ALL_GPUS | {"absent": ["/lib/libcuda.so.550"]}]}, "names /lib/libcuda.so.550"),
        ({"cdi": [ALL_GPUS | {"absent": ["/lib/libcuda.so.550"]}, ALL_GPUS]}, ""),
        ({"cdi": [ALL_GPUS | {"version": "0.7.0"}]}, "Podman 4.9.3 cannot read /etc/cdi/nvidia.yaml"),
        ({"cdi": [ALL_GPUS, ALL_GPUS | {"version": "0.7.0"}]}, ""),
        ({"cdi": [ALL_GPUS | {"version": "0.7.0"}], "version": "5.8.2"}, ""),
    ],
)
def test_what_preflight_refuses(h200, changes, expected):
    facts = copy.deepcopy(SOUND)
    facts["docker"] |= {"version": "4.9.3", "nvidia_hook": False, "cdi": [ALL_GPUS], **changes}
    verdict = Verdict(*h200, facts)
    runtime.check(verdict)
    said = [f"{finding['code']}: {finding['message']}" for _, finding in verdict.findings]
    assert [expected in line for line in said] == ([True] if expected else [])


@pytest.mark.parametrize(("suffix", "write"), [("yaml", yaml.safe_dump), ("json", json.dumps)])
def test_a_cdi_file_is_read_in_either_form(monkeypatch, tmp_path, suffix, write):
    mounts = [{"hostPath": path, "containerPath": "/x"} for path in ("/", "/gone/libcuda.so.1")]
    described = {
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [{"name": "0"}, {"name": "all"}],
        "containerEdits": {"mounts": mounts, "hooks": [{"hookName": "createContainer"}]},
    }
    file = tmp_path / f"nvidia.{suffix}"
    file.write_text(write(described))
    (tmp_path / "nvidia.bak").write_text(write(described))
    (tmp_path / f"other.{suffix}").write_text(write(described | {"kind": "amd.com/gpu"}))
    monkeypatch.setattr(podman, "CDI_FOLDERS", [tmp_path])
    assert podman.gpu_specifications() == [
        {"file": str(file), "version": "0.5.0", "names": ["0", "all"], "absent": ["/gone/libcuda.so.1"]}
    ]


def test_every_rendered_file_asks_for_the_gpus_through_cdi(h200):
    files = host_files("demo", h200[1])
    gpus = [f"nvidia.com/gpu={index}" for index in range(8)]
    run_spec = json.loads(files["engine-0.docker.json"])
    service = yaml.safe_load(files["compose.yaml"])["services"]["engine-0"]
    assert (run_spec["devices"], service["devices"]) == (gpus, gpus)
    assert {"device_requests", "deploy"}.isdisjoint([*run_spec, *service])
    script = files["engine-0.sh"].replace("/dev/nvidia[", "/dev/absent[")
    started = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert (started.returncode, started.stderr) == (1, "m3deploy: the container was given 0 of its 8 GPUs\n")


def test_podman_is_given_no_size_for_the_shared_memory_of_the_node():
    assert "shm_size" not in host_files("demo", under_podman("m3-mxfp4-mi355x")[1])["engine-0.docker.json"]


def test_a_node_has_one_runtime_which_its_gateway_takes():
    hosts = resolve(load(POOLS)).hosts
    runtimes = {
        name: {it["container"].get("runtime") for it in host["servers"]} for name, host in hosts.items()
    }
    assert runtimes == {"a": {None}, "b": {"podman"}, "edge": {None}}

    halves = POOLS.replace("nodes: [a]", "nodes: [{host: a, devices: [0, 1, 2, 3]}], parallel: {tensor: 4}")
    other = "nodes: [{host: a, devices: [4, 5, 6, 7]}], parallel: {tensor: 4}, serving: {port: 9000}"
    with pytest.raises(Refusal, match="under Docker and others under Podman"):
        resolve(load(halves.replace("nodes: [b]", other)))


@pytest.mark.parametrize(
    ("name", "pulled"),
    [("caddy:2", "docker.io/caddy:2"), ("docker.io/a/b", "docker.io/a/b"), ("hub:5000/a", "hub:5000/a")],
)
def test_a_short_name_is_docker_hubs(name, pulled):
    assert images.with_registry(name) == pulled
