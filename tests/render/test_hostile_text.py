"""A profile's text reaches the server unchanged, stays text on the way, or is refused."""

import json
import random
import subprocess
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from orchestrator.checks import check
from orchestrator.findings import Refusal, has_errors
from orchestrator.profile.load import load_profile
from orchestrator.profile.schema import Profile
from orchestrator.profile.yaml_text import block, flow
from orchestrator.render.bundle import render_bundle
from orchestrator.render.kubernetes import manifests
from tests.lab import gateway
from tests.lab.cache import on_host
from tests.lab.host import wait_until
from tests.lab.lab import M3DEPLOY
from tests.lab.programs import program
from tests.render.hostile import (
    EVERYTHING,
    FILE,
    PATH,
    TEXTS,
    as_yaml,
    assert_arrived,
    hostile_profile,
    hostile_settings,
)
from tests.render.pods import objects, pod, process
from tests.render.reporter import reported


def test_through_the_launch_script(cli, tmp_path):
    assert cli("render", hostile_profile(tmp_path), "--out", tmp_path / "out").exit_code == 0
    (script,) = tmp_path.glob("out/hosts/*/*.sh")
    for shell in ("sh", "bash"):
        argv, env = reported(tmp_path, [shell, script], {})
        assert_arrived(argv, env)
        assert argv[1].startswith(f"{PATH}/weights/")


@pytest.mark.parametrize("sets", [[], ["engine.env.A=@{arch}"], ["parallel={tensor: 4, data: 6}"]])
def test_through_the_manifests(tmp_path, sets):
    loaded = load_profile(str(hostile_profile(tmp_path)), sets)
    found = objects(manifests(loaded, check(loaded).deployment))
    assert_arrived(*reported(tmp_path, *process(pod(found, rank=2)["containers"][0], rank=2)))
    assert found["files"]["text"] == FILE
    assert EVERYTHING in json.loads(found["files"]["pod.json"])["probe"]["request"]["messages"][0]["content"]


@pytest.mark.parametrize("letter", ["\0", "\x7f", "\x85", "\uffff"])
def test_what_a_process_or_kustomize_cannot_carry_is_refused(cli, tmp_path, letter):
    (tmp_path / "p.yaml").write_text(
        as_yaml({"extends": "m3-bf16-h200", "engine": {"env": {"A": f"a{letter}b"}}})
    )
    assert cli("validate", tmp_path / "p.yaml").exit_code == 1


def test_through_yaml():
    for text in (*TEXTS, *(f"a{text}\n" for text in TEXTS)):
        document = {text: text, "list": [text, {"key": text}]}
        assert yaml.load(block(document), yaml.CSafeLoader) == document
        assert yaml.load(flow(document), yaml.CSafeLoader) == document


def test_through_markdown_and_the_terminal(cli, tmp_path):
    arguments = ["diff", "m3-bf16-h200", hostile_profile(tmp_path)]
    assert cli(*arguments, color=True).stdout.replace("\n", "").isprintable()
    tokens = (
        MarkdownIt("commonmark").enable("table").parse(cli(*arguments, "--format=markdown", "--files").stdout)
    )
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    kinds = [token.type for token in tokens]
    assert [kinds.count(kind) for kind in ("heading_open", "fence", "html_block", "hr")] == [1, 1, 2, 0]
    assert "@team" not in "".join(child.content for child in inline if child.type == "text")
    spans = {child.content for child in inline if child.type == "code_inline"}
    assert spans >= {
        text for text in TEXTS if text.isprintable() and text.strip() == text and 0 < len(text) < 160
    }


def text_keys(schema, definitions, path=()):
    """The path of every place in a profile that takes text. 0 stands for a list's item."""
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    for choice in schema.get("anyOf", []):
        yield from text_keys(choice, definitions, path)
    for key, item in schema.get("properties", {}).items():
        yield from text_keys(item, definitions, (*path, key))
    for key, step in (("items", 0), ("additionalProperties", "NAME")):
        if isinstance(schema.get(key), dict):
            yield from text_keys(schema[key], definitions, (*path, step))
    if (
        schema.get("type", "anyOf" in schema or "string") == "string"
        and not {"enum", "const"} & schema.keys()
    ):
        yield path


def shape(value):
    if isinstance(value, dict):
        return sorted((key, shape(item)) for key, item in value.items())
    return [shape(item) for item in value] if isinstance(value, list) else type(value).__name__


class Reader(yaml.CSafeLoader):
    """Ansible evaluates any text that is not tagged !unsafe."""


Reader.add_constructor("!unsafe", lambda *_: "unsafe")


