import json
import platform

import pytest

from orchestrator.findings import Refusal
from orchestrator.profile.load import load_profile
from orchestrator.render.kubernetes import manifests
from orchestrator.resolve.build import resolve
from tests.render.pods import LEADER, POD_IP, objects, pod, process
from tests.render.reporter import reported

H200 = "m3-bf16-h200"


def rendered(profile, *sets):
    loaded = load_profile(profile, sets)
    return manifests(loaded, resolve(loaded))


def after(flag, argv):
    return argv[argv.index(flag) + 1]


def test_a_replica_on_one_node_is_a_deployment_that_outlasts_a_long_load():
    found = objects(rendered(H200, "replicas=3"))
    deployment, engine = found["Deployment"]["spec"], pod(found)["containers"][0]
    assert (deployment["replicas"], deployment["strategy"]["rollingUpdate"]["maxSurge"]) == (3, 0)
    assert found["Service"]["spec"]["selector"] == deployment["template"]["metadata"]["labels"]
    startup = engine["startupProbe"]
    assert (
        1800 <= startup["periodSeconds"] * startup["failureThreshold"] < deployment["progressDeadlineSeconds"]
    )
    assert pod(found)["terminationGracePeriodSeconds"] > 600 + 30
    argv, _ = process(engine)
    assert (after("--host", argv), after("--tensor-parallel-size", argv)) == ("0.0.0.0", "8")
    (checkpoint,) = json.loads(found["ConfigMap"]["pod.json"])["checkpoints"]
    assert checkpoint["revision"] == load_profile(H200).profile.model.revision
    assert checkpoint["folder"] == after("serve", argv)
    claim = found["PersistentVolumeClaim"]["spec"]
    assert claim["accessModes"] == ["ReadWriteMany"]
    assert 854e9 < int(claim["resources"]["requests"]["storage"].removesuffix("Gi")) << 30 < 1e12


@pytest.mark.parametrize(
    ("profile", "limits"),
    [
        (H200, {"nvidia.com/gpu": "8"}),
        ("m3-mxfp4-mi355x", {"amd.com/gpu": "8"}),
        ("m3-int8-ascend910b", {"huawei.com/Ascend910": "8"}),
    ],
)
def test_the_device_plugin_chooses_the_devices(profile, limits):
    spec = pod(objects(rendered(profile)))
    assert spec["containers"][0]["resources"]["limits"] == limits
    assert not [name for name in process(spec["containers"][0])[1] if "VISIBLE_DEVICES" in name]
    assert any(volume.get("emptyDir", {}).get("medium") == "Memory" for volume in spec["volumes"])


def test_a_replica_across_nodes_is_a_leader_worker_set_whose_service_selects_leaders():
    found = objects(rendered("m3-int8-ascend910b"))
    group = found["LeaderWorkerSet"]["spec"]["leaderWorkerTemplate"]
    selector = found["Service"]["spec"]["selector"]
    assert (
        group["leaderTemplate"]["metadata"]["labels"]
        == selector
        != group["workerTemplate"]["metadata"]["labels"]
    )
    # The controller makes a headless Service with the set's own name.
    assert found["Service"]["metadata"]["name"] != found["LeaderWorkerSet"]["metadata"]["name"]
    assert not [key for key in pod(found, rank=1)["containers"][0] if key.endswith("Probe")]


@pytest.mark.parametrize(
    ("layout", "flag", "value"),
    [
        (["parallel.pipeline=4"], "--node-rank", "3"),
        (["parallel.tensor=4", "parallel.data=8"], "--data-parallel-start-rank", "6"),
    ],
)
def test_one_template_gives_each_worker_its_own_rank(tmp_path, layout, flag, value):
    found = objects(rendered(H200, *layout, "engine.env.LIB=/usr/lib/@{arch}"))
    argv, env = reported(tmp_path, *process(pod(found, rank=3)["containers"][0], rank=3))
    assert (after(flag, argv), "--headless" in argv, LEADER in argv) == (value, True, True)
    assert (env["VLLM_HOST_IP"], env["GLOO_SOCKET_IFNAME"]) == (POD_IP, "eth0")
    assert env["LIB"] == f"/usr/lib/{platform.machine()}"


