"""The manifests as real pods, on two nodes with a real kubelet and containerd."""

import json
import time
from contextlib import closing
from urllib.parse import urlsplit

import pytest
import yaml

from tests.lab import gateway, images, real
from tests.lab.host import wait_until
from tests.lab.hub import Hub
from tests.lab.kubernetes import Cluster
from tests.lab.models import TINY, tiny_model
from tests.lab.proxy import Proxy, private_authority
from tests.render.pods import documents

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.timeout(1500)]

KEY = "first-key"
PATIENCE_SECONDS = 900
SHARD = "model-00002-of-00002.safetensors"
H200 = {"hardware": {"accelerator": "h200"}, "serving": {"api_key": {"env": "KEY"}}}
KINDS = "deployments,services,configmaps,persistentvolumeclaims,networkpolicies,poddisruptionbudgets"


class Load(gateway.Load):
    """With a connection for each request: a Service balances connections, and never moves one."""

    def _request(self, connection):
        with closing(connection):
            return super()._request(connection)


class Namespace:
    """One test's part of the cluster, with the deployment `demo` in it."""

    def __init__(self, cluster, name):
        self.cluster, self.lab, self.name = cluster, cluster.lab, name
        self.folder = f"/mnt/shared/{name}"
        cluster.create("Namespace", name)
        self.set_secret({"api-key": KEY})

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl(f"--namespace={self.name}", *arguments, **options)

    def get(self, *what):
        return self.cluster.get(f"--namespace={self.name}", *what)

    def set_secret(self, values):
        self.cluster.create("Secret", "demo", namespace=self.name, stringData=values)

    def render(self, profile, *sets):
        options = [f"--set={text}" for text in (f"kubernetes.namespace={self.name}", *sets)]
        self.lab.m3deploy(
            "render", profile, "--target=kubernetes", "--out", self.lab.shared / self.name, *options
        )

    def rendered(self):
        return documents(
            {path.name: path.read_text() for path in (self.lab.shared / self.name).glob("*.yaml")}
        )

    def sync(self):
        """Apply, and prune as Flux does: at once, all that is no longer rendered and not marked to stay."""
        self.kubectl("apply", "--server-side", "-k", self.folder)
        wanted = {(found["kind"], found["metadata"]["name"]) for found in self.rendered()}
        for found in self.get(KINDS, "--selector=app.kubernetes.io/managed-by=m3deploy"):
            kind, metadata = found["kind"], found["metadata"]
            stays = metadata["annotations"].get("kustomize.toolkit.fluxcd.io/prune") == "disabled"
            if (kind, metadata["name"]) not in wanted and not stays:
                self.kubectl("delete", kind, metadata["name"], "--wait=false")

    def download_first(self):
        self.kubectl("apply", "--server-side", "-k", f"{self.folder}/download")
        limit = f"--timeout={PATIENCE_SECONDS}s"
        self.kubectl("wait", "--for=condition=Complete", limit, "-f", f"{self.folder}/download/job.yaml")

    def wait_for_rollout(self, name="demo"):
        self.kubectl("rollout", "status", f"deployment/{name}", f"--timeout={PATIENCE_SECONDS}s")

    def wait(self, condition, what):
        return wait_until(condition, what, PATIENCE_SECONDS, interval=1)

    def ready(self, instance="demo"):
        """The node of each pod that takes requests, by the pod's name."""
        return {
            pod["metadata"]["name"]: pod["spec"]["nodeName"]
            for pod in self.get("pods", f"--selector=app.kubernetes.io/instance={instance}")
            if "deletionTimestamp" not in pod["metadata"]
            and any(
                (it["type"], it["status"]) == ("Ready", "True") for it in pod["status"].get("conditions", [])
            )
        }

    def url(self, service="demo-api"):
        """Its address, once every node passes requests on."""
        (found,) = self.get("services", f"--field-selector=metadata.name={service}")
        url = f"http://{found['spec']['clusterIP']}:{found['spec']['ports'][0]['port']}"
        retries = ["--retry", "30", "--retry-delay", "1", "--retry-all-errors"]
        for node in self.cluster.nodes:
            node.run(["curl", "-fm5", *retries, f"{url}/health"])
        return url

    def ask(self, service="demo-api", key=KEY):
        question = {"messages": [{"role": "user", "content": "Capital of France?"}], "max_tokens": 20}
        headers = {"Authorization": f"Bearer {key}"}
        return self.lab.http(f"{self.url(service)}/v1/chat/completions", question, headers=headers)


@pytest.fixture(scope="module")
def cluster(module_lab):
    module_lab.registry.push(images.standin_image())
    return Cluster(module_lab)


