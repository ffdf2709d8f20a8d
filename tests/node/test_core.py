"""Node code that needs no lab: its Python, its lock, its secrets and its judgement of an answer."""

import ast
import json
import os
import subprocess
from itertools import count
from pathlib import Path

import pytest

from orchestrator import engines
from orchestrator.node.servers import health
from orchestrator.node.servers.engine import EngineClient, cache_gib, cache_tokens
from orchestrator.node.state import lock, record, secrets
from orchestrator.node.system import context
from orchestrator.node.system.web import TIMED_OUT, Reply
from orchestrator.profile.load import load_profile
from orchestrator.resources import slurm_code
from orchestrator.spec.findings import Fault
from orchestrator.spec.protocol import ENTRY, PYTHON_OPTIONS


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(context, "state_root", lambda: tmp_path)
    monkeypatch.setattr(lock.session, "on_exit", [])
    monkeypatch.setattr(lock.session, "on_heartbeat", [])
    return context.Node("demo", {})


def oldest_python():
    found = [*Path.home().glob(".pyenv/versions/3.8.*/bin/python3"), *Path("/usr/bin").glob("python3.8")]
    return next(iter(found), None) or pytest.skip("needs Python 3.8")


def test_every_module_imports_from_memory_on_python_3_8():
    modules = [path.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in slurm_code()]
    probe = "from importlib import import_module\nfrom orchestrator.node.system.operations import operation\n"
    probe += "@operation\ndef run(node, names):\n"
    probe += "    return len([import_module('orchestrator.' + name) for name in names])"
    order = {"name": "demo", "files": {}, "code": {**slurm_code(), "node/all.py": probe}, "op": "all.run"}
    order["args"] = {"names": modules}
    command = [oldest_python(), *PYTHON_OPTIONS, ENTRY]
    result = subprocess.run(command, input=json.dumps(order), capture_output=True, text=True)
    assert result.stdout.splitlines()[-1] == f'@m3deploy {{"result": {len(modules)}}}', result.stderr


def test_node_code_uses_nothing_that_python_3_8_lacks():
    newer = {
        "removeprefix",
        "removesuffix",
        "is_relative_to",
        "with_stem",
        "hardlink_to",
        "file_digest",
        "pairwise",
    }
    for path, text in slurm_code().items():
        tree = ast.parse(text, feature_version=(3, 8))
        assert not newer & {it.attr for it in ast.walk(tree) if isinstance(it, ast.Attribute)}, path


def test_a_step_needs_the_holders_token_or_a_free_lock(node):
    orphan, alone = context.Node("demo", {}, "an-earlier-token"), context.Node("demo", {})
    with lock.step(alone):
        pass
    with pytest.raises(Fault, match="no longer holds"), lock.step(orphan):
        pass
    lock.acquire(node, "token", "ada@laptop", "apply", "noon")
    with lock.step(node):
        pass
    for other in (orphan, alone):
        with pytest.raises(Fault, match=r"ada@laptop \(apply, since noon\)"), lock.step(other):
            pass


def test_a_record_of_a_newer_format_is_never_rewritten(node):
    node.folder.mkdir(parents=True)
    (node.folder / "record.json").write_text('{"format": 3}')
    with pytest.raises(Fault, match="newer m3deploy"), record.editing(node):
        pass
    assert (node.folder / "record.json").read_text() == '{"format": 3}'


def deliver(node, **values):
    specs = {name: {"json_key": None} for name in values}
    secrets.deliver(node.with_files({"deployment.json": json.dumps({"secrets": specs})}), values, {})


def test_a_secret_that_is_put_back_looks_untouched(node):
    stamps = []
    for value in ("first", "second", "third", "first"):
        deliver(node, key=value)
        stamps.append(secrets.stamps(node, ["key"])["key"])
    assert (node.secret("key"), stamps[3], len(set(stamps))) == ("first", stamps[0], 3)
    assert os.stat(node.folder / "secrets/key").st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("Bearer one-key and two-key", "Bearer ******** and ********"),
        (repr('it\'s\\a "key"'), None),
        ("ServerArgs(api_key='replaced-long-ago', port=1)", "ServerArgs(api_key='********', port=1)"),
        ("non-default args: {'api_key': ['replaced']}", "non-default args: {'api_key': ['********']}"),
    ],
)
def test_logs_are_masked(node, line, masked):
    deliver(node, keys="one-key, two-key # ada", config=json.dumps({"k": 'it\'s\\a "key"'}))
    assert secrets.masker(node)(line) == (masked or "'********'")


