"""Errors that no signature matches: which line is the fatal one, and of what kind it is."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from orchestrator import engines
from orchestrator.diagnose import causes_in
from orchestrator.diagnose.signatures import data_file
from orchestrator.rollout.proof import explain
from orchestrator.spec.findings import Fault
from tests.checks.cases import SGLANG, other
from tests.diagnose.test_diagnose import CASCADE, OOM, PREFIXES, READY, SERVING, STARTING, diagnose

KINDS = yaml.load((Path(__file__).parent / "kinds.yaml").read_text(), yaml.CSafeLoader)
DYING = "ERROR 12-25 [multiproc_executor.py:1] WorkerProc failed to start."
DEAD = "[2026-12-25 10:00:00] Received sigquit from a child process. It usually means the child failed."


def traceback(*steps):
    *frames, error = steps
    lines = ["Traceback (most recent call last):"] if frames else []
    for path, function in map(str.split, frames):
        lines += [f'  File "/opt/{path}", line 1, in {function}', "    step()"]
    return [*lines, error]


def pointed_at(log):
    return [(found.severity, found.code, log[found.line - 1]) for found in diagnose(log)]


@pytest.mark.parametrize("code", KINDS)
def test_an_error_is_named_by_its_kind(code):
    for steps in KINDS[code]:
        log = STARTING + traceback(*steps) + CASCADE
        assert pointed_at(log) == [("error", code, steps[-1])]
        assert "guess" in diagnose(log)[0].message


def test_every_kind_has_a_sample_and_sound_rules():
    data = data_file("kinds")
    assert {kind["code"] for kind in data["kinds"]} == KINDS.keys()
    for rule in (rule for kind in data["kinds"] for rule in kind["rules"]):
        assert rule.keys() <= {"type", "says", "about", "origin", "phase", "names_setting"}
        assert set(rule.get("phase", [])) <= data["phases"].keys()


@pytest.mark.parametrize("prefix", PREFIXES)
def test_frames_are_read_under_any_prefix(prefix):
    log = traceback(*KINDS["checkpoint-mismatch"][1]) + CASCADE
    assert diagnose(map(PREFIXES[prefix], log))[0].code == "checkpoint-mismatch"


def test_a_kind_makes_no_error_of_what_the_server_outlived():
    errors = [line for steps in KINDS["no-kernel"] + KINDS["engine-bug"] for line in traceback(*steps)]
    assert diagnose([*STARTING, *errors, *READY, *errors, *SERVING]) == []


@pytest.mark.parametrize(
    "first",
    [[DYING, "KeyError: 'rope'"], ["KeyError: 'rope'", DEAD], ["Fatal Python error: Segmentation fault"]],
)
def test_a_fatal_error_goes_before_a_later_known_cause(first):
    log = [*STARTING, *first, OOM, *CASCADE]
    (severity, _, line), later = pointed_at(log)
    assert (severity, later) == ("error", ("warning", "out-of-memory", OOM))
    assert line in first and line not in (DYING, DEAD)
    assert causes_in(log) == diagnose(log)


def test_a_known_cause_that_replaces_a_caught_exception_is_the_error():
    chain = ["KeyError: 'x'", "", "During handling of the above exception, another exception occurred:"]
    log = [DYING, *chain, *["."] * 40, OOM, *CASCADE]
    assert pointed_at(log) == [("error", "out-of-memory", OOM)]


def test_an_exception_that_the_start_got_past_is_not_the_fatal_one():
    log = ["KeyError: 'plugin'", "INFO 12-25 Starting to load model x", DYING, "OddError: flux", *CASCADE]
    assert pointed_at(log) == [("error", "unknown-failure", "OddError: flux")]


def test_with_no_exception_the_complaint_before_the_death_is_shown():
    reason = ["libflux: cannot open the channel", "flux.cc:4: non-zero status: 1"]
    log = [*STARTING, *reason, "INFO 12-25 failed to be quiet", DEAD, *traceback("x.py recv", "EOFError")]
    assert pointed_at(log) == [("error", "unknown-failure", reason[0])]
    assert pointed_at([*STARTING[:3], DEAD])[0][2] == DEAD


def test_the_settings_that_an_error_names_are_given_as_a_profile_s_keys():
    (finding,) = diagnose(
        ["ValueError: max_model_len needs --max-num-batched-tokens and VLLM_FLUX, not my_word"]
    )
    assert finding.fix.endswith(
        "serving.max_context, engine.args.max-num-batched-tokens, engine.env.VLLM_FLUX."
    )


@pytest.mark.parametrize("engine", ["", SGLANG])
def test_the_keys_are_those_that_set_the_flags(engine):
    sets = "parallel.tensor=2 parallel.pipeline=2 serving.max_sequences=8 serving.kv_cache_dtype=fp8"
    loaded = other("llama-8b", f"{sets} {engine}")
    keys = data_file("kinds")["keys"]
    settings = [it for it in engines.engine(loaded.profile.engine.name).settings(loaded) if it.key in keys]
    assert len(settings) >= 6
    assert [it.flag for it in settings if it.flag not in keys[it.key]] == []


def test_each_missed_field_report_is_named_at_its_line(field):
    expected = {
        "m3-build-without-model-code": ("block-size", 3),
        "dsv4-on-ampere": ("no-kernel", 3),
        "ascend-310p-operator-missing": ("no-kernel", 1),
        "kimi-aiter-mla-8-heads": ("kernel-head-count", 4),
        "nvshmem-halves-differ": ("library-version-mismatch", 1),
    }
    for record in yaml.load((field / "missed-failures.yaml").read_text(), yaml.CSafeLoader):
        if "log" in record:
            (finding,) = diagnose(record["log"].splitlines())
            assert (finding.code, finding.line) == expected.get(record["id"], (record["kind"], 3))


def test_a_worker_that_is_interrupted_has_not_failed():
    interrupted = ["Process EngineCore_DP0:", *traceback("vllm/core.py run_busy_loop", "KeyboardInterrupt")]
    assert diagnose([*READY, *SERVING, *interrupted, "free(): invalid pointer"]) == []


@pytest.mark.parametrize(
    ("other_rank", "is_shown"), [("RuntimeError: Connection closed by peer", True), (OOM, False)]
)
def test_a_rank_s_unknown_error_gives_way_to_a_cause_but_not_to_its_victim(other_rank, is_shown):
    logs = {"a": ["OddError: flux"], "b": [other_rank]}
    servers = [SimpleNamespace(host=host, name="s", spec={"role": "engine"}) for host in logs]
    replica = SimpleNamespace(ids={("a", "s")}, servers=servers)
    cluster = SimpleNamespace(gather=lambda call, hosts: (logs, {}))
    findings = explain(cluster, [replica], {"a": {"s": Fault("died", "it ended", "Read on.").finding}})
    assert ("unknown-failure" in [finding.code for finding in findings]) is is_shown
