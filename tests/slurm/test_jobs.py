"""The rendered scripts under real Slurm and Apptainer, as an account with no sudo."""

import json
import secrets
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest

from tests.e2e import keyless
from tests.lab import images, real, vendors
from tests.lab.cache import on_host
from tests.lab.host import wait_until
from tests.lab.slurm import SlurmCluster, registry_authority
from tests.render import hostile

pytestmark = [pytest.mark.lab, pytest.mark.slow]

# Drawn anew, since the hosts' /tmp is searched for it, and may hold this checkout.
KEY = f"sk-{secrets.token_hex(16)}"
KEYED = {"Authorization": f"Bearer {KEY}"}
FRANCE = {"messages": [{"role": "user", "content": "Capital of France?"}]}
COMMENT = "a \"b\" 'c' \\ #d $(touch pwned) --wrap=x"


@pytest.fixture(scope="module")
def slurm(module_lab):
    return SlurmCluster(module_lab, 2)


@pytest.fixture
def cluster(slurm):
    yield slurm
    print(slurm.log()[-8000:])
    slurm.run("scancel --me")
    wait_until(lambda: not slurm.out("squeue -h"), "an empty queue", interval=1)


def render(cluster, name, **changes):
    lab = cluster.lab
    usual = {
        "hardware": {"accelerator": "h200"},
        "nodes": None,
        "replicas": 1,
        "storage": None,
        "network": {"ca": registry_authority()},
    }
    changes["serving"] = {"api_key": {"env": "KEY"}, "port": None} | changes.get("serving", {})
    lab.registry.push(images.standin_image())
    profile = lab.profile([], name, **usual | changes)
    lab.m3deploy("lock", profile)
    lab.m3deploy("render", profile, "--target=slurm", "--out", lab.shared / "home" / name)


def stage(cluster, name):
    return cluster.out(f"{name}/stage.sh", env={"KEY": KEY})


def serving(cluster, name, count=1):
    """Wait for that many endpoints, and give each job's id, pool and URL."""

    def endpoints():
        rows = [line.split() for line in cluster.out(f"{name}/status.sh").splitlines()]
        assert len(rows) == count
        return all(row[3] != "-" for row in rows) and [(row[0], row[1], row[3]) for row in rows]

    return wait_until(endpoints, "the endpoints", timeout=480, interval=2)


def ask(cluster, url, body=None, headers=KEYED):
    return cluster.lab.http(url, body, headers=headers, on=cluster.login)


def engine_state(cluster, url):
    return ask(cluster, url.replace("/v1", "/standin")).json()


@contextmanager
def stream_that_must_end_whole(cluster, url, seconds):
    ask(cluster, url.replace("/v1", "/standin"), {"token_seconds": 0.1})
    body = {"messages": [{"role": "user", "content": "Count."}], "stream": True, "max_tokens": seconds * 10}
    request = urllib.request.Request(f"{url}/chat/completions", json.dumps(body).encode(), KEYED)
    with cluster.lab.network(cluster.login):
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
    with reply, ThreadPoolExecutor() as pool:
        text = pool.submit(reply.read)
        yield text
        assert text.result().endswith(b"data: [DONE]\n\n")
        assert text.result().count(b'"content"') == seconds * 10


def test_a_job_on_two_nodes_answers_outlasts_a_requeue_and_is_cancelled_with_no_stream_cut(cluster, tmp_path):
    lab, texts = cluster.lab, hostile.hostile_settings(tmp_path)
    folder = f"{cluster.home}/a, \"b\" $(touch pwned) 'c'"
    settings = {
        "engine": texts["engine"] | {"mounts": [{"source": "/etc/slurm", "target": "/mnt/a,b"}]},
        "serving": texts["serving"],
        "parallel": {"tensor": 8, "data": 2},
        "slurm": {"partition": "gpu", "time": "1:00:00", "comment": COMMENT, "folder": folder},
    }
    # The stream is longer than the engine's own patience after SIGTERM, so only a drain saves it.
    render(cluster, "wide", **settings, rollout={"stop_seconds": 6})
    assert "not-staged" in cluster.run("wide/start.sh", check=False).stderr
    assert "secret-unset" in cluster.run("wide/stage.sh", check=False).stderr
    assert "Fetching" in stage(cluster, "wide")
    assert "Fetching" not in stage(cluster, "wide")

    cluster.run("wide/start.sh && wide/start.sh", env={"KEY": KEY})
    ((job, _, url),) = serving(cluster, "wide")
    assert cluster.out("squeue -ho '%D %k'") == f"2 {COMMENT}"
    assert "Paris" in ask(cluster, f"{url}/chat/completions", FRANCE).text
    assert ask(cluster, f"{url}/chat/completions", FRANCE, headers={}).status == 401
    first = engine_state(cluster, url)
    hostile.assert_arrived(first["argv"], first["env"])
    assert first["env"]["APPTAINER_CONTAINER"].endswith(".sif")
    assert first["env"]["CUDA_VISIBLE_DEVICES"] == "0,1,2,3,4,5,6,7"
    assert first["env"]["TRITON_CACHE_DIR"].startswith(folder)
    assert first["uid"] != 0

    for host in (cluster.login, *cluster.nodes):
        assert KEY not in host.out("ps -eww -o args")
        search = ["grep", "-rlsF", KEY, "/mnt/shared", "/srv", "/tmp"]
        assert host.out(search) == f"{folder}/deployments/wide/secrets/api-key"
        assert host.out(search, user="dockerer", check=False) == ""

    # A version that is only rendered must not reach the job when it starts again.
    render(cluster, "wide", **settings | {"engine": {"env": {"STANDIN_CRASH": "unstaged"}}})
    cluster.run(f"scontrol requeue {job}")
    assert cluster.out("wide/status.sh").endswith(" -")
    ((again, _, url),) = serving(cluster, "wide")
    assert again == job
    assert engine_state(cluster, url)["ready_at"] > first["ready_at"]
    assert "Paris" in ask(cluster, f"{url}/chat/completions", FRANCE).text

    with stream_that_must_end_whole(cluster, url, seconds=25):
        cluster.run("wide/stop.sh")
    assert "JobState=CANCELLED" in cluster.out(f"scontrol show job {job}")
    assert [line for node in cluster.nodes for line in node.processes() if "vllm" in line] == []
    assert list(lab.shared.rglob("pwned")) == list(lab.shared.rglob("endpoint.json")) == []


