"""A new vendor and a new engine need only the files that docs/extending.md lists."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from orchestrator.resources import PACKAGE
from tests.lab import vendors
from tests.preflight.test_judge import SOUND

MADE_UP = Path(__file__).with_name("made_up")
PROFILE = f"""
name: toy
model: {{repo: MiniMaxAI/MiniMax-M2.7, revision: {"a" * 40}}}
hardware: {{accelerator: acme-one}}
engine: {{name: toyserve, version: 1.0.0, image: "acme.example/toy@sha256:{"0" * 64}"}}
parallel: {{tensor: 4}}
serving: {{max_context: 8192, api_key: {{env: KEY}}}}
nodes: [node-a]
"""


def add_to_a_copy(root):
    for folder in ("orchestrator", "profiles", "templates", "playbooks"):
        shutil.copytree(PACKAGE.parent / folder, root / folder)
    shutil.copy(MADE_UP / "acme.py", root / "orchestrator/platforms")
    shutil.copy(MADE_UP / "acme_smi.py", root / "orchestrator/node/preflight/read")
    shutil.copy(MADE_UP / "toyserve.py", root / "orchestrator/engines")
    flags = root / "profiles/catalog/flags/toyserve/1.0.0.json"
    flags.parent.mkdir()
    flags.write_text(json.dumps({"flags": {"chips": {"type": "int"}, "port": {"type": "int"}}, "env": []}))
    path = root / "profiles/catalog/accelerators.yaml"
    catalog = yaml.load(path.read_text(), yaml.CSafeLoader)
    part = {
        "title": "Acme One",
        "architecture": "a1",
        "names": ["One"],
        "memory_mib": 100_000,
    }
    catalog["accelerators"]["acme-one"] = catalog["accelerators"]["h200"] | part
    catalog["architectures"]["a1"] = "acme"
    catalog["families"]["acme"] = {"platform": "acme", "slower": [], "absent": []}
    path.write_text(json.dumps(catalog))


def codes(findings):
    return {finding["code"] for finding in findings if finding["severity"] == "error"}


def test_a_made_up_vendor_and_engine_go_through_every_offline_step(tmp_path):
    add_to_a_copy(tmp_path)
    (tmp_path / "toy.yaml").write_text(PROFILE)
    chips = "".join(f"{index} One 100000 {60_000 if index == 2 else 6000}\n" for index in range(8))
    (tmp_path / "acme-smi").write_text(vendors.script({"''": chips}))
    (tmp_path / "acme-smi").chmod(0o755)
    behind_proxy = SOUND | {
        "docker": SOUND["docker"] | {"proxy": {"variables": ["http_proxy"], "exempt": ""}}
    }
    trial = subprocess.run(
        [sys.executable, "-c", (MADE_UP / "trial.py").read_text()],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        input=json.dumps(behind_proxy),
        capture_output=True,
        text=True,
    )
    assert trial.returncode == 0, trial.stderr
    steps = json.loads(trial.stdout)

    assert codes(steps["validate"]["findings"]) == set()
    assert codes(steps["mistakes"]["findings"]) >= {"unknown-flag", "max-len-beyond-config"}
    assert steps["fit"]["fits"] is True

    host = tmp_path / "bundle/hosts/node-a"
    script = (host / "engine-0.sh").read_text()
    assert "export ACME_DEVICES=0,1,2,3" in script and "exec toyserve" in script and "--chips 4" in script
    assert "/dev/acme3" in json.loads((host / "engine-0.docker.json").read_text())["devices"]
    assert (
        "/toy-health" in (host / "host.json").read_text() and "toy:steps" in (host / "watch-0.sh").read_text()
    )
    assert (tmp_path / "bundle/node/preflight/read/acme_smi.py").exists()

    manifests = "".join(path.read_text() for path in (tmp_path / "cluster").glob("*.yaml"))
    assert "acme.example/chip" in manifests and "toyserve" in manifests and "ACME_DEVICES" not in manifests

    found = {finding["code"]: finding for finding in steps["preflight"]}
    assert found.keys() == {"gpu-busy", "driver-mismatch", "proxy"}
    assert codes(found.values()) == {"gpu-busy", "proxy"}
    assert found["gpu-busy"]["message"].startswith("device 2: 52.7 GiB held")
