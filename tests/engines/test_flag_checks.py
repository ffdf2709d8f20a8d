import re

import pytest

from orchestrator import engines
from orchestrator.checks.flags import flag_findings
from orchestrator.engines.flags import flag_table, has_data, nearest, table_for, versions
from orchestrator.engines.moves import moved
from tests.engines.support import (
    DRAFT,
    EVERY_SETTING,
    OTHER_MODEL,
    bundled,
    findings,
    flags,
    load,
    load_text,
    servers,
)

SGLANG = {"name": "sglang"}
OLD_SGLANG = {"name": "sglang", "version": "0.5.23"}
TEXT_MODEL = {"model": {"repo": "MiniMaxAI/MiniMax-M2.7"}}
ASCEND = {"hardware": {"accelerator": "ascend-910b"}}


def only(found):
    assert len(found) == 1, found
    return found[0].severity, found[0].code, f"{found[0].message} {found[0].fix}"


def test_every_bundled_command_has_only_flags_of_its_version():
    for name, loaded in bundled().items():
        engine = loaded.profile.engine
        assert has_data(engine.name, engine.version), name
        assert [finding for finding in flag_findings(loaded) if finding.severity != "note"] == [], name
        for server in servers(loaded):
            assert flags(server).keys() <= table_for(loaded).spellings.keys(), name


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"args": {"max-num-batched-token": 1}}, "hidden-flag", "Did you mean max-num-batched-tokens?"),
        ({"args": {"enfroce-eager": True}}, "unknown-flag", "Did you mean enforce-eager?"),
        ({"args": {"mem-fraction-static": 0.8}}, "unknown-flag", "a flag of SGLang"),
        ({"args": {"logging-config": {}}}, "unknown-flag", "0.32.0 has"),
        ({"args": {"seed 1": True}}, "hidden-flag", "NAME: VALUE"),
        (SGLANG | {"args": {"tp": 8}}, "hidden-flag", "Did you mean tp-size?"),
        ({"args": {"swap-space": 16}}, "removed-flag", "0.17.1 still had it"),
        ({"args": {"device": "cuda"}}, "removed-flag", "hardware.accelerator"),
        ({"args": {"num-speculative-tokens": 3}}, "removed-flag", "serving.speculative.tokens"),
        ({"args": {"disable-log-requests": True}}, "removed-flag", "--enable-log-requests"),
        (SGLANG | {"args": {"disable-cuda-graph": True}}, "removed-flag", "--disable-decode-cuda-graph"),
        (SGLANG | {"env": {"SGLANG_ENABLE_CP_V2": "1"}}, "removed-variable", "does not start"),
        ({"args": {"seed": "1.5"}}, "flag-value", "a whole number"),
        ({"args": {"max-num-batched-tokens": "1.5K"}}, "flag-value", "a whole number"),
        ({"args": {"enforce-eager": 1}}, "flag-value", "true or false"),
        ({"args": {"tokenizer": True}}, "flag-value", "takes a value"),
        ({"args": {"dtype": "bf16"}}, "flag-value", "Did you mean bfloat16?"),
        ({"args": {"attention-backend": "FLASH_ATN"}}, "flag-value", "Did you mean FLASH_ATTN?"),
        ({"args": {"quantization": "ascend"}}, "flag-value", "cannot be 'ascend'"),
        ({"args": {"attention_config.indexer_kv_dtyp": "fp8"}}, "flag-value", "mean indexer_kv_dtype?"),
        ({"args": {"cc.cudagraph_mode": "FULL_DECODE"}}, "flag-value", "mean FULL_DECODE_ONLY?"),
        ({"args": {"compilation-config": "{'mode': 3}"}}, "flag-value", "JSON"),
        ({"args": {"lora-modules": ["a=b", "--port"]}}, "hidden-flag", "starts with a dash"),
        ({"args": {"lora-modules": []}}, "flag-value", "at least one"),
        ({"args": {"max-model-len": 4096}}, "flag-conflict", "serving.max_context, which makes it 131072"),
        ({"args": {"tp": 4}}, "flag-conflict", "parallel.tensor"),
        ({"args": {"dp": 2}}, "flag-conflict", "parallel.data"),
        ({"args": {"ep": True}}, "flag-conflict", "parallel.expert"),
        ({"args": {"kv-cache-dtype": "fp8"}}, "flag-conflict", "serving.kv_cache_dtype"),
        ({"args": {"served-model-name": "m3"}}, "flag-conflict", "serving.model_name"),
        ({"args": {"q": "fp8", "quantization": "awq"}}, "flag-conflict", "are both --quantization"),
        ({"args": {"enable-auto-tool-choice": False}}, "flag-conflict", "serving.tool_calls"),
        ({"args": {"sc.model": "/d"}, "serving": {"speculative": DRAFT}}, "flag-conflict", "names a draft"),
        (
            {"args": {"limit-mm-per-prompt.video": 1}, "serving": {"max_videos": 0}},
            "flag-conflict",
            "max_videos",
        ),
        (
            SGLANG | {"args": {"disable-radix-cache": True}, "serving": {"prefix_caching": True}},
            "flag-conflict",
            "",
        ),
        (SGLANG | {"args": {"enable-metrics": False}}, "flag-conflict", "drained"),
        ({"args": {"port": 9000}}, "flag-owned", "serving.port"),
        ({"args": {"config": "x.yaml"}}, "flag-owned", "hide flags"),
        ({"env": {"VLLM_API_KEY": {"env": "K"}}}, "flag-owned", "serving.api_key"),
        (SGLANG | {"args": {"model": "/m"}}, "flag-owned", "model.repo"),
        ({"serving": {"tool_calls": "minimax-m3"}}, "unsupported-setting", "Did you mean minimax_m3?"),
        ({"serving": {"text_only": True, "max_images": 1}}, "unsupported-setting", "leaves out the vision"),
        (OLD_SGLANG | {"serving": {"text_only": True}}, "unsupported-setting", "SGLang 1.0.1"),
        (SGLANG | {"serving": {"model_name": "a:b"}}, "unsupported-setting", "colon"),
        (ASCEND | {"serving": {"kv_cache_dtype": "fp8"}}, "unsupported-setting", "no FP8"),
        (
            {"model": OTHER_MODEL, "serving": {"thinking": "enabled"}},
            "unsupported-setting",
            "no thinking switch",
        ),
        ({"model": OTHER_MODEL, "serving": {"tool_calls": True}}, "unsupported-setting", "Name the parser"),
        (
            {"version": "0.11.2", "serving": {"text_only": True, "tool_calls": False, "reasoning": False}},
            "unsupported-setting",
            "needs --language-model-only",
        ),
    ],
)
def test_errors(changes, code, words):
    severity, found_code, text = only(findings(**changes))
    assert (severity, found_code) == ("error", code)
    assert words in text


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"env": {"VLLM_USE_V1": "1"}}, "removed-variable", "only engine"),
        ({"env": {"VLLM_ATTENTION_BACKEND": "X"}}, "removed-variable", "--attention-backend"),
        ({"env": {"VLLM_ROCM_USE_AITRE": "1"}}, "unknown-variable", "Did you mean VLLM_ROCM_USE_AITER?"),
        (
            OLD_SGLANG | TEXT_MODEL | {"args": {"disable-cuda-graph": True}},
            "deprecated-flag",
            "--cuda-graph-backend",
        ),
    ],
)
def test_warnings(changes, code, words):
    severity, found_code, text = only(findings(**changes))
    assert (severity, found_code) == ("warning", code)
    assert words in text