@pytest.mark.slow
def test_every_text_field_is_refused_or_leaves_each_file_s_structure_alone(tmp_path):
    def files(key, text):
        value = text
        for step in reversed(key):
            value = [value] if step == 0 else {step: value}
        (tmp_path / "p.yaml").write_text(as_yaml({"extends": "./base.yaml", **value}))
        try:
            loaded = load_profile(str(tmp_path / "p.yaml"))
            findings, deployment = check(loaded)
            if not has_errors(findings):
                return render_bundle(deployment, loaded.profile.ssh) | manifests(loaded, deployment)
        except Refusal:
            return None

    def structure(path, text):
        if path.endswith(".sh"):
            return subprocess.run(["sh", "-n"], input=text.encode()).returncode
        if path == "inventory.yml":
            assert "{{" not in json.dumps(yaml.load(text, Reader))
        return shape(list(yaml.load_all(text, Reader))) if path.endswith((".yml", ".yaml")) else None

    base = {"extends": "m3-bf16-h200", "serving": {"api_key": {"env": "KEY"}}, "gateway": {"hosts": "front"}}
    (tmp_path / "base.yaml").write_text(as_yaml(base))
    schema, choose, accepted = Profile.model_json_schema(), random.Random(1), set()
    for key in sorted(set(text_keys(schema, schema["$defs"])), key=str):
        for start in ("", "/", "https://host/"):
            plain = files(key, f"{start}plain")
            for text in [EVERYTHING, PATH, *choose.sample(TEXTS, 3)] if plain else []:
                if hostile := files(key, f"{start}a{text}z"):
                    accepted.add(key)
                    for path in (
                        path for path in plain.keys() & hostile.keys() if plain[path] != hostile[path]
                    ):
                        assert structure(path, hostile[path]) == structure(path, plain[path]), (
                            key,
                            text,
                            path,
                        )
    assert accepted >= {("engine", "env", "NAME"), ("health", "prompt"), ("model", "path"), ("ssh", "key")}


def arrived_on(lab, host):
    report = json.loads(lab.http("http://127.0.0.1:8000/standin", on=host).text)
    assert_arrived(report["argv"], report["env"])
    inside = ["docker", "exec", host.out("docker ps -q")] if host.docker else []
    assert host.run([*inside, "cat", report["env"]["FILE"]]).stdout == FILE
    assert not host.out("find / -maxdepth 2 -name pwned -not -path '/proc/*'")


@pytest.mark.lab
@pytest.mark.parametrize("runtime", ["docker", pytest.param("process", marks=pytest.mark.slow)])
def test_through_ansible_to_a_container_and_to_a_systemd_unit(lab, tmp_path, runtime):
    (host,) = lab.add_hosts(1, docker=runtime == "docker", systemd=runtime == "process")
    host.run(["mkdir", "-p", PATH])
    profile = lab.profile([host], runtime=runtime, **hostile_settings(tmp_path, runtime == "docker"))
    lab.m3deploy("apply", profile, "--yes")
    arrived_on(lab, host)
    if runtime == "process":
        assert host.out("systemctl is-active m3deploy.demo.engine-0").strip() == "active"
    lab.m3deploy("plan", profile, "--exit-code")


@pytest.mark.lab
@pytest.mark.slow
def test_through_the_bundle_alone_to_a_replica_across_nodes_behind_a_gateway(lab, tmp_path, unavailable):
    if not gateway.caddy():
        unavailable("Caddy is not installed")
    hosts = lab.add_hosts(2, docker=True)
    for host in hosts:
        host.run(["mkdir", "-p", PATH])
    settings = hostile_settings(tmp_path) | {"replicas": 1, "parallel": {"pipeline": 2}}
    settings["serving"]["api_key"] = {"env": "KEY"}
    profile = lab.profile(hosts, gateway=gateway.settings(lab, hosts[:1], tls="off"), **settings)
    lab.m3deploy("render", profile, "--out", lab.home / "bundle")
    playbook = Path(M3DEPLOY).with_name("ansible-playbook")
    done = lab.run([playbook, "site.yml"], cwd=lab.home / "bundle", env={"KEY": "s3cr3t" * 6})
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    report = json.loads(lab.http("http://127.0.0.1:8000/standin", on=hosts[0]).text)
    assert_arrived(report["argv"], report["env"])
    models = lab.http(
        f"http://{hosts[0].address}:8080/v1/models", headers={"Authorization": "Bearer " + "s3cr3t" * 6}
    )
    assert json.loads(models.text)["data"][0]["id"] == EVERYTHING


@pytest.mark.lab
def test_through_compose(lab, tmp_path, unavailable):
    compose = program("docker-compose", unavailable)
    (host,) = lab.add_hosts(1, docker=True)
    host.run(["mkdir", "-p", PATH])
    profile = lab.profile([host], **hostile_settings(tmp_path))
    lab.m3deploy("stage", profile)
    lab.m3deploy("render", profile, "--out", lab.shared / "bundle")
    host.run([on_host(compose), "--project-directory", f"/mnt/shared/bundle/hosts/{host}", "up", "--detach"])
    wait_until(lambda: "startup complete" in host.out("docker logs $(docker ps -aq)"))
    arrived_on(lab, host)
