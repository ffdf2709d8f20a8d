import json
import platform

import pytest
import yaml

from orchestrator.findings import Refusal
from orchestrator.profile.load import load_profile
from orchestrator.render.kubernetes import manifests
from orchestrator.render.scheduled import without_nodes
from orchestrator.resolve.build import resolve
from tests.render.pods import LEADER, POD_IP, documents, objects, pod, process, template
from tests.render.reporter import reported

H200 = "m3-bf16-h200"
UNEVEN = "nodes=[{host: 'a[1:2]', group: a}, {host: 'b[1:4]', group: b}]"


def rendered(profile, *sets):
    loaded = without_nodes(load_profile(profile, sets))
    return manifests(loaded, resolve(loaded))


def selects(selector, template):
    return selector.items() <= template["metadata"]["labels"].items()


def after(flag, argv):
    return argv[argv.index(flag) + 1]


def test_a_replica_on_one_node_is_a_deployment_that_outlasts_a_long_load():
    found = objects(rendered(H200, "replicas=3"))
    deployment, engine = found["Deployment"]["spec"], pod(found)["containers"][0]
    assert (deployment["replicas"], deployment["strategy"]["rollingUpdate"]["maxSurge"]) == (3, 0)
    assert selects(found["Service"]["spec"]["selector"], deployment["template"])
    startup = engine["startupProbe"]
    assert (
        1800 <= startup["periodSeconds"] * startup["failureThreshold"] < deployment["progressDeadlineSeconds"]
    )
    assert pod(found)["terminationGracePeriodSeconds"] > 600 + 30
    argv, _ = process(engine)
    assert (after("--host", argv), after("--tensor-parallel-size", argv)) == ("0.0.0.0", "8")
    (checkpoint,) = json.loads(found["files"]["pod.json"])["checkpoints"]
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
    assert selects(selector, group["leaderTemplate"])
    assert not selects(selector, group["workerTemplate"])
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
    assert env["M3_ENGINE_KEY"] == "from-a-secret"
    # SGLang's copy is written each time that its container starts.
    assert env.get("VLLM_API_KEY") == "from-a-secret" or f" key {after('--config', argv)} " in argv[2]


def test_the_nodes_of_a_profile_do_not_reach_the_manifests():
    nodes = "nodes=[{host: gpu-07, devices: [4, 5, 6, 7], fabric_address: 192.0.2.9}]"
    assert rendered(H200, "parallel.tensor=4", nodes) == rendered(H200, "parallel.tensor=4")


