"""A command returns its result, and one module prints it."""

import json
import re

import click
import pytest

from orchestrator.cli.main import cli as group
from orchestrator.monitor import bench
from orchestrator.resources import PACKAGE, texts_in
from orchestrator.spec.bench import Measured
from tests.simulation import wiring
from tests.simulation.commands import fresh_operator
from tests.simulation.series import HOSTS, Command, Profile

CONTEXT = click.Context(group)
WITH_FORMAT = [
    name
    for name in group.list_commands(CONTEXT)
    if any("--format" in option.opts for option in group.get_command(CONTEXT, name).params)
]
PROFILE = "quickstart"
# What a command needs beside its profile.
NEEDS = {
    "size": ["--users=1", "--context=1k"],
    "render": ["--out=bundle"],
    "drain": ["gpu-01"],
    "resume": ["gpu-01"],
    "pack": ["--out=pack"],
    "diff": ["--set=serving.max_sequences=7"],
}


def files_with(pattern):
    return {path for path, text in texts_in(PACKAGE / "cli", "*.py").items() if re.search(pattern, text)}


def test_only_one_module_prints_asks_or_reads_the_format():
    assert files_with(r"click\.(echo|secho|confirm|prompt)|\bprint\(|std(out|err)\.(buffer|write)") == {
        "output.py"
    }
    assert files_with(r"\bFORMAT\b|_format\b") == {"output.py", "options.py"}
    assert files_with(r"SystemExit|\.exit\(") == {"main.py"}


@pytest.mark.parametrize("name", group.list_commands(CONTEXT))
def test_a_command_returns_a_result_and_is_not_told_the_format(name):
    command = group.get_command(CONTEXT, name)
    assert command.callback.__annotations__["return"].__name__ == "Result"
    assert not any(option.expose_value for option in command.params if "--format" in option.opts)


def only_document(stdout, exit_code):
    document = json.loads(stdout)
    assert document["ok"] == (exit_code == 0)
    return document


@pytest.mark.parametrize("name", sorted(set(WITH_FORMAT) - {"profiles"}))
def test_a_failure_is_one_json_document(cli, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.yaml").write_bytes(b"\0\1\2" * 100)
    result = cli(name, "bad.yaml", *NEEDS.get(name, []), "--format=json")
    assert result.exit_code == 1
    assert only_document(result.stdout, 1)["findings"]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["init"], None),
        (["profiles"], None),
        (["import", "--accelerator=h200"], "vllm serve Qwen/Qwen3-8B"),
        (["diagnose"], "INFO:     Application startup complete.\n"),
        *(
            ([name, PROFILE, *NEEDS.get(name, [])], None)
            for name in ("validate", "fit", "size", "render", "diff")
        ),
    ],
)
def test_an_offline_success_is_one_json_document(cli, arguments, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli(*arguments, "--format=json", input=text)
    assert only_document(result.stdout, result.exit_code)["ok"]


def test_a_benchmark_has_the_same_figures_as_text_and_as_json(cli, monkeypatch):
    figures = {f"{kind}_{name}_ms": 2 for kind in bench.STATISTICS for name in ("ttft", "tpot")}
    figures |= {"duration": 10, "completed": 64, "total_input_tokens": 800, "total_output_tokens": 200}
    measured = dict.fromkeys(Measured.__annotations__) | {"figures": figures, "model": "m"}
    monkeypatch.setattr(
        bench,
        "bench",
        lambda _, __, loads, price, *rest: ([bench.report("a:0", measured, loads[0], price)], []),
    )
    arguments = ["bench", PROFILE, "--hourly-price=36"]
    document = only_document(cli(*arguments, "--format=json").stdout, 0)
    assert (document["replica"], document["model"], document["cost_per_million_tokens"]) == ("a:0", "m", 100)
    assert not document.keys() & {"figures", "measured"}
    assert "500.000 per million output tokens, 100.000 with the input" in cli(*arguments).stdout


def test_a_success_on_simulated_nodes_is_one_json_document():
    first = Profile("demo", HOSTS[:1], size=2, gateways=())
    later = ["apply", "status", "history", "preflight", "restart", "rollback", "unlock", "destroy"]
    steps = [("plan", first), ("stage", first), ("apply", first)]
    with wiring.wired(), fresh_operator() as operator:
        for verb, profile in [*steps, *((verb, first._replace(version=2)) for verb in later)]:
            run = operator.run(Command(0, verb, profile, keys=(1,)))
            assert only_document(run.stdout.getvalue(), run.exit_code)["ok"], verb
