"""What holds for every command."""

import contextlib
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import click
import pytest

from orchestrator.cli.main import SECTIONS
from orchestrator.cli.main import cli as group

COMMANDS = group.list_commands(click.Context(group))
ON_NODES = [*SECTIONS["Reading the nodes"], *SECTIONS["Changing the nodes"]]


def test_the_overview_lists_every_command():
    assert sorted(name for names in SECTIONS.values() for name in names) == COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_fits_80_columns(cli, name):
    text = cli(name, "--help", terminal_width=80).stdout
    assert f"m3deploy {name}" in text.partition("Example")[2]
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("name", ON_NODES)
def test_a_profile_with_no_nodes_asks_for_them(cli, name):
    result = cli(name, "m3-bf16-h200", *(["gpu-01"] if name in ("drain", "resume") else []))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "--node" in result.stderr


def test_a_refusal_is_json_when_json_was_asked_for(cli):
    result = cli("plan", "m3-bf16-h20O", "--format=json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["code"], finding["severity"]) == (1, "profile-not-found", "error")
    assert "m3-bf16-h200" in finding["fix"]


def test_apply_asks_for_a_lock_where_nothing_is_pinned(cli):
    result = cli("apply", "m3-int8-ascend910b", "--node=a", "--node=b")
    assert (result.exit_code, "m3deploy lock" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "word", ["aply", "deploy", "delpoy", "depoy", "deplyo", "Deploy", "redeploy", "deloy"]
)
def test_a_mistyped_command_is_wrong_usage_with_a_suggestion(cli, word):
    result = cli(word)
    assert (result.exit_code, "Did you mean apply?" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "expected"),
    [("m3deploy ro", "plain,rollback"), ("m3deploy fit m3-nvfp4-b2", "plain,m3-nvfp4-b200")],
)
def test_shell_completion(words, expected):
    env = {"_M3DEPLOY_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    output = subprocess.check_output([Path(sys.executable).with_name("m3deploy")], env=env, text=True)
    assert expected in output.splitlines()


def test_a_full_disk_under_the_output_is_no_traceback():
    with open("/dev/full", "w") as full:
        command = [Path(sys.executable).with_name("m3deploy"), "schema"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.splitlines()[0]) == (1, "error[file-unwritable]")


def at_a_narrow_terminal(*arguments):
    ours, theirs = pty.openpty()
    command = [Path(sys.executable).with_name("m3deploy"), *arguments]
    env = os.environ | {"COLUMNS": "80", "NO_COLOR": "1"}
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux reports the terminal's end
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    return shown.decode()


@pytest.mark.parametrize(
    ("command", "setting", "said"),
    [("validate", "parallel.tensor=6", "fix:"), ("fit", "serving.max_context=1048576", "Each of these fits")],
)
def test_prose_is_folded_and_plain_at_a_terminal(command, setting, said):
    text = at_a_narrow_terminal(command, "m3-bf16-h200", "--set", setting)
    assert said in text
    assert "\x1b" not in text
    # Options stay on one line, to be copied.
    assert [line for line in text.splitlines() if len(line) > 80 and "--set" not in line] == []


def test_names_that_differ_only_in_case_are_one_node(cli):
    result = cli("validate", "m3-bf16-h200", "--node=gpu-01", "--node=GPU-01")
    assert (result.exit_code, "GPU-01 is listed twice" in result.output) == (1, True)