def test_nodes_say_only_how_far_a_replica_spans_and_what_auto_is():
    def shape(*sets):
        found = objects(rendered(H200, *sets))
        spec = (found.get("Deployment") or found["LeaderWorkerSet"])["spec"]
        devices = pod(found)["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
        return spec["replicas"], spec.get("leaderWorkerTemplate", {}).get("size", 1), devices

    assert [shape("nodes=[a, b]", f"replicas={count}")[0] for count in (1, 5, "auto")] == [1, 5, 2]
    assert shape("nodes=[{host: 'n[1:4]', devices: [0, 1]}]", "replicas=3") == (3, 4, "2")


def test_a_changed_file_restarts_the_pods(tmp_path):
    def spec(text):
        (tmp_path / "chat.jinja").write_text(text)
        return template(objects(rendered(H200, f"engine.files.chat={tmp_path}/chat.jinja")))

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
        (["parallel.tensor=16", UNEVEN], "same number"),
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


def test_a_file_that_no_pod_could_carry_is_refused(tmp_path):
    (tmp_path / "large").write_text("x" * (256 << 10))
    with pytest.raises(Refusal, match="annotations"):
        rendered(H200, f"engine.files.large={tmp_path}/large")


def test_a_pod_names_nothing_that_pruning_takes_with_the_next_version():
    def version(letter):
        return objects(rendered(H200, f"model.revision={letter * 40}", f"health.expect={letter}"))

    old, new = version("a"), version("b")
    maps = [volume["configMap"]["name"] for volume in pod(old)["volumes"] if "configMap" in volume]
    assert maps == [new["ConfigMap"]["metadata"]["name"]]
    marks = old["PersistentVolumeClaim"]["metadata"]["annotations"]
    assert marks["argocd.argoproj.io/sync-options"] == "Prune=false"
    assert marks["kustomize.toolkit.fluxcd.io/prune"] == "disabled"


def test_every_container_has_resources_and_only_the_engine_has_devices():
    def resources(*sets):
        spec = pod(objects(rendered(H200, *sets)))
        return [it["resources"] for it in (*spec["initContainers"], *spec["containers"])]

    assert [it["requests"]["memory"] for it in resources()] == ["32Gi", "32Gi"]
    download, engine = resources("kubernetes.resources={cpu: 64, memory: 1Ti, rdma/ib: 1}")
    assert download["requests"] == download["limits"] == {"cpu": "64", "memory": "1Ti"}
    assert (
        engine["requests"] == engine["limits"] == download["limits"] | {"rdma/ib": "1", "nvidia.com/gpu": "8"}
    )


@pytest.mark.parametrize("case", [(H200,), ("m3-mxfp4-mi355x", "parallel.pipeline=2")])
def test_a_pod_may_lock_memory_where_a_container_has_no_limit_on_it(case):
    (engine,) = pod(objects(rendered(*case)))["containers"]
    assert engine["securityContext"]["capabilities"]["add"].count("IPC_LOCK") == 1


def test_the_download_step_fills_the_servers_claim_and_is_not_taken_for_a_server():
    files = rendered(H200, "replicas=2")
    found, job = objects(files), yaml.load(files["download/job.yaml"], yaml.CSafeLoader)["spec"]["template"]
    assert files["download/persistentvolumeclaim.yaml"] == files["persistentvolumeclaim.yaml"]
    assert job["spec"]["volumes"][0] in pod(found)["volumes"]
    assert not selects(found["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"], job)
    (container,) = job["spec"]["containers"]
    assert "nvidia.com/gpu" not in container["resources"]["limits"]
    assert container["env"] == [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]
    assert "download/job.yaml" not in rendered(H200, "model.path=/m")


@pytest.fixture
def with_pools(tmp_path):
    def render(pools):
        (tmp_path / "prod.yaml").write_text(f"extends: {H200}\nserving: {{model_name: M3}}\npools: {pools}")
        return rendered(str(tmp_path / "prod.yaml"))

    return render


def test_main_stays_as_released_and_each_selector_takes_only_its_own_pods(with_pools):
    found = documents(
        with_pools("{twin: {parallel: {pipeline: 2}}, main: {}, b: {serving: {model_name: 模型}}}")
    )
    alone = documents(rendered(H200, "name=prod", "serving.model_name=M3"))
    assert all(document in found for document in alone)
    pods, selectors = {}, {}
    for document in found:
        kind, name, spec = document["kind"], document["metadata"]["name"], document.get("spec", {})
        if kind in ("Deployment", "LeaderWorkerSet"):
            pods[name] = template({kind: document})
        if selector := spec.get("selector") or spec.get("podSelector"):
            selectors[kind, name] = selector.get("matchLabels", selector)
    chosen = {key: {name for name in pods if selects(value, pods[name])} for key, value in selectors.items()}
    services = {name: chosen.pop((kind, name)) for kind, name in selectors if kind == "Service"}
    assert list(services.values()) == [{"prod"}, {"prod-b"}, {"prod", "prod-twin"}]
    assert services["prod-api-m3"] == {"prod", "prod-twin"}
    assert all(names == {name} for (_, name), names in chosen.items())
    released = {"app.kubernetes.io/name": "m3deploy", "app.kubernetes.io/instance": "prod"}
    assert selectors["PodDisruptionBudget", "prod"] == released
    released["app.kubernetes.io/component"] = "server"
    assert selectors["Deployment", "prod"] == selectors["Service", "prod-api"] == released


def test_each_pool_downloads_with_its_own_token(with_pools):
    files = with_pools("{a: {model: {token: {env: A}}}, b: {model: {token: {env: B}}}}")
    pods = [found["spec"]["template"]["spec"] for found in documents(files) if found["kind"] == "Deployment"]
    keys = [spec["initContainers"][0]["env"][-1]["valueFrom"]["secretKeyRef"]["key"] for spec in pods]
    assert len(set(keys)) == 2
    assert f"with the keys: {', '.join(sorted(keys))}" in files["kustomization.yaml"]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ("b: {serving: {port: 9000}}", "differ in serving.port"),
        ("b: {serving: {aliases: [old]}}", "differ in serving.aliases"),
        ("b: {serving: {model_name: m3}}", "differ in serving.model_name"),
        ("api: {parallel: {pipeline: 2}}", "needs the name prod-api"),
    ],
)
def test_pools_that_no_service_could_tell_apart_are_refused(with_pools, other, words):
    with pytest.raises(Refusal, match=words):
        with_pools(f"{{main: {{}}, {other}}}")