def answer(content, finish="stop"):
    return Reply(200, json.dumps({"choices": [{"message": {"content": content}, "finish_reason": finish}]}))


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (answer("It is PARIS."), None),
        (answer("<mm:think>Lyon?</mm:think>Paris"), None),
        (answer("<think>Paris?</think>!!!!"), "wrong-answer"),
        (answer("!!!!", "length"), "wrong-answer"),
        (answer(None, "length"), "no-answer"),
        (Reply(500, "Paris"), "no-answer"),
        (Reply(200, "[]"), "no-answer"),
        (Reply(0, TIMED_OUT), "no-answer"),
    ],
)
def test_only_a_correct_answer_proves_a_server(reply, code):
    engine = object.__new__(EngineClient)
    engine.pool = {}
    engine.probe, engine.request = {"request": {}, "expect": "Paris"}, lambda *_: reply
    try:
        engine.check_answer(1)
    except Fault as fault:
        assert fault.finding["code"] == code
    else:
        assert code is None


def test_the_cache_of_the_smallest_rank_is_read_in_gib():
    loaded = load_profile("quickstart")
    vllm, sglang = (engines.engine(name).traits(loaded)["cache_gib_pattern"] for name in ("vllm", "sglang"))
    ranks = [
        f"(Worker_TP{rank} pid=7) Available KV cache memory: {15 - 3 * rank}.61 GiB" for rank in (0, 1, 1)
    ]
    assert cache_gib(ranks, vllm) == 12.61
    parts = [
        "Mamba Cache is allocated. conv_state size: 2.63GB, ssm_state size: 67.29GB",
        "KV Cache is allocated. #tokens: 1273920, K size: 38.88 GB, V size: 38.88 GB",
    ]
    assert cache_gib([f"[10:00:01 TP{rank}] {part}" for rank in (0, 1) for part in parts], sglang) == 147.68
    assert cache_gib(["loading"], vllm) is None


def test_the_cache_pool_is_read_in_each_wording():
    loaded = load_profile("quickstart")
    vllm, sglang = (engines.engine(name).traits(loaded)["cache_size_pattern"] for name in ("vllm", "sglang"))
    assert cache_tokens(["(EngineCore) INFO GPU KV cache size: 237,312 tokens"], vllm) == 237_312
    assert (
        cache_tokens(["[TP0] max_total_num_tokens=9000, chunked", "max_total_num_tokens=8000"], sglang)
        == 8000
    )
    assert cache_tokens(["loading"], vllm) is None


def test_the_secret_of_a_failed_change_is_masked_until_the_change_ends(node):
    for value in ("the-old-key", "the-new-key", "the-old-key"):
        deliver(node, key=value)
    assert secrets.masker(node)("the-new-key was refused") == "******** was refused"
    secrets.settle(node, ["key"], running=[])
    assert [path.read_text() for path in node.folder.glob("secrets*/*")] == ["the-old-key"]


def test_one_machine_under_two_names_is_told_from_a_colleagues_lock(node, monkeypatch):
    monkeypatch.setattr(lock.session, "SILENCE_SECONDS", -5)
    lock.acquire(node, "token", "ada@laptop", "apply", "noon")
    with pytest.raises(Fault, match="are one machine"):
        lock.acquire(context.Node("demo", {}), "token", "ada@laptop", "apply", "noon")
    with pytest.raises(Fault, match="being changed by ada"):
        lock.acquire(context.Node("demo", {}), "another", "grace@laptop", "apply", "noon")


@pytest.mark.parametrize(
    ("reply", "healthy"),
    [(Reply(0, TIMED_OUT), True), (Reply(500, "broken"), False), (answer(None, "length"), False)],
)
def test_progress_excuses_a_late_answer_and_no_other_failure(node, monkeypatch, reply, healthy):
    engine, tokens = object.__new__(EngineClient), count()
    engine.probe, engine.request = {"request": {}, "expect": "Paris"}, lambda *_: reply
    engine.metrics, engine.load = lambda: {"steps": next(tokens)}, lambda _: [1, 0]
    engine.pool = {"engine_traits": {"progress_metrics": ["steps"]}}
    monkeypatch.setattr(health, "EngineClient", lambda *_: engine)
    assert (health._engine(node, "engine-0", 1)["problem"] is None) == healthy