@pytest.mark.parametrize(
    "changes",
    [
        {"args": {"max-model-len": "128K", "gpu-memory-utilization": "0.920", "tp": 8, "dp": 1}},
        {"args": {"max-model-len": "auto"}, "serving": {"max_context": None}},
        {"args": {"max-num-batched-tokens": "8k", "max-num-seqs": 8, "enable-prefix-caching": "off"}},
        {"args": {"kv-cache-dtype": "fp8_e5m2"}, "serving": {"kv_cache_dtype": "fp8"}},
        {"args": {"served-model-name": ["MiniMaxAI/MiniMax-M3", "m3"]}},
        {"args": {"attention-backend": "flash_attn", "disable-log-stats": False}},
        {"args": {"tool-parser-plugin": "/p.py"}, "serving": {"tool_calls": "mine"}},
        ASCEND | {"args": {"quantization": "ascend"}, "env": {"VLLM_ASCEND_ENABLE_NZ": "1"}},
        SGLANG | {"args": {"ep": 4}, "parallel": {"expert": True}},
        SGLANG | {"serving": {"api_key": {"env": "K"}, "text_only": True}},
        {"version": "v0.27.1rc1", "serving": {"api_key": {"env": "K"}}},
    ],
)
def test_sound_profiles_have_no_finding(changes):
    assert findings(**changes) == []