@pytest.fixture
def space(cluster, request):
    space = Namespace(cluster, "-".join(request.node.name.split("_")[1:4]))
    yield space
    print(cluster.report(space.name))
    space.kubectl("delete", "deployments,jobs,pods", "--all", "--grace-period=1", "--wait=false")
    space.kubectl("delete", "pods", "--all", "--grace-period=1")


def test_two_replicas_roll_with_no_loss_and_outlast_a_bad_version(space, cluster):
    lab, hub = space.lab, space.lab.hub
    quota = {"hard": {"limits.cpu": "100", "limits.memory": "100Gi", "requests.memory": "100Gi"}}
    cluster.create("ResourceQuota", "quota", namespace=space.name, spec=quota)
    resources = {"resources": {"cpu": "100m", "memory": "256Mi"}, "weights": {"size_gib": 1}}
    profile = lab.profile(cluster.nodes, **H200, kubernetes=resources)
    # Each pod takes a whole node's devices, so a new one has to wait for an old one's.
    cluster.set_capacity({"nvidia.com/gpu": "1"})

    def render(seed, *sets):
        commit = hub.add(TINY, tiny_model(seed=seed))
        (lab.home / "note").write_text(f"version {seed}")
        space.render(profile, f"model.revision={commit}", "engine.files.note=note", *sets)
        cluster.add_volume()
        hub.sent.clear()

    render(1)
    space.sync()
    space.wait_for_rollout()
    first = space.ready()
    assert sorted(first.values()) == ["gpu-01", "gpu-02"]
    assert hub.sent == {name: len(content) for name, content in tiny_model(seed=1).items()}
    assert space.ask(key="wrong").status == 401
    assert "Paris" in space.ask().text

    address = urlsplit(space.url())
    short = Load(lab, address.hostname, address.port, KEY, clients=2, tokens=25)
    # At 20 ms a token, these outlast the wait for the Service to let go.
    long = Load(lab, address.hostname, address.port, KEY, clients=3, tokens=800)
    with short, long:
        render(2)
        space.download_first()
        assert (space.ready(), hub.sent[SHARD]) == (first, len(tiny_model()[SHARD]))
        hub.sent.clear()
        space.sync()
        space.wait_for_rollout()
        second = space.ready()
        assert (len(second.keys() - first.keys()), hub.sent) == (2, {})

        render(3, "engine.env.STANDIN_NONSENSE=1")
        space.sync()
        space.wait(lambda: "should hold 'Paris'" in space.kubectl("events"), "the bad version's proof")
        short.wait_for_more()
    print(f"{len(short.outcomes)} short requests and {len(long.outcomes)} long ones")
    assert short.failures + long.failures == []

    # The old version can still start a pod, with its own weights, settings and files.
    (survivor,) = space.ready()
    assert survivor in second
    space.kubectl("delete", "pod", survivor)
    (successor,) = space.wait(space.ready, "a new pod of the old version")
    assert "Paris" in space.ask().text
    note = "/var/lib/m3deploy/deployments/demo/servers/engine-0/note"
    assert space.kubectl("exec", successor, "--container=engine", "--", "cat", note) == "version 2"


