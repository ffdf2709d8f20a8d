"""Deployments that want the same devices or ports, and profiles that leave one behind."""

import json
import subprocess
from pathlib import Path

import pytest

from orchestrator.profile.git import checked_out

SMALL = "extends: m3-mxfp8-b300\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, nodes, more=""):
    Path(f"{name}.yaml").parent.mkdir(exist_ok=True)
    Path(f"{name}.yaml").write_text(f"{SMALL}nodes: {nodes}\n{more}")


def clashes(cli, *files):
    result = cli("validate", *files, "--format=json")
    found = json.loads(result.stdout)["findings"]
    return result.exit_code, [it for it in found if it["code"] in ("gpu-busy", "port-in-use")]


def git(*words):
    argv = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def commit():
    git("init")
    git("add", "-A")
    git("commit", "-m", "Add profiles")


def test_validate_names_the_held_devices_and_the_line_that_mends_it(cli):
    write("one", "[gpu-01]", "name: one")
    write("two", "[{host: other, hostname: GPU-01}]", "name: two")
    code, (clash,) = clashes(cli, "one.yaml", "two.yaml")
    assert (code, clash["file"], clash["node"]) == (1, "two.yaml", "other")
    assert clash["message"] == "devices 0-3: held by the deployment one, of one.yaml"
    assert "`devices: [4, 5, 6, 7]`" in clash["fix"]

    write("two", "[{host: gpu-01, devices: [4, 5, 6, 7]}]", "name: two")
    assert clashes(cli, "one.yaml", "two.yaml") == (0, [])


def test_validate_sees_two_gateways_on_one_port(cli):
    for number in (1, 2):
        gateway = "gateway: {hosts: [edge]}\nserving: {api_key: {env: KEYS}}"
        write(f"p{number}", f"[gpu-0{number}]", f"name: p{number}\n{gateway}")
    code, (clash,) = clashes(cli, "p1.yaml", "p2.yaml")
    assert (code, clash["code"], clash["node"]) == (1, "port-in-use", "edge")
    assert "8443" in clash["message"]


def test_versions_of_one_deployment_and_parents_are_no_error(cli):
    write("one", "[gpu-01]", "name: one")
    write("draft", "[gpu-01]", "name: one")
    Path("child.yaml").write_text("extends: ./one.yaml\nname: child\n")
    assert clashes(cli, "one.yaml", "draft.yaml") == (0, [])
    code, (clash,) = clashes(cli, "one.yaml", "child.yaml")
    assert (code, clash["severity"]) == (0, "warning")


def test_a_deleted_profile_says_what_keeps_running(cli):
    write("site/prod", "[gpu-01]", "name: prod")
    commit()
    git("rm", "-r", "site")
    result = cli("diff", "site/prod.yaml", "--against=HEAD", "--exit-code")
    assert result.exit_code == 3
    assert "prod keeps running on gpu-01" in result.stdout
    assert "0 to remove" in result.stdout
    assert cli("diff", "never.yaml", "--against=HEAD").exit_code == 1


@pytest.mark.parametrize("asked", ["prod.yaml", "live.yaml"])
@pytest.mark.parametrize("name", ["", "name: prod"])
def test_a_renamed_profile_leaves_its_deployment_unless_it_keeps_the_name(cli, asked, name):
    write("prod", "[gpu-01]", name)
    commit()
    git("mv", "prod.yaml", "live.yaml")
    text = cli("diff", asked, "--against=HEAD").stdout
    assert ("No changes" if name else "prod keeps running") in text


def test_the_commit_is_known_only_of_a_tracked_file():
    write("prod", "[gpu-01]")
    assert checked_out(Path("prod.yaml")) is None
    commit()
    write("draft", "[gpu-01]")
    assert checked_out(Path("draft.yaml")) is None
    assert checked_out(Path("prod.yaml")) == git("rev-parse", "HEAD")
    write("prod", "[gpu-02]")
    assert checked_out(Path("prod.yaml")) == git("rev-parse", "HEAD") + "-dirty"
