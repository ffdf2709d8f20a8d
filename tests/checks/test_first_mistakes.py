"""What an operator who comes from a shell script gets wrong first."""

import pytest

from tests.checks.cases import SGLANG, bundled, found, other
from tests.profile.texts import PARENT, load, refusals

H200 = "m3-bf16-h200"


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("serving: {max_model_len: 4096}", "serving.max_context"),
        ("engine: {--max-num-seqs: 8}", "serving.max_sequences"),
        ("serving: {host: 0.0.0.0}", "bind"),
        ("serving: {max_num_batched_tokens: 8192}", "engine.args"),
        ("parallel: {tp: 8}", "parallel.tensor"),
        ("serving: {api_key: '${M3_KEY}'}", "{env: M3_KEY}"),
    ],
)
def test_a_habit_is_answered_with_the_profiles_spelling(line, fix):
    [finding] = refusals(PARENT + line)
    assert fix in finding.fix


@pytest.mark.parametrize("secret", ["hf_" + "aB3" * 12, "ab12" * 8])
@pytest.mark.parametrize("source", ["env", "file"])
def test_a_secret_in_place_of_its_reference_is_refused_and_not_shown(source, secret):
    [finding] = refusals(PARENT, [f"model.token.{source}={secret}"])
    assert finding.code == "literal-secret"
    assert secret not in str(finding)


@pytest.mark.parametrize(
    "line",
    [
        "ssh: {key: '-----BEGIN OPENSSH PRIVATE KEY----- hunter2'}",
        "engine: {find_links: ['https://ops:hunter2@wheels.example/']}",
        "engine: {packages: ['a @ https://ops:hunter2@wheels.example/a.whl']}",
    ],
)
def test_a_secret_under_any_key_is_refused_and_not_shown(line):
    assert "hunter2" not in found(load(PARENT + line))["literal-secret"]


def test_a_refused_value_is_shown_without_its_password():
    [finding] = refusals(PARENT + "model: {source: 'https://ops:hunter2@files.example/m3'}")
    assert "https://ops:***@files.example/m3" in finding.message


@pytest.mark.parametrize(
    ("setting", "warns"),
    [
        ("env.LD_LIBRARY_PATH=/opt/lib:$LD_LIBRARY_PATH", True),
        ("env.CACHE=${HOME}/cache", True),
        ("args.chat-template=./chat.jinja", True),
        ("args.chat-template=examples/chat.jinja", False),
        ("env.PRICE=5$US", False),
    ],
)
def test_what_only_a_shell_would_expand_is_a_warning(setting, warns):
    assert ("not-expanded" in found(bundled(H200, f"engine.{setting}"), "warning")) == warns


def test_another_engines_own_image_is_an_error():
    assert "not sglang" in found(bundled(H200, SGLANG))["image-hardware"]
    assert "image-hardware" not in found(
        bundled(H200, f"{SGLANG} engine.image=ours.example/vllm/vllm-openai")
    )


def test_a_format_in_the_name_counts_until_a_config_is_known():
    sets = "model.repo=Qwen/Qwen3-4B-Instruct-FP8"
    assert "FP8" in found(bundled("m3-int8-ascend910b", sets), "warning")["quant-hardware"]
    assert "quant-hardware" not in found(bundled(H200, sets), "warning")
    assert "quant-hardware" not in found(other({}, f"{sets} hardware.accelerator=910b"), "warning")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["validate", "~no-such-account/prod.yaml"], "cannot read"),
        (["validate", H200, "--set", "model.config=~no-such-account/config.json"], "cannot read"),
        (["validate", "loop.yaml"], "cannot read"),
        (["validate", H200, "--set", "extends=loop.yaml"], "cannot read"),
        (["validate", "模型.yaml"], "name: m3-prod"),
        (["render", H200, "--out", "loop.yaml"], "cannot write"),
        (["render", H200, "--check", "--out", "x" * 300], "cannot read"),
    ],
)
def test_an_odd_path_is_refused_with_its_cause(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop.yaml").symlink_to("loop.yaml")
    (tmp_path / "模型.yaml").write_text(PARENT)
    result = cli(*arguments)
    assert result.exit_code == 1
    assert cause in result.output


def test_render_mends_a_script_that_lost_its_mode(cli, tmp_path):
    render = ("render", H200, "--node", "a", "--out", tmp_path)
    cli(*render)
    (tmp_path / "hosts/a/engine-0.sh").chmod(0o644)
    assert "not executable" in cli(*render, "--check").stdout
    cli(*render)
    assert cli(*render, "--check").exit_code == 0


@pytest.mark.parametrize("command", ["validate", "fit", "render", "diff", "pack"])
def test_a_command_that_visits_no_node_has_no_exclude(cli, command):
    result = cli(command, H200, "--exclude", "a")
    assert result.exit_code == 2
    assert "No such option" in result.stderr
