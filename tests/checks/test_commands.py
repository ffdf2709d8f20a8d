"""validate, fit, profiles, schema and init."""

import json
import subprocess
import sys

import jsonschema
import pytest
import yaml

from orchestrator.catalog.bundled import STATUSES
from orchestrator.profile.json_schema import json_schema
from orchestrator.profile.layers import bundled_names
from orchestrator.resources import PACKAGE, data_folder

TOO_LONG = ("m3-bf16-h200", "--set", "serving.max_context=1M")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.yaml").write_text("extends: m3-bf16-h200\nparallel:\n  tensor: 6\n")
    (tmp_path / "broken.yaml").write_text("extends: m3-bf16-h200\nserving: {prot: 1}\n")
    return tmp_path


def test_validate_reports_on_every_profile(cli, folder):
    result = cli("validate", "broken.yaml", "bad.yaml", "quickstart")
    assert result.exit_code == 1
    assert "error[unknown-key] broken.yaml:2\n" in result.stdout
    assert "error[tp-divisibility] bad.yaml:3\n" in result.stdout
    assert result.stdout.endswith("broken.yaml: 1 error\nbad.yaml: 1 error\nquickstart: valid\n")


def test_validate_for_programs(cli, folder):
    report = json.loads(cli("validate", "bad.yaml", "--format", "json").stdout)
    assert report["ok"] is False
    assert set(report["findings"][0]) == {"code", "severity", "message", "fix", "file", "line"}
    annotations = cli("validate", "bad.yaml", "--format", "github").stdout
    assert annotations.startswith("::error file=bad.yaml,line=3,title=tp-divisibility::64 attention heads")


def test_warnings_fail_only_when_strict(cli):
    assert cli("validate", "m3-int8-ascend910b").exit_code == 0
    assert cli("validate", "m3-int8-ascend910b", "--strict").exit_code == 1


def test_validate_says_what_would_fit(cli):
    assert "fix: It fits with a context of 360,448 tokens (--set serving" in cli("validate", *TOO_LONG).stdout


def test_validate_and_fit_import_nothing_heavy():
    code = """
import sys
from orchestrator.cli.main import cli
for name in ("validate", "fit"):
    cli([name, "m3-bf16-h200"], standalone_mode=False)
heavy = {"rich", "jinja2", "docker", "paramiko", "huggingface_hub", "ansible_runner", "urllib.request"}
sys.exit(" ".join(heavy & set(sys.modules)) or 0)
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_fit_draws_the_device_to_scale(cli):
    result = cli("fit", "m3-bf16-h200")
    bar = result.stdout.partition("[")[2].partition("]")[0]
    assert (result.exit_code, len(bar), bar.count("█")) == (0, 72, round(72 * 99.7 / 140.4))
    assert "Requests at once  3 of 131,072 tokens" in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_fit_for_programs(cli):
    result = cli("fit", *TOO_LONG, "--format", "json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["fits"], report["kv_bytes_per_token"]) == (1, False, 45_312)
    assert report["kv_tokens"] == pytest.approx(report["kv_gib"] * 2**30 / 45_312, rel=0.001)
    parts = sum(report[f"{part}_gib"] for part in ("weights", "overhead", "kv", "headroom"))
    assert parts == pytest.approx(143_771 / 1024, abs=0.02)
    assert report["suggestions"][0]["sets"] == ["serving.max_context=360448"]


def test_fit_gives_no_verdict_on_an_unknown_model(cli):
    result = cli("fit", "m3-bf16-h200", "--set", "model.repo=some/model")
    assert result.exit_code == 0
    assert "No verdict." in result.stdout
    assert "m3deploy lock" in result.stdout


def test_fit_points_to_other_errors(cli):
    assert "block-size" in cli("fit", "m3-bf16-h200", "--set", "engine.args.block-size=32").stderr


def test_profiles_lists_each_with_its_status_as_the_docs_do(cli):
    listed = json.loads(cli("profiles", "--format", "json").stdout)["profiles"]
    assert [each["name"] for each in listed] == bundled_names()
    page = (PACKAGE.parent / "docs/hardware.md").read_text()
    for each in listed:
        assert each["status"] in STATUSES
        assert f"| `{each['name']}` | {each['devices']} x {each['accelerator']} | {each['status']} |" in page
    assert max(map(len, cli("profiles").stdout.splitlines())) <= 100


@pytest.fixture(scope="module")
def editor():
    schema = json_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_schema_describes_keys(editor):
    assert (
        editor.schema["$defs"]["Parallel"]["properties"]["tensor"]["description"] == "Tensor-parallel size."
    )


def test_the_schema_accepts_every_bundled_file(editor):
    for path in data_folder("profiles").glob("*.yaml"):
        editor.validate(yaml.load(path.read_bytes(), yaml.CSafeLoader))


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("nodes: [gpu-01, {host: gpu-02, devices: [0]}]", True),
        ("serving: {max_context: 128k, api_key: {env: KEY}}", True),
        ("engine: {version: 0.32, env: {A: 1, B: true, C: {file: x}, D: null}}", True),
        ("serving: {prot: 1}", False),
        ("serving: {port: 0}", False),
        ("serving: {api_key: literal}", False),
        ("nodes: [{devices: [0]}]", False),
        ("engine: {mounts: [{target: /data}]}", False),
        ("parallel: {tensor: eight}", False),
    ],
)
def test_the_schema_judges_as_the_loader_does(editor, text, is_valid):
    assert editor.is_valid(yaml.safe_load(f"extends: m3-bf16-h200\n{text}")) is is_valid


@pytest.mark.parametrize("options", [(), ("--node", "gpu-[01:04]"), ("--extends", "quickstart")])
def test_init_writes_a_valid_profile_and_its_schema(cli, folder, editor, options):
    assert cli("init", "deploy/No.yaml", *options).exit_code == 0
    text = (folder / "deploy/No.yaml").read_text()
    assert text.startswith("# yaml-language-server: $schema=./m3deploy.schema.json\n")
    assert (folder / "deploy/m3deploy.schema.json").read_text() == cli("schema").stdout
    editor.validate(yaml.safe_load(text))
    assert cli("validate", "deploy/No.yaml").exit_code == 0


def test_init_overwrites_nothing(cli, folder):
    result = cli("init", "bad.yaml")
    assert (result.exit_code, "already exists" in result.stderr) == (1, True)
    assert "tensor: 6" in (folder / "bad.yaml").read_text()


def test_a_fragment_is_valid_only_beside_a_profile_that_extends_it(cli, tmp_path):
    site, child = tmp_path / "site.yaml", tmp_path / "prod.yaml"
    site.write_text("ssh: {user: ops}\n")
    child.write_text("extends: [quickstart, ./site.yaml]\n")
    assert [cli("validate", site, other).exit_code for other in (child, "quickstart")] == [0, 1]
