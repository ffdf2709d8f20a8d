"""Kubernetes, Compose and systemd themselves accept what is rendered for them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from orchestrator.profile.layers import bundled_names
from orchestrator.profile.load import load_profile
from orchestrator.render.bundle import render_bundle
from orchestrator.render.kubernetes import manifests
from orchestrator.render.write import write_bundle
from orchestrator.resolve.build import resolve
from tests.field import field_folder
from tests.lab.host import wait_until
from tests.lab.programs import program
from tests.render.apiserver import api_server
from tests.render.hostile import TEXTS, hostile_profile

pytestmark = pytest.mark.lab

SECRETS = [f"{key}.env=KEY" for key in ("serving.api_key", "model.token", "engine.env.OTHER")]
EVERY_KEY = """kubernetes={
  namespace: every, secret: ours, image_pull_secrets: login, runtime_class: nvidia, host_network: true,
  weights: {storage_class: fast, size_gib: 900}, tolerations: ours,
  resources: {memory: 1Ti, cpu: 64, rdma/ib: 1},
  node_selector: {nvidia.com/gpu.product: NVIDIA-H200, spot: no, zone: 1e3}, shared_memory_gib: 64 }"""
CADDY = {"url": "file:///srv/caddy", "checksum": "a" * 64}
CASES = {name: (name, []) for name in bundled_names() if not name.endswith("-pd")} | {
    "every": ("m3-bf16-h200", [*SECRETS, "parallel.pipeline=4", "replicas=2", EVERY_KEY]),
    "sglang-across-nodes": ("m3-bf16-h200-sglang", [*SECRETS, "parallel.tensor=16", "name=0-digit"]),
    "gateway": ("m3-nvfp4-b200", [*SECRETS, "replicas=4", "gateway.hosts=front"]),
    "process-gateway": ("quickstart", [*SECRETS, "gateway.hosts=localhost", f"gateway.download={CADDY}"]),
    "own-weights": ("m3-bf16-h200", ["model.path=/srv/m3", "engine.mounts=[{source: /data}]"]),
    "cambricon": ("m3-bf16-h200", ["hardware.accelerator=mlu590", "kubernetes.weights.host_path=/data"]),
}


def resolved(case):
    loaded = load_profile(*CASES[case])
    return loaded, resolve(loaded)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, unavailable):
    programs = [program(name, unavailable) for name in ("etcd", "kube-apiserver")]
    with api_server(tmp_path_factory.mktemp("cluster"), *programs) as server:
        folder = field / "kubernetes" if (field := field_folder()) else Path(__file__).parent
        definition = (folder / "leaderworkersets.crd.yaml").read_text()
        server.apply(yaml.load(definition, yaml.CSafeLoader))
        wait_until(
            lambda: server.request("GET", "/apis/leaderworkerset.x-k8s.io/v1/leaderworkersets")[0] == 200
        )
        runtime = {"metadata": {"name": "nvidia"}, "handler": "nvidia"}
        body = json.dumps({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", **runtime})
        assert server.request("POST", "/apis/node.k8s.io/v1/runtimeclasses", body)[0] == 201
        yield server


@pytest.fixture
def deploy(cluster, tmp_path, unavailable):
    def deploy(files, namespace, folder=""):
        """Applies what kustomize builds, as Argo CD and Flux do. Gives the objects as stored."""
        write_bundle(files, tmp_path / "out")
        build = [program("kustomize", unavailable), "build", tmp_path / "out" / folder]
        built = subprocess.run(build, capture_output=True, text=True, check=True)
        assert not built.stderr
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        kept = [
            cluster.apply(yaml.load(text, yaml.CBaseLoader), text, namespace)
            for text in built.stdout.split("\n---\n")
        ]
        # A CRD's schema knows less about pods than the server does, so each template is also made into a pod.
        for found in kept:
            for part, template in found.get("spec", {}).get("leaderWorkerTemplate", {}).items():
                if part.endswith("Template"):
                    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": part.lower()}}
                    pod["metadata"] |= template["metadata"]
                    cluster.apply(pod | {"spec": template["spec"]}, namespace=namespace)
        return {found["kind"]: found for found in kept}

    return deploy


@pytest.mark.parametrize("case", CASES)
def test_kubernetes_accepts_the_manifests(deploy, case):
    files = manifests(*resolved(case))
    assert case == "own-weights" or "Job" in deploy(files, case, "download")
    kinds = deploy(files, case).keys()
    assert kinds > {"Service", "PodDisruptionBudget", "ConfigMap"}
    assert len(kinds & {"Deployment", "LeaderWorkerSet"}) == 1


def test_the_server_is_strict(cluster):
    files = manifests(*resolved("m3-int8-ascend910b"))
    mistyped = files["leaderworkerset.yaml"].replace("restartPolicy", "restartPolicey")
    with pytest.raises(AssertionError, match="restartPolicey"):
        cluster.apply(yaml.safe_load(mistyped), mistyped)


def test_a_change_touches_no_immutable_field(deploy):
    for sets in (
        [],
        ["replicas=3", "serving.port=9000", "engine.version=0.32.0", "model.weights_bytes=1000000"],
    ):
        loaded = load_profile("m3-bf16-h200", sets)
        kept = deploy(manifests(loaded, resolve(loaded)), "changed")
    assert kept["Deployment"]["metadata"]["generation"] == 2


def test_kubernetes_reads_hostile_text_as_text(deploy, cluster, tmp_path):
    loaded = load_profile(str(hostile_profile(tmp_path)))
    files = manifests(loaded, resolve(loaded))
    ours = yaml.safe_load(files["deployment.yaml"])
    expected = ours["spec"]["template"]["spec"]["containers"][0]
    carried = ours["spec"]["template"]["metadata"]["annotations"]
    through_kustomize = deploy(files, "hostile")["Deployment"]
    for kept in (through_kustomize, cluster.apply(ours, files["deployment.yaml"])):
        engine = kept["spec"]["template"]["spec"]["containers"][0]
        assert engine["args"] == expected["args"]
        assert kept["spec"]["template"]["metadata"]["annotations"] == carried
        assert [entry.get("value", "") for entry in engine["env"]] == [
            entry["value"] for entry in expected["env"]
        ]
        assert len(engine["env"]) > len(TEXTS)


def bundle(case, folder):
    loaded, deployment = resolved(case)
    write_bundle(render_bundle(deployment, loaded.profile.ssh), folder)


def test_compose_refuses_prefill_and_decode_pools(tmp_path, unavailable):
    loaded = load_profile("m3-mxfp8-b200-pd")
    files = render_bundle(resolve(loaded), loaded.profile.ssh)
    (tmp_path / "compose.yaml").write_text(files["hosts/prefill-node-1/compose.yaml"])
    command = [program("docker-compose", unavailable), "config"]
    done = subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode and "Compose cannot run prefill and decode pools" in done.stderr


@pytest.mark.parametrize("case", [case for case in CASES if CASES[case][0] != "quickstart"])
def test_compose_accepts_the_files_and_they_agree_with_the_run_specs(case, tmp_path, unavailable):
    bundle(case, tmp_path)
    facts = {"M3_FABRIC_ADDRESS": "192.0.2.1", "M3_FABRIC_INTERFACE": "eth0", "M3_HEAD_ADDRESS": "192.0.2.1"}
    for host in sorted(tmp_path.glob("hosts/*"))[:2]:
        command = [program("docker-compose", unavailable), "--profile", "*", "config", "--format", "json"]
        done = subprocess.run(
            command, cwd=host, env=facts | {"HOME": str(tmp_path)}, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        project = json.loads(done.stdout)
        assert all(
            os.path.isfile(config["file"]) for config in project["configs"].values() if "file" in config
        )
        assert project["services"].keys() == {path.stem for path in host.glob("*.sh")}
        for name, service in project["services"].items():
            spec = json.loads((host / f"{name}.docker.json").read_text())
            assert service["image"] == spec["image"]
            words = [
                word
                for side in (service, spec)
                for key in ("entrypoint", "command")
                for word in side.get(key) or []
            ]
            assert words[:2] == words[2:]
            mounts = {
                (m["source"], m["target"], m.get("read_only", False)) for m in service.get("volumes", [])
            }
            others = {(m["Source"], m["Target"], m["ReadOnly"]) for m in spec["mounts"]}
            assert mounts == {mount for mount in others if not mount[0].endswith(f"servers/{name}")}
            assert [device["source"] for device in service.get("devices", [])] == spec.get("devices", [])
            reserved = (
                service.get("deploy", {}).get("resources", {}).get("reservations", {}).get("devices", [])
            )
            assert [gpus["device_ids"] for gpus in reserved] == [
                r["DeviceIDs"] for r in spec.get("device_requests", [])
            ]
            for key in ("group_add", "cap_add", "security_opt"):
                assert service.get(key) == spec.get(key)


@pytest.mark.parametrize("case", ["quickstart", "process-gateway"])
def test_systemd_accepts_the_units(case, tmp_path, unavailable):
    if not shutil.which("systemd-analyze"):
        unavailable("systemd-analyze is not installed")
    bundle(case, tmp_path)
    units = sorted(tmp_path.glob("hosts/*/*.service"))
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert units
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
