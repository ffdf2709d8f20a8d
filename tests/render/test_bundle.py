"""Bundles: their bytes, what linters say of them, and what `render` does to a folder.

After a deliberate change, `UPDATE_GOLDEN=1 pytest tests/render/test_bundle.py` rewrites tests/golden.
"""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from orchestrator.checks import check
from orchestrator.profile.load import bundled_names, load_profile
from orchestrator.render.bundle import render_bundle
from orchestrator.render.write import write_bundle

GOLDEN = Path(__file__).parents[1] / "golden"
TOOLS = Path(sys.executable).parent
# These are kept whole. Of the others, the files that differ most: scripts, run specs and units.
KEPT_WHOLE = (
    "quickstart",
    "m3-bf16-h200",
    "m3-mxfp8-b300",
    "m3-nvfp4-b200",
    "m3-mxfp4-mi355x",
    "m3-int8-ascend910b",
)


@cache
def bundle(name):
    loaded = load_profile(name)
    return render_bundle(check(loaded).deployment, loaded.profile.ssh)


def read(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in paths}


def is_own(path):
    """Whether a file depends on the profile. The others are copies of playbooks/, node/ and spec/."""
    return path.startswith("hosts/") or path in ("deployment.json", "inventory.yml", "prometheus.yml")


@pytest.mark.parametrize("name", bundled_names())
def test_golden_files(name):
    files = {
        path: text
        for path, text in bundle(name).items()
        if is_own(path) and (name in KEPT_WHOLE or path.endswith((".sh", ".docker.json", ".service")))
    }
    if os.environ.get("UPDATE_GOLDEN"):
        shutil.rmtree(GOLDEN / name, ignore_errors=True)
        for path, text in files.items():
            (GOLDEN / name / path).parent.mkdir(parents=True, exist_ok=True)
            (GOLDEN / name / path).write_text(text)
    assert read(GOLDEN / name) == files


def test_every_script_passes_shellcheck():
    assert sorted(path.name for path in GOLDEN.iterdir()) == bundled_names()
    result = subprocess.run([TOOLS / "shellcheck", *GOLDEN.rglob("*.sh")], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_every_profile_gets_the_same_playbooks():
    def common(name):
        return {
            path: text for path, text in bundle(name).items() if path.endswith(".yml") and not is_own(path)
        }

    for name in bundled_names():
        differing = {path for path, text in common(name).items() if common("quickstart")[path] != text}
        assert differing <= {"group_vars/all/bundle.yml"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["quickstart", "m3-int8-ascend910b"])
def test_the_playbooks_pass_ansible_lint(name, tmp_path):
    write_bundle(bundle(name), tmp_path)
    env = {**os.environ, "PATH": f"{TOOLS}:{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}
    command = ["ansible-lint", "--offline", "--strict", "--profile=production", "--nocolor"]
    result = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", [name for name in KEPT_WHOLE if name != "quickstart"])
def test_a_run_spec_is_input_for_the_docker_sdk(name):
    from docker.models.containers import _create_container_args

    spec = json.loads(next(text for path, text in bundle(name).items() if path.endswith(".docker.json")))
    arguments = _create_container_args({**spec, "version": "1.41"})
    assert arguments["host_config"]["NetworkMode"] == "host"
    assert not arguments["host_config"].get("Privileged")
    assert all(mount["ReadOnly"] for mount in spec["mounts"] if "/weights/" in mount["Source"])


def test_the_same_bytes_in_any_folder_locale_and_hash_seed(tmp_path):
    text = "extends: m3-int8-ascend910b\nnodes: [b, a]\nengine: {env: {GRUSS: grüß, A: '1', b: '2'}}\n"
    text += "gateway: {hosts: [c]}\nserving: {api_key: {file: key}}\nssh: {key: keys/id}\n"
    bundles = []
    for seed, locale in enumerate(["C", "C.UTF-8"]):
        folder = tmp_path / f"place {seed}"
        folder.mkdir()
        (folder / "prod.yaml").write_text(text)
        env = {"PYTHONHASHSEED": str(seed), "LC_ALL": locale, "USER": f"u{seed}", "TZ": f"UTC+{seed}"}
        command = [
            TOOLS / "m3deploy",
            "render",
            ["prod.yaml", folder / "prod.yaml"][seed],
            "--out",
            folder / "out",
        ]
        subprocess.run(command, cwd=[folder, "/"][seed], env=env, check=True, capture_output=True)
        bundles.append(read(folder / "out"))
    assert bundles[0] == bundles[1]


def test_render_removes_its_own_stale_files_and_no_others(cli, tmp_path):
    def render(*options):
        return cli("render", "m3-bf16-h200", "--set=replicas=auto", "--out", tmp_path, *options)

    assert render("--node=a", "--check").exit_code == 3
    assert list(tmp_path.iterdir()) == []
    assert render("--node=a", "--node=b", "--node=c").exit_code == 0
    assert render("--node=c", "--node=b", "--node=a", "--check").exit_code == 0
    (tmp_path / "hosts/b/notes.txt").write_text("mine")
    stale = render("--node=a", "--check")
    assert (stale.exit_code, "left over" in stale.stdout) == (3, True)
    assert render("--node=a").exit_code == 0
    assert not (tmp_path / "hosts/c").exists()
    assert read(tmp_path / "hosts/b") == {"notes.txt": "mine"}


@pytest.mark.parametrize("obstacle", ["file", "link", "manifest"])
def test_render_writes_nothing_when_something_foreign_is_in_the_way(cli, tmp_path, obstacle):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    out.mkdir()
    elsewhere.mkdir()
    (elsewhere / "precious").write_text("mine")
    if obstacle == "file":
        (out / "site.yml").write_text("mine")
    elif obstacle == "link":
        (out / "hosts").symlink_to(elsewhere)
    else:
        (out / ".m3deploy-files").write_text('{"format": 1, "files": ["../elsewhere/precious"]}')
    before = read(tmp_path)
    result = cli("render", "m3-bf16-h200", "--out", out)
    assert (result.exit_code, "fix:" in result.stderr) == (1, True)
    assert read(tmp_path) == before