@pytest.mark.parametrize("profile", [H200, f"{H200}-sglang"])
def test_secrets_are_references(profile, monkeypatch):
    monkeypatch.setenv("KEY", "s3cr3t")
    sets = [f"{key}.env=KEY" for key in ("serving.api_key", "model.token", "engine.env.OTHER")]
    files = rendered(profile, *sets, "kubernetes.secret=ours")
    assert "s3cr3t" not in "".join(files.values())
    assert "the Secret ours, with the keys: api-key, env-OTHER, hub-token" in files["kustomization.yaml"]
    spec = pod(objects(files))
    assert process(spec["initContainers"][0])[1]["M3_HUB_TOKEN"] == "from-a-secret"
    argv, env = process(spec["containers"][0])
    assert "M3_HUB_TOKEN" not in env
    assert (
        env.get("VLLM_API_KEY") == "from-a-secret"
        or after("--config", argv) in spec["initContainers"][1]["command"]
    )


def test_the_nodes_of_a_profile_do_not_reach_the_manifests():
    nodes = "nodes=[{host: gpu-07, devices: [4, 5, 6, 7], fabric_address: 192.0.2.9}]"
    assert rendered(H200, "parallel.tensor=4", nodes) == rendered(H200, "parallel.tensor=4")


def test_a_changed_file_restarts_the_pods(tmp_path):
    def spec(text):
        (tmp_path / "chat.jinja").write_text(text)
        return pod(objects(rendered(H200, f"engine.files.chat={tmp_path}/chat.jinja")))

    assert spec("one") == spec("one") != spec("two")


def test_a_claim_is_never_changed_in_place():
    def claim(*sets):
        return objects(rendered(H200, *sets))["PersistentVolumeClaim"]["metadata"]["name"]

    assert claim() == claim("serving.max_context=64k")
    assert len({claim(), claim("replicas=2"), claim(f"model.revision={'a' * 40}")}) == 3


@pytest.mark.parametrize(
    "setting", ["kubernetes.weights.claim=ours", "kubernetes.weights.host_path=/d", "model.path=/m"]
)
def test_weights_that_have_a_place_need_no_claim(setting):
    found = objects(rendered(H200, setting))
    assert "PersistentVolumeClaim" not in found
    assert ("initContainers" in pod(found)) == ("model.path" not in setting)


@pytest.mark.parametrize(
    ("sets", "fix"),
    [
        (["model.repo=some/other"], "size_gib"),
        (["model.source=/srv/m3"], "model.path"),
        (["storage.image_archives=/srv/i.tar"], "kubernetes.image"),
        (["parallel.pipeline=2", f"name={'0' * 48}"], "Shorten"),
        (["kubernetes.namespace=My Team"], "inference"),
    ],
)
def test_what_a_cluster_cannot_do_is_refused(sets, fix):
    with pytest.raises(Refusal) as refused:
        rendered(H200, *sets)
    assert fix in refused.value.findings[0].fix


def test_pods_across_an_nvlink_rack_claim_their_imex_channel():
    across = ("m3-nvfp4-gb200", "parallel.tensor=8", "engine.env.NVIDIA_IMEX_CHANNELS=0")
    with pytest.raises(Refusal, match="IMEX"):
        rendered(*across)
    group = objects(rendered(*across, "kubernetes.resource_claims=rack.channel"))["LeaderWorkerSet"]
    for role in ("leaderTemplate", "workerTemplate"):
        spec = group["spec"]["leaderWorkerTemplate"][role]["spec"]
        assert spec["resourceClaims"] == [{"name": "claim-0", "resourceClaimTemplateName": "rack.channel"}]
        assert spec["containers"][0]["resources"]["claims"] == [{"name": "claim-0"}]
        assert {"name": "NVIDIA_IMEX_CHANNELS", "value": "0"} in spec["containers"][0]["env"]


def test_no_variable_overrides_the_device_plugin():
    for value in ("all", "{env: GPUS}"):
        (engine,) = pod(objects(rendered(H200, f"engine.env.NVIDIA_VISIBLE_DEVICES={value}")))["containers"]
        assert "NVIDIA_VISIBLE_DEVICES" not in [variable["name"] for variable in engine["env"]]