@pytest.mark.parametrize(("name", "oldest"), [("vllm", "0.24.0"), ("sglang", "0.5.22")])
def test_every_setting_exists_in_every_version_that_has_m3(name, oldest):
    for version in versions(name)[versions(name).index(oldest) :]:
        loaded = load(name, version, serving=EVERY_SETTING | {"api_key": None})
        assert [finding for finding in flag_findings(loaded) if finding.code != "open-media"] == []
        assert flags(servers(loaded)[0]).keys() <= table_for(loaded).spellings.keys()


def test_a_version_without_data_gets_warnings_from_the_nearest():
    found = findings(version="0.28.0", args={"swap-space": 4, "seed": "x"})
    assert {(finding.code, finding.severity) for finding in found} == {
        ("removed-flag", "warning"),
        ("flag-value", "warning"),
        ("no-flag-data", "note"),
    }
    assert [nearest("vllm", version) for version in ("0.28.0", "0.8.5", "nightly")] == [
        "0.27.1",
        "0.11.0",
        "0.35.0",
    ]
    assert nearest("sglang", "0.6.0") == "0.5.23"
    assert not has_data("vllm", "0.27.1.dev5")


def test_a_finding_points_at_the_line_of_the_inner_key():
    text = (
        "extends: m3-bf16-h200\nengine:\n  args:\n    attention_config:\n      backend: auto\n      bakend: x"
    )
    assert [finding.line for finding in flag_findings(load_text(text))] == [6]


def test_no_message_repeats_a_key():
    secret = "a-short-key"
    args = {"api-key": secret, f"hf-token {secret}": True, "kv-transfer-config": f'{{"password": "{secret}"'}
    found = findings(args=args)
    assert len(found) == 3
    assert secret not in repr(found)


def test_a_sound_profile_reads_the_data_of_one_version_only():
    flag_table.cache_clear()
    moved.cache_clear()
    assert flag_findings(load_text("extends: m3-nvfp4-b200")) == []
    assert (flag_table.cache_info().misses, moved.cache_info().misses) == (1, 0)


@pytest.mark.parametrize("name", engines.NAMES)
def test_our_own_lists_name_real_flags(name):
    tables = [flag_table(name, version) for version in versions(name)]
    known = {flag for table in tables for flag in table.flags}
    assert engines.engine(name).OWNED.keys() <= known
    for old, move in moved(name).items():
        assert not tables[-1].has(old) and old not in tables[-1].variables
        assert set(re.findall(r"--([\w-]+)", move.advice)) <= tables[-1].flags.keys()
        places = [table.flags[move.flag] for table in tables if move.flag in table.flags]
        assert not move.key or any(move.key in flag.get("keys", [move.key]) for flag in places)
        assert not move.value or move.value in places[-1].get("choices", [move.value])
