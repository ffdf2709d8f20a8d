"""`report`, with this machine as a node on which nothing is deployed."""

import os
from pathlib import Path

import pytest
import yaml

SECRETS = ["from-a-variable-71c2", "written-in-env-90ab", "it's-in-a-list-55", "in-an-address-3f"]
ODD_OUTPUT = "Flux Accelerator 9000 |\t96 GiB"


@pytest.mark.parametrize("accelerator", ["h200", "flux-9000"])
def test_has_the_tools_own_words_and_no_secret(cli, tmp_path, monkeypatch, accelerator):
    tools = {"nvidia-smi": f"echo '{ODD_OUTPUT}' {SECRETS[0]}; exit 9", "ssh": "echo refused >&2; exit 255"}
    for name, script in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MINE", SECRETS[0])
    env = {"MY_KEY": SECRETS[1], "SINK": f"https://{SECRETS[3]}@sink.invalid", "NCCL_DEBUG": "INFO"}
    engine = {"runtime": "process", "packages": ["vllm==0.27.1"], "env": env}
    profile = {
        "model": {"path": str(tmp_path)},
        "hardware": {"accelerator": accelerator},
        "engine": engine | {"args": {"my-token": [SECRETS[2]], "max-num-batched-tokens": 8192}},
        "serving": {"api_key": {"env": "MINE"}},
        "replicas": "auto",
        "nodes": ["localhost", "gone.invalid"],
    }
    Path("demo.yaml").write_text(yaml.safe_dump(profile))
    result = cli("report", "demo.yaml", "--out=report.txt")
    assert result.exit_code == 0 and "gone.invalid" in result.stdout
    text = Path("report.txt").read_text()
    assert f"===== localhost: nvidia-smi topo -m (exit status 9) =====\n{ODD_OUTPUT} ***\n" in text
    assert ("===== preflight =====" in text) == (accelerator == "h200")
    assert "NCCL_DEBUG: INFO" in text and "tokens: 8192" in text
    assert "node: gone.invalid" in text.partition("===== could not be read")[2]
    assert [secret for secret in SECRETS if secret[-9:] in text] == []
    assert Path("report.txt").stat().st_mode & 0o777 == 0o600
    assert "file-exists" in cli("report", "demo.yaml", "--out=report.txt").stderr