def test_pools_share_a_node_with_no_container_and_one_drains_before_its_time_ends(cluster):
    pools = {
        "one": {"replicas": 2, "slurm": {"renew": True}},
        "two": {
            "engine": {"name": "sglang", "version": "1.0.1"},
            "hardware": {"accelerator": "mi300x"},
            "serving": {"model_name": "two"},
        },
    }
    vendors.install(cluster.nodes[1], "mi300x")
    slurm = {"nodelist": "gpu-02", "time": 60}
    rollout = {"drain_seconds": 60, "stop_seconds": 6}
    render(cluster, "bare", runtime="process", pools=pools, slurm=slurm, rollout=rollout)
    stage(cluster, "bare")
    cluster.run("bare/start.sh")
    jobs = serving(cluster, "bare", 3)
    assert [pool for _, pool, _ in jobs] == ["one", "one", "two"]
    environments = [engine_state(cluster, url)["env"] for _, _, url in jobs]
    assert [env.get("CUDA_VISIBLE_DEVICES") for env in environments] == ["0", "1", None]
    assert environments[2]["ROCR_VISIBLE_DEVICES"] == "2"
    assert not any("HIP_VISIBLE_DEVICES" in env or "APPTAINER_NAME" in env for env in environments)
    for _, _, url in jobs:
        assert "Paris" in ask(cluster, f"{url}/chat/completions", FRANCE).text
        assert ask(cluster, f"{url}/chat/completions", FRANCE, headers={}).status == 401

    # With two minutes left, Slurm sends its warning at its next look at the limits.
    job, _, url = jobs[0]
    with stream_that_must_end_whole(cluster, url, seconds=50) as text:
        cluster.run(f"scontrol update job={job} TimeLimit=2")
        wait_until(lambda: "m3deploy: draining" in cluster.log("bare"), "the drain", interval=1)
        assert not text.done()
    wait_until(lambda: "Restarts=1" in cluster.out(f"scontrol show job {job}"), "the requeue", interval=1)
    cluster.run("bare/start.sh --successor two && bare/stop.sh one")
    old, successor = serving(cluster, "bare", 2)
    assert (old, successor[1]) == (jobs[2], "two")


def test_a_job_with_a_faulty_device_or_a_wrong_answer_ends_and_says_why(cluster):
    """The engine is in an environment of the user's own."""

    def failure():
        job = cluster.out(". own/bin/activate && faulty/start.sh").split()[3].rstrip(",")
        wait_until(lambda: "JobState=FAILED" in cluster.out(f"scontrol show job {job}"), interval=1)
        return cluster.log(f"faulty.main-{job}")

    engine = {"env": {"STANDIN_NONSENSE": "1"}}
    render(cluster, "faulty", engine=engine, slurm={"nodelist": "gpu-01", "container": "none"})
    assert "missing-tool" in cluster.run("faulty/stage.sh", env={"KEY": KEY}, check=False).stderr
    cluster.run(f"python3 -m venv own && own/bin/pip install --no-index {on_host(images.standin_wheel())}")
    cluster.run(". own/bin/activate && faulty/stage.sh", env={"KEY": KEY})
    vendors.install(cluster.nodes[0], "h200", each={0: {"ecc": 3}})
    assert "error[ecc] on gpu-01: device 0: 3 uncorrectable" in (log := failure())
    assert "Starting to load" not in log
    # Another job's device is not this job's concern.
    vendors.install(cluster.nodes[0], "h200", each={5: {"ecc": 3}})
    assert "error[wrong-answer]" in (log := failure())
    assert "serving at" not in log


@pytest.mark.engine
@pytest.mark.timeout(1500)  # the first run also downloads the engine and builds its image
def test_real_vllm_under_apptainer_works_only_for_those_with_its_key(cluster):
    lab = cluster.lab
    keyed = {"api_key": {"env": "KEY"}, "bind": "127.0.0.1"}
    changes = {"serving": keyed, "network": {"ca": registry_authority()}, "slurm": {"nodelist": "gpu-01"}}
    profile = real.profile(
        lab, [], name="real", replicas=1, storage={"weights": "/mnt/shared/models"}, **changes
    )
    lab.m3deploy("render", profile, "--target=slurm", "--out", lab.shared / "home/real")
    stage(cluster, "real")
    cluster.run("real/start.sh")
    assert serving(cluster, "real")[0][2] == "http://127.0.0.1:8000/v1"
    keyless.assert_no_work_without_the_key(
        lab, cluster.nodes[0], "vllm", KEY, partial(cluster.log, "real"), closed=["/metrics"]
    )
    cluster.run("real/stop.sh")
    assert "Application shutdown complete" in cluster.log("real")
