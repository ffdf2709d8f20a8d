"""Bundles: their bytes, what linters say of them, and what `render` does to a folder.

After a deliberate change, `UPDATE_GOLDEN=1 pytest tests/render/test_bundle.py` rewrites tests/golden.
"""

import json
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import yaml

from orchestrator.checks import check
from orchestrator.profile.layers import bundled_names
from orchestrator.profile.load import load_profile
from orchestrator.profile.yaml_text import block
from orchestrator.render.bundle import render_bundle
from orchestrator.render.kubernetes import manifests
from orchestrator.render.templates import as_document
from orchestrator.render.write import write_bundle
from orchestrator.resolve.build import resolve
from orchestrator.resources import node_code
from orchestrator.spec.caddy import config
from tests.render.golden import GOLDEN, assert_golden, read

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
# The defaults under Docker, and processes with the settings that change Caddy's configurations most.
GATEWAYS = {
    "docker": [],
    "process": [
        f"gateway.download={{url: 'https://example.com/caddy', checksum: {'a' * 64}}}",
        "gateway.tls={certificate: {file: tls.crt}, key: {file: tls.key}}",
        "gateway.fallback={url: 'https://api.example.com/v1', api_key: {env: HOSTED_KEY}}",
        "gateway.allow=192.0.2.0/24",
        "gateway.metrics_allow=10.0.0.0/8",
    ],
}


@cache
def bundle(name):
    loaded = load_profile(name)
    return render_bundle(check(loaded).deployment, loaded.profile.ssh)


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
    assert_golden(name, files)


def without_sources(files):
    """Python files are copies from orchestrator/, and a change to them shows there."""
    return {name: "(a copy)" if name.endswith(".py") else text for name, text in files.items()}


@pytest.mark.parametrize("name", GATEWAYS)
def test_golden_gateway(name):
    sets = ["name=demo", "gateway.hosts=[edge]", "serving.api_key={env: KEYS}", *GATEWAYS[name]]
    loaded = load_profile("quickstart" if name == "process" else "m3-bf16-h200", sets, ["node"])
    deployment = resolve(loaded)
    files = {
        path: text
        for path, text in render_bundle(deployment, loaded.profile.ssh).items()
        if path.startswith("hosts/") and Path(path).name.startswith(("gateway", "guard", "watch"))
    }
    for host, server in deployment.servers():
        if server["role"] != "engine":
            own = without_sources(server["files"])
            parsed = {file: json.loads(text) for file, text in own.items() if file.endswith(".json")}
            files[f"hosts/{host}/{server['name']}.spec.json"] = as_document(server | {"files": own | parsed})
    document = config.gateway(
        deployment.spec["gateway"],
        deployment.spec["routes"],
        slots=[[0, 1]],
        names=["edge"],
        certificate_tag="tag",
        drain_seconds=600,
    )
    files["hosts/edge/caddy.json"] = as_document(document)
    assert_golden(f"_gateway/{name}", files)


@pytest.mark.parametrize("name", ["m3-bf16-h200", "m3-int8-ascend910b"])
def test_golden_kubernetes_manifests(name):
    """One replica on one node, and one across two."""
    loaded = load_profile(name, ["serving.api_key={env: KEY}"])
    files = manifests(loaded, resolve(loaded))
    for path in (path for path in files if not path.endswith("kustomization.yaml")):
        documents = without_python(list(yaml.load_all(files[path], yaml.CSafeLoader)))
        files[path] = "---\n".join(map(block, documents))
    assert_golden(f"_kubernetes/{name}", files)


def without_python(value):
    """As `without_sources`, for a file's text anywhere in a manifest."""
    if isinstance(value, dict):
        return {key: without_python(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_python, value))
    return "(a copy)" if str(value).startswith('"""') else value


def test_every_script_passes_shellcheck():
    assert sorted(path.name for path in GOLDEN.glob("[!_]*")) == bundled_names()
    result = subprocess.run([TOOLS / "shellcheck", *GOLDEN.rglob("*.sh")], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_every_profile_gets_the_same_playbooks():
    def common(name):
        return {
            path: text for path, text in bundle(name).items() if path.endswith(".yml") and not is_own(path)
        }

    for name in bundled_names():
        differing = {path for path, text in common(name).items() if common("quickstart")[path] != text}
        assert differing <= {"group_vars/all/bundle.yml", "prometheus-rules.yml"}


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


def test_a_diff_in_git_leaves_out_the_copy_of_the_code_and_shows_its_checksum(tmp_path):
    write_bundle(bundle("m3-bf16-h200"), tmp_path / "bundle")
    script = "git init -q && git add . && git diff --cached --numstat"
    listing = subprocess.check_output(script, shell=True, cwd=tmp_path, text=True).splitlines()
    hidden = {line.split("\tbundle/")[1] for line in listing if line.startswith("-\t")}
    assert hidden == node_code().keys()
    assert re.search("m3_code_sha256: .?[0-9a-f]{64}", bundle("m3-bf16-h200")["group_vars/all/bundle.yml"])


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


@pytest.mark.parametrize("obstacle", ["file", "link", "link for our file", "manifest"])
def test_render_writes_nothing_when_something_foreign_is_in_the_way(cli, tmp_path, obstacle):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    out.mkdir()
    elsewhere.mkdir()
    (elsewhere / "precious").write_text("mine")
    if obstacle == "file":
        (out / "site.yml").write_text("mine")
    elif obstacle == "link":
        (out / "hosts").symlink_to(elsewhere)
    elif obstacle == "link for our file":
        (out / ".m3deploy-files").write_text('{"format": 1, "files": ["site.yml"]}')
        (out / "site.yml").symlink_to(elsewhere / "precious")
    else:
        (out / ".m3deploy-files").write_text('{"format": 1, "files": ["../elsewhere/precious"]}')
    before = read(tmp_path)
    result = cli("render", "m3-bf16-h200", "--out", out)
    assert (result.exit_code, "fix:" in result.stderr) == (1, True)
    assert read(tmp_path) == before