def test_pools_behind_a_proxy_serve_by_model_and_take_a_new_key(space, cluster):
    lab = space.lab
    cluster.set_capacity({"nvidia.com/gpu": "8"})
    with lab.network():
        hub = Hub(lab.address)
        hub.use_tls(private_authority(lab.home, lab.address))
        proxy = Proxy([hub.name, hub.cdn.name], lab.address)
    sglang = {"name": "sglang", "version": "1.0.1"}
    sglang["image"] = lab.registry.push(images.standin_image("lab/sglang:1", entrypoint=()))
    profile = lab.profile(
        cluster.nodes,
        **H200,
        replicas=1,
        model={"endpoint": hub.url, "revision": hub.add(TINY, tiny_model())},
        network={"proxy": {"env": "PROXY"}, "ca": "ca.pem"},
        kubernetes={"weights": {"host_path": "/srv/weights"}, "resources": {"memory": "256Mi"}},
        pools={"main": {}, "twin": {}, "other": {"engine": sglang, "serving": {"model_name": "Other"}}},
    )
    space.set_secret({"api-key": KEY, "proxy": proxy.url})
    space.render(profile)
    with proxy, closing(hub):
        # A pod that is still downloading ends at once, and not after its ten minutes of grace.
        hub.fail(f"*{SHARD}", stall_after=1)
        space.sync()
        space.wait(lambda: hub.sent[SHARD], "a download to stall")
        space.kubectl("delete", "pods", "--all", "--timeout=90s")
        hub.heal()
        for name in ("demo", "demo-twin", "demo-other"):
            space.wait_for_rollout(name)
        assert set(proxy.asked) == {hub.name, hub.cdn.name}

        commit = hub.add(TINY, tiny_model(seed=1))
        space.render(profile, f"model.revision={commit}")
        space.download_first()
    serving = {node for pool in ("demo", "demo.twin", "demo.other") for node in space.ready(pool).values()}
    done = f"/srv/weights/lab--tiny/{commit}/.m3deploy-complete"
    assert {node.name for node in cluster.nodes if node.exists(done)} == serving

    def pods_behind(service):
        (found,) = space.get("endpointslices", f"--selector=kubernetes.io/service-name={service}")
        return {endpoint["targetRef"]["name"] for endpoint in found["endpoints"]}

    assert pods_behind("demo-api") == space.ready("demo").keys()
    assert pods_behind("demo-api-lab-tiny") == space.ready("demo").keys() | space.ready("demo.twin").keys()
    assert pods_behind("demo-api-other") == space.ready("demo.other").keys()
    assert "Paris" in space.ask("demo-api-lab-tiny").text

    # SGLang reads its key from a file, which has to follow the Secret when only the container restarts.
    (pod,) = space.ready("demo.other")
    space.set_secret({"api-key": "second-key"})
    assert "Paris" in space.ask("demo-api-other").text
    time.sleep(2)  # for the kubelets' watches
    engine = lab.http(f"{space.url('demo-api-other')}/standin").json()["pid"]
    assert engine != 1  # which would ignore SIGTERM while it loads
    space.kubectl("exec", pod, "--container=engine", "--", "sh", "-c", f"kill {engine}", check=False)

    def has_restarted():
        (found,) = space.get("pods", f"--field-selector=metadata.name={pod}")
        (status,) = found["status"]["containerStatuses"]
        return status["restartCount"] and status["ready"]

    space.wait(has_restarted, "the engine to start again")
    assert space.ask("demo-api-other").status == 401
    assert "Paris" in space.ask("demo-api-other", "second-key").text


def test_a_replica_across_nodes_answers(space, cluster):
    """The lab has no LeaderWorkerSet controller. The pods are made here, with its names and variables."""
    cluster.set_capacity({"nvidia.com/gpu": "1"})
    changes = {"hardware": {"accelerator": "h200", "devices_per_node": 1}, "parallel": {"pipeline": 2}}
    small = {"weights": {"size_gib": 1}, "resources": {"memory": "256Mi"}}
    space.render(space.lab.profile(cluster.nodes, **H200 | changes, replicas=1, kubernetes=small))
    cluster.add_volume()
    (group,) = [found for found in space.rendered() if found["kind"] == "LeaderWorkerSet"]
    others = [found for found in space.rendered() if found != group]
    space.kubectl("apply", "--filename=-", input=yaml.safe_dump_all(others))
    headless = {
        "clusterIP": "None",
        "publishNotReadyAddresses": True,
        "selector": group["metadata"]["labels"],
    }
    del headless["selector"]["app.kubernetes.io/managed-by"]
    cluster.create("Service", "demo", namespace=space.name, spec=headless)
    for index, (name, part) in enumerate([("demo-0", "leaderTemplate"), ("demo-0-1", "workerTemplate")]):
        pod = group["spec"]["leaderWorkerTemplate"][part]
        pod["metadata"]["name"] = name
        pod["spec"] |= {"hostname": name, "subdomain": "demo"}
        pod["spec"]["containers"][0]["env"][:0] = [
            {"name": "LWS_LEADER_ADDRESS", "value": f"demo-0.demo.{space.name}"},
            {"name": "LWS_WORKER_INDEX", "value": str(index)},
        ]
        space.kubectl("create", "--filename=-", input=json.dumps({"apiVersion": "v1", "kind": "Pod", **pod}))
    space.wait(lambda: len(set(space.ready().values())) == 2, "both ranks")
    assert "Paris" in space.ask().text


@pytest.mark.engine
def test_real_vllm_answers_in_a_pod(space, cluster):
    changes = {"serving": H200["serving"], "kubernetes": {"weights": {"size_gib": 1}}}
    space.render(real.profile(space.lab, cluster.nodes, replicas=1, **changes))
    cluster.add_volume("ReadWriteOnce")
    space.sync()
    space.wait_for_rollout()
    assert space.ask(key="wrong").status == 401
    assert "Paris" in space.ask().text
    # The drain finds vLLM idle, so the pod does not wait out its ten minutes.
    space.kubectl("delete", "deployment", "demo", "--cascade=foreground", "--timeout=120s")
