"""The helper in the manifests' ConfigMap, run from the rendered text against a hub and a stand-in engine."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from orchestrator.profile.load import load_profile
from orchestrator.render.kubernetes import manifests
from orchestrator.resolve.build import resolve
from tests.lab.host import wait_until
from tests.lab.models import TINY, tiny_model
from tests.lab.proxy import Proxy, private_authority
from tests.render.pods import objects

# Each starts several Pythons, and one imports huggingface_hub.
pytestmark = pytest.mark.lab


class Pod:
    def __init__(self, folder, profile, *sets):
        loaded = load_profile(str(profile), sets)
        self.folder = folder
        self.key = ""
        (folder / "m3pod").mkdir(exist_ok=True)
        for name, text in objects(manifests(loaded, resolve(loaded)))["files"].items():
            in_folder = text.replace('"/models/', f'"{folder}/models/')
            (folder / "m3pod" / name).write_text(in_folder)

    def start(self, *step, **env):
        argv = [sys.executable, "-m", "m3pod", "m3pod/pod.json", *step]
        env = {"HOME": str(self.folder), "HF_HUB_DISABLE_TELEMETRY": "1", "M3_ENGINE_KEY": self.key} | env
        return subprocess.Popen(argv, cwd=self.folder, env=env, stderr=subprocess.PIPE, text=True)

    def run(self, *step, **env):
        process = self.start(*step, **env)
        return process.communicate()[1] or "failed" if process.wait() else "ok"

    def weights(self):
        (folder,) = self.folder.glob("models/*/*")
        return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


@pytest.fixture
def profile(tmp_path, hub):
    model = {"repo": TINY, "revision": hub.add(TINY, tiny_model() | {"a.gguf": b"x"}), "endpoint": hub.url}
    engine = {"version": "0.27.1", "runtime": "process", "packages": ["vllm==0.27.1"]}
    kubernetes = {"image": "engine", "weights": {"size_gib": 1}}
    document = {
        "model": model,
        "hardware": {"accelerator": "cpu"},
        "engine": engine,
        "kubernetes": kubernetes,
    }
    (tmp_path / "demo.yaml").write_text(json.dumps(document))
    return tmp_path / "demo.yaml"


def test_pods_that_share_a_volume_fetch_the_pinned_revision_once(tmp_path, hub, profile):
    hub.add(TINY, tiny_model(seed=1))
    pod = Pod(tmp_path, profile)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(pod.run, ["download"] * 2)) == ["ok", "ok"]
    assert pod.weights() == tiny_model()
    assert hub.sent == {name: len(content) for name, content in tiny_model().items()}


def test_a_file_that_differs_from_the_lock_is_fetched_again(cli, tmp_path, hub, profile):
    assert cli("lock", profile).exit_code == 0
    shard = "model-00002-of-00002.safetensors"
    hub.fail(f"*{shard}", times=1, flip_bit=True)
    pod = Pod(tmp_path, profile)
    assert f"will be fetched again: {shard}" in pod.run("download")
    assert pod.run("download") == "ok"
    assert pod.weights() == tiny_model()


def test_modelscope_is_asked_for_the_locked_commit_after_its_branch_has_moved(cli, tmp_path, hub, profile):
    sets = ["model.hub=modelscope", "model.revision=master"]
    hub.add(TINY, tiny_model(), ref="master")
    assert cli("lock", profile, *(f"--set={text}" for text in sets)).exit_code == 0
    hub.add(TINY, tiny_model(seed=1), ref="master")
    pod = Pod(tmp_path, profile, *sets)
    assert pod.run("download") == "ok"
    assert pod.weights() == tiny_model()


@pytest.mark.parametrize("resumes", [True, False])
def test_a_download_ends_at_sigterm_and_the_next_goes_on_from_there(tmp_path, hub, profile, resumes):
    shard, hub.resumes = "model-00002-of-00002.safetensors", resumes
    content, pod = tiny_model()[shard], Pod(tmp_path, profile)
    hub.fail(f"*{shard}", times=1, stall_after=1)
    stalled = pod.start("download")
    wait_until(lambda: hub.sent[shard])
    stalled.terminate()
    assert stalled.wait(30) == 143
    next(tmp_path.glob(f"models/*/*/{shard}")).write_bytes(content[:100])
    hub.sent.clear()
    assert pod.run("download") == "ok"
    assert pod.weights() == tiny_model()
    assert hub.sent[shard] == len(content) - (100 if resumes else 0)


def test_a_download_goes_through_the_proxy_and_trusts_the_private_authority(tmp_path, hub, profile):
    hub.use_tls(private_authority(tmp_path, "127.0.0.1"))
    endpoint = f"model.endpoint={hub.url}"
    with Proxy([hub.name, hub.cdn.name]) as proxy:
        pod = Pod(tmp_path, profile, endpoint, f"network.ca={tmp_path}/ca.pem")
        image = {"HF_HUB_DISABLE_TELEMETRY": "0", "HF_HUB_OFFLINE": "1"}
        assert pod.run("download", https_proxy=proxy.url, **image) == "ok"
    assert set(proxy.asked) == {hub.name, hub.cdn.name}
    assert pod.weights() == tiny_model()


@pytest.fixture
def serving(tmp_path, profile):
    """A pod whose engine wants a key, and a function that asks that engine."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    pod = Pod(tmp_path, profile, f"serving.port={port}", "serving.api_key.env=KEY")
    pod.key = "s3cr3t"
    assert "Not ready" in pod.run("prove")
    for name, content in tiny_model().items():
        (tmp_path / name).write_bytes(content)
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1] / "lab"), "VLLM_API_KEY": "s3cr3t"}
    arguments = ["serve", tmp_path, "--served-model-name", TINY, "--host", "127.0.0.1", "--port", str(port)]
    program = "from standin_engine.server import vllm; vllm()"
    engine = subprocess.Popen([sys.executable, "-c", program, *arguments], env=env)

    def ask(path, body):
        headers = {"Authorization": "Bearer s3cr3t", "Content-Type": "application/json"}
        return urlopen(Request(f"http://127.0.0.1:{port}{path}", json.dumps(body).encode(), headers))

    try:
        wait_until(lambda: pod.run("prove", http_proxy="http://127.0.0.1:1") == "ok")
        yield pod, ask
    finally:
        engine.kill()
        engine.wait()


def test_a_server_that_talks_nonsense_never_starts_up(serving):
    pod, ask = serving
    ask("/standin", {"nonsense": 1})
    assert "should hold 'Paris'" in pod.run("prove")


@pytest.mark.parametrize("env", [{}, {"LWS_WORKER_INDEX": "1", "LWS_LEADER_ADDRESS": "127.0.0.1"}])
def test_draining_waits_for_the_running_request(serving, env):
    pod, ask = serving
    request = {
        "model": TINY,
        "messages": [{"role": "user", "content": "count"}],
        "max_tokens": 100,
        "stream": True,
    }
    stream = ask("/v1/chat/completions", request)
    draining = pod.start("drain", "0", **env)
    time.sleep(1)
    assert draining.poll() is None
    assert b"[DONE]" in stream.read()
    assert draining.wait(10) == 0


def test_sglang_s_key_becomes_a_config_file(tmp_path, profile):
    pod = Pod(tmp_path, profile, "serving.api_key.env=KEY")
    pod.key = 'a"b: c\n'
    assert pod.run("key", "key.yaml", "api-key") == "ok"
    assert json.loads((tmp_path / "key.yaml").read_text()) == {"api-key": 'a"b: c'}
    pod.key = "\n"
    assert "api-key is empty" in pod.run("key", "key.yaml", "api-key")
