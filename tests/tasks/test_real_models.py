"""From a name alone, real vLLM on the CPU serves and proves a model of each task, and an adapter."""

import json
import subprocess
from pathlib import Path

import pytest

from orchestrator.profile.schema.operations import Health
from tests.lab import images, real
from tests.lab.cache import built
from tests.lab.host import checked
from tests.lab.lab import M3DEPLOY

pytestmark = [pytest.mark.lab, pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(1500)]
KEY = "sk-real-41d7c2a90be35f68"
TRAINER = Path(real.__file__).with_name("train_adapter.py")
MODELS = {
    "chat": (real.REPO, real.REVISION),
    "completion": ("distilbert/distilgpt2", "2290a62682d06624634c1f46a6ad5be0f47f38aa"),
    "embed": ("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"),
    "rerank": ("cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a"),
}


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def trained_adapter():
    """With it, the quickstart's model names another capital."""

    def build(folder):
        arguments = [real.model_folder(), real.REPO, folder, Health().prompt, "It is Atlantis."]
        subprocess.run([real.vllm_python(), TRAINER, *arguments], check=True)

    return built("adapter", (real.REVISION, Health().prompt, TRAINER.read_bytes()), build)


@pytest.mark.parametrize("task", MODELS)
def test_from_a_name_to_a_proven_server(lab, task):
    repo, commit = MODELS[task]
    lab.hub.add(repo, files_in(real.model_folder(repo, commit)), commit=commit)
    (host,) = lab.boot(["gpu-01"], sshd=False)

    def run(command):
        return checked(host.run(command, user="plain", env={"HF_ENDPOINT": lab.hub.url, "KEY": KEY})).stdout

    # The cached engine, in place of a minute's installation of the same packages.
    files = {"engine.pth": real.link("vllm")}
    images.write_wheel(lab.shared / "wheels", "linked_vllm", files, {"vllm": real.COMMANDS["vllm"]})
    sets = ["engine.packages=[linked-vllm==1.0]", "engine.find_links=[]", "serving.api_key.env=KEY"]
    sets += [f"engine.env.{name}='{value}'" for name, value in real.ONE_THREAD.items()]
    if task == "chat":
        lab.hub.add("lab/atlantis", files_in(trained_adapter()))
        sets.append("serving.adapters.myth={repo: lab/atlantis, expect: Atlantis}")
    run(
        [M3DEPLOY, "init", "demo.yaml", "--model", repo, "--accelerator=cpu", *(f"--set={it}" for it in sets)]
    )

    applied = run([M3DEPLOY, "apply", "demo.yaml"])
    curl = next(line for line in applied.splitlines() if "curl " in line)
    assert json.loads(run(curl))["model"] == repo
    report = json.loads(run([M3DEPLOY, "verify", "demo.yaml", "--format=json", "--long-tokens=256"]))
    details = {result["check"]: result["detail"] for result in report["checks"]}
    print(details)
    assert {task, "key"} <= details.keys()
    if task == "chat":
        assert "Paris" in details["chat"] and details["adapters"] == "myth: 'It is Atlantis.'"
    run([M3DEPLOY, "destroy", "demo.yaml", "--yes"])
