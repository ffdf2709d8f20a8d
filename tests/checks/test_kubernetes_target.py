"""What `render --target kubernetes` refuses."""

import json

import pytest
import yaml

from orchestrator.checks.kubernetes import require_safe_in_cluster
from orchestrator.profile.load import load_profile
from tests.lab.proxy import private_authority
from tests.render.pods import objects

DIGEST = f"sha256:{'a' * 64}"
KEYED = "extends: m3-bf16-h200\nserving: {api_key: {env: KEY}}\n"
OLD_SGLANG = (
    f"extends=m3-bf16-h200-sglang engine.version=0.5.23 engine.image=ours/sglang@{DIGEST}"
    " waive.open-media=known waive.exposed-routes=known"
)


@pytest.fixture
def render(cli, tmp_path, monkeypatch):
    """Gives the codes of the refusal, having checked that a refusal writes nothing."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prod.yaml").write_text(KEYED)

    def run(sets=""):
        options = [f"--set={text}" for text in sets.split()]
        result = cli("render", "prod.yaml", "--target=kubernetes", "--out=out", "--format=json", *options)
        assert (tmp_path / "out").exists() == (result.exit_code == 0)
        findings = json.loads(result.stdout).get("findings", [])
        return [finding["code"] for finding in findings if finding["severity"] == "error"]

    return run


@pytest.mark.parametrize(
    ("sets", "code"),
    [
        ("serving.api_key=null", "exposed-without-key"),
        (OLD_SGLANG, "key-in-log"),
        ("kubernetes.host_network=true", "host-network"),
    ],
)
def test_a_risk_is_refused_until_it_is_waived(render, sets, code):
    assert render(sets) == [code]
    assert render(f"{sets} waive.{code}=known") == []


@pytest.mark.parametrize(
    ("sets", "code"),
    [
        (f"gateway.hosts=edge gateway.image=caddy@{DIGEST}", "kubernetes-unsupported"),
        ("share=10", "kubernetes-unsupported"),
        ("role=decode", "kubernetes-unsupported"),
        ("serving.bind=127.0.0.1", "kubernetes-unsupported"),
        ("preflight.min_driver=580.65", "kubernetes-unsupported"),
        ("model.revision=main", "unpinned-revision"),
        ("serving.speculative.draft=some/draft", "unpinned-revision"),
        ("engine.image=vllm/vllm-openai:latest", "unpinned-image"),
        ("kubernetes.image=ours/vllm:v1", "unpinned-image"),
    ],
)
def test_what_would_be_dropped_or_could_move_is_refused_whatever_is_waived(render, sets, code):
    assert render(f"{sets} waive.{code}=known") == [code]


def test_only_the_image_that_pods_run_needs_a_pin(render):
    assert render(f"engine.image=vllm/vllm-openai:latest kubernetes.image=ours/vllm@{DIGEST}") == []


def test_what_a_lock_pins_only_on_nodes_is_refused(render, tmp_path):
    files = {"config.json": {"size": 2, "hash": DIGEST}}
    lock = {
        "version": 1,
        "images": {"engine": {"reference": "ours/vllm:1", "id": DIGEST}},
        "weights": {"model": {"path": "/srv/m", "files": files, "bytes": 2}},
    }
    profile = {
        "model": {"path": "/srv/m"},
        "hardware": {"accelerator": "h200"},
        "engine": {"version": "0.27.1", "image": "ours/vllm:1"},
        "serving": {"api_key": {"env": "KEY"}},
    }
    (tmp_path / "prod.yaml").write_text(yaml.safe_dump(profile))
    (tmp_path / "prod.lock").write_text(yaml.safe_dump(lock))
    assert render() == ["unpinned-image", "unchecked-weights"]
    assert render(f"kubernetes.image=ours/vllm@{DIGEST} waive.unchecked-weights=known") == []


def test_a_replica_on_one_node_admits_others_only_to_its_http_port(render, tmp_path):
    assert render() == []

    def read(name):
        return yaml.safe_load((tmp_path / "out" / name).read_text())

    assert "networkpolicy.yaml" in read("kustomization.yaml")["resources"]
    policy = read("networkpolicy.yaml")["spec"]
    labels = read("deployment.yaml")["spec"]["template"]["metadata"]["labels"]
    assert policy["podSelector"]["matchLabels"].items() <= labels.items()
    assert policy["ingress"] == [
        {"from": [{"podSelector": policy["podSelector"]}]},
        {"ports": [{"port": 8000, "protocol": "TCP"}]},
    ]


def test_a_pool_that_would_land_in_another_namespace_is_refused(render, tmp_path):
    pools = "pools: {main: {nodes: [a, b]}, amd: {extends: m3-mxfp4-mi355x}}\nkubernetes: {namespace: ours}"
    (tmp_path / "prod.yaml").write_text(KEYED + pools)
    assert render() == ["kubernetes-unsupported"]
    assert render("pools.amd.kubernetes.namespace=ours") == []


@pytest.mark.parametrize(
    ("sets", "codes"),
    [("", []), ("replicas=2", ["storage-class"]), ("replicas=2 kubernetes.weights.storage_class=nfs", [])],
)
def test_a_shared_claim_of_the_default_class_gets_a_warning(sets, codes):
    loaded = load_profile("m3-bf16-h200", ["serving.api_key.env=KEY", *sets.split()])
    assert [finding.code for finding in require_safe_in_cluster(loaded)] == codes


def test_diff_refuses_only_the_new_side(cli, tmp_path):
    (tmp_path / "keyed.yaml").write_text(KEYED)
    sides = ["m3-bf16-h200", tmp_path / "keyed.yaml"]
    assert "secretKeyRef" in cli("diff", *sides, "--files", "--target=kubernetes").stdout
    assert "exposed-without-key" in cli("diff", *reversed(sides), "--files", "--target=kubernetes").stderr


@pytest.mark.parametrize(
    ("setting", "source"),
    [
        ("proxy=http://proxy:3128", {"value": "http://proxy:3128"}),
        ("proxy.env=PROXY", {"valueFrom": {"secretKeyRef": {"name": "prod", "key": "proxy"}}}),
    ],
)
def test_the_proxy_reaches_the_download_and_not_the_engine(render, tmp_path, setting, source):
    assert render(f"network.{setting} network.no_proxy=.corp") == []
    pod = yaml.safe_load((tmp_path / "out/deployment.yaml").read_text())["spec"]["template"]["spec"]
    download = {it.pop("name"): it for it in pod["initContainers"][0]["env"]}
    assert (download["http_proxy"], download["https_proxy"]) == (source, source)
    assert download["no_proxy"] == {"value": ".corp"}
    assert "proxy" not in str(pod["containers"][0]["env"])
    assert ("api-key, proxy" in (tmp_path / "out/kustomization.yaml").read_text()) == ("env" in setting)


def test_a_private_authority_reaches_the_download(render, tmp_path):
    private_authority(tmp_path, "127.0.0.1")
    assert render("network.ca=ca.pem") == []
    found = objects({path.name: path.read_text() for path in (tmp_path / "out").glob("*.yaml")})
    assert json.loads(found["files"]["pod.json"])["ca"] == (tmp_path / "ca.pem").read_text()
