import json

import pytest

from orchestrator import engines
from orchestrator.engines.common import probe_options
from orchestrator.findings import Refusal
from tests.engines.support import (
    DRAFT,
    EVERY_SETTING,
    OTHER_MODEL,
    flags,
    load,
    load_text,
    rendered,
    servers,
)

both = pytest.mark.parametrize("name", engines.NAMES)
HEAD = "@{head_address}"


def test_every_setting_under_vllm():
    [server] = servers(load(serving=EVERY_SETTING))
    given = flags(server)
    draft = json.loads(given.pop("speculative-config"))
    assert "Inferact--MiniMax-M3-EAGLE3-GQA" in draft.pop("model")
    assert draft == {"method": "eagle3", "num_speculative_tokens": 3}
    assert given == {
        "allowed-media-domains": "a.example.com b.example.com",
        "allowed-origins": "[]",
        "default-chat-template-kwargs": '{"thinking_mode":"enabled"}',
        "enable-auto-tool-choice": "",
        "gpu-memory-utilization": "0.85",
        "host": "::",
        "kv-cache-dtype": "fp8",
        "limit-mm-per-prompt": '{"image":2,"video":0}',
        "max-model-len": "8192",
        "max-num-seqs": "16",
        "no-enable-chunked-prefill": "",
        "no-enable-prefix-caching": "",
        "port": "8000",
        "reasoning-parser": "minimax_m3",
        "served-model-name": "MiniMaxAI/MiniMax-M3",
        "shutdown-timeout": "25",
        "tensor-parallel-size": "8",
        "tool-call-parser": "minimax_m3",
    }
    assert server["secret_env"] == {"VLLM_API_KEY": "api-key"}
    assert server["env"]["VLLM_MEDIA_URL_ALLOW_REDIRECTS"] == "0"


def test_every_setting_under_sglang():
    [server] = servers(
        load("sglang", serving=EVERY_SETTING | {"tool_calls": "minimax-m3", "reasoning": "auto"})
    )
    given = flags(server)
    assert "MiniMaxAI--MiniMax-M3" in given.pop("model-path")
    assert "EAGLE3-GQA" in given.pop("speculative-draft-model-path")
    assert given.pop("config").endswith("/secrets/api-key.yaml")
    assert given == {
        "allowed-media-domains": "a.example.com b.example.com",
        "chunked-prefill-size": "-1",
        "context-length": "8192",
        "default-chat-template-kwargs": '{"thinking_mode":"enabled"}',
        "disable-radix-cache": "",
        "dist-timeout": "3600",
        "enable-metrics": "",
        "host": "::",
        "kv-cache-dtype": "fp8_e4m3",
        "limit-mm-data-per-request": '{"image":2,"video":0}',
        "max-running-requests": "16",
        "mem-fraction-static": "0.85",
        "no-allow-local-media-files": "",
        "port": "8000",
        "reasoning-parser": "auto",
        "served-model-name": "MiniMaxAI/MiniMax-M3",
        "speculative-algorithm": "EAGLE3",
        "speculative-eagle-topk": "1",
        "speculative-num-draft-tokens": "4",
        "speculative-num-steps": "3",
        "tool-call-parser": "minimax-m3",
        "tp-size": "8",
    }
    assert server["secrets"] == ["api-key.yaml"]


def test_the_memory_fraction_is_never_left_to_the_engine():
    unset = {"memory_fraction": None}
    assert rendered(version="0.35.0", serving=unset)["gpu-memory-utilization"] == "0.92"
    assert rendered("sglang", serving=unset)["mem-fraction-static"] == "0.8"


@both
def test_a_server_stays_off_the_hub_and_logs_no_prompt(name):
    [server] = servers(load(name))
    assert server["env"]["HF_HUB_OFFLINE"] == "1"
    assert server["env"][f"{name.upper()}_HOST_IP"] == "127.0.0.1"
    assert not [flag for flag in flags(server) if "log-requests" in flag]


def test_start_limits_rise_with_the_health_timeout_and_never_fall():
    for seconds, limit in ((60, "3600"), (7200, "7200")):
        health = {"start_timeout_seconds": seconds}
        assert servers(load(health=health))[0]["env"]["VLLM_ENGINE_READY_TIMEOUT_S"] == limit
        assert rendered("sglang", health=health)["dist-timeout"] == limit


def test_text_only_takes_the_flag_that_the_release_has_for_the_model():
    text_only = {"text_only": True}
    assert "language-model-only" in rendered(serving=text_only)
    assert "language-model-only" in rendered("sglang", "1.0.1", serving=text_only)
    assert "disable-multimodal" in rendered("sglang", "1.0.1", serving=text_only, model=OTHER_MODEL)


@pytest.mark.parametrize(("written", "bind"), [("[::1]", "::1"), ("localhost", "127.0.0.1"), ("0::0", "::")])
def test_a_bind_address_is_given_as_the_engines_take_it(written, bind):
    assert rendered(serving={"bind": written})["host"] == bind


@pytest.mark.parametrize(
    "serving",
    [
        {"bind": "0.0.0.0:8000"},
        {"bind": "fe80::1%$(id)"},
        {"media_hosts": "https://a.example"},
        {"media_hosts": "*.a"},
    ],
)
def test_what_is_no_address_is_refused(serving):
    with pytest.raises(Refusal, match=r"not an IP address|not a host name"):
        load(serving=serving)


def test_yes_no_and_off_work_the_settings_that_also_take_a_name():
    text = "extends: m3-bf16-h200\nserving: {tool_calls: no, reasoning: Yes, thinking: off}"
    serving = load_text(text).profile.serving
    assert (serving.tool_calls, serving.reasoning, serving.thinking) == (False, True, "disabled")


@both
def test_the_probe_turns_thinking_off_where_the_model_has_a_switch(name):
    assert probe_options(load(name)) == {"chat_template_kwargs": {"thinking_mode": "disabled"}}
    assert probe_options(load(name, model=OTHER_MODEL)) == {}


def test_vllm_data_parallel_across_nodes():
    loaded = load(parallel={"tensor": 4, "data": 4}, serving={"api_key": {"env": "K"}}, args={"asc": 2})
    head, other = servers(loaded)
    shared = {
        "data-parallel-size-local": "2",
        "data-parallel-address": HEAD,
        "data-parallel-rpc-port": "29501",
    }
    assert flags(head).items() >= (shared | {"api-server-count": "2"}).items()
    assert flags(other).items() >= (shared | {"headless": "", "data-parallel-start-rank": "2"}).items()
    assert not {"headless", "data-parallel-start-rank", "nnodes"} & flags(head).keys()
    assert not {"api-server-count", "host", "port"} & flags(other).keys()
    assert (other["port"], other["secrets"]) == (None, [])
    assert other["env"]["VLLM_HOST_IP"] == "@{fabric_address}"


@pytest.mark.parametrize("parallel", [{"tensor": 16}, {"pipeline": 2}, {"tensor": 16, "data": 2}])
def test_vllm_groups_that_span_nodes(parallel):
    ranks = list(map(flags, servers(load(parallel=parallel))))
    for rank, given in enumerate(ranks):
        expected = {
            "nnodes": str(len(ranks)),
            "node-rank": str(rank),
            "master-addr": HEAD,
            "master-port": "29500",
        }
        assert given.items() >= expected.items()
        assert ("headless" in given) == (rank > 0)


@pytest.mark.parametrize(
    ("version", "groups"),
    [("1.0.1", {"attn-dp-size": "4"}), ("0.5.18", {"dp-size": "4", "enable-dp-attention": ""})],
)
def test_sglang_counts_attention_groups_within_its_tensor_parallel_size(version, groups):
    parallel = {"tensor": 4, "data": 4, "expert": True}
    head, other = servers(
        load("sglang", version, parallel=parallel, serving={"max_sequences": 8, "bind": "::"})
    )
    sizes = {
        "tp-size": "16",
        "ep-size": "16",
        "max-running-requests": "32",
        "dist-init-addr": f"{HEAD}:29500",
    }
    assert flags(head).items() >= (sizes | groups | {"node-rank": "0", "host": "::"}).items()
    assert flags(other).items() >= (sizes | groups | {"node-rank": "1", "host": "127.0.0.1"}).items()
    assert {29500, 29506, 29513} <= set(head["ports"])
    assert other["port"] is None


def test_sglang_brackets_an_ipv6_head():
    nodes = [{"host": "a", "fabric_address": "2001:db8::1"}, "b"]
    assert rendered("sglang", parallel={"tensor": 16}, nodes=nodes)["dist-init-addr"] == "[2001:db8::1]:29500"


@both
def test_replicas_on_one_node_share_no_port(name):
    on_node = servers(load(name, parallel={"tensor": 1, "data": 2, "expert": True}, replicas=4))
    ports = [port for server in on_node for port in server["ports"]]
    assert len(on_node) == 4
    assert len(ports) == len(set(ports))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "sglang", "parallel": {"data": 2}}, "only with experts shared"),
        ({"parallel": {"tensor": 6, "data": 4}}, "cannot lay data-parallel groups"),
        ({"parallel": {"tensor": 16}, "args": {"distributed-executor-backend": "ray"}}, "no Ray cluster"),
    ],
)
def test_a_layout_that_the_engine_lacks_is_refused(changes, cause):
    with pytest.raises(Refusal, match=cause):
        servers(load(**changes))


@pytest.mark.parametrize(
    ("yaml", "words"),
    [
        ("chat-template: -x", ["--chat-template=-x"]),
        ("chat-template: no", ["--chat-template", "no"]),
        ("chat-template: ''", ["--chat-template", ""]),
        ("tokenizer-revision: 1.10", ["--tokenizer-revision", "1.10"]),
        ("tokenizer-revision: 0012", ["--tokenizer-revision", "0012"]),
        ("seed: -1", ["--seed=-1"]),
        ("cudagraph_capture_sizes: [1, 2]", ["--cudagraph-capture-sizes", "1", "2"]),
        ("allowed-headers: ['*']", ["--allowed-headers", '["*"]']),
        ("middleware: [a.b, c.d]", ["--middleware", "a.b", "--middleware", "c.d"]),
        ("async-scheduling: false", ["--no-async-scheduling"]),
        ("async-scheduling: no", ["--no-async-scheduling"]),
        ("no-async-scheduling: true", ["--no-async-scheduling"]),
        ("aggregate-engine-logging: false", []),
        ("-O3: true", ["--optimization-level", "3"]),
        ("-cc.mode: 3", ["--compilation-config", '{"mode":3}']),
        ("hf-overrides: {b: {c: no}, a: é}", ["--hf-overrides", '{"a":"é","b":{"c":false}}']),
        ("""hf-overrides: '{"b": null, "a": 1}'""", ["--hf-overrides", '{"a":1,"b":null}']),
    ],
)
def test_args_reach_the_command_as_they_were_meant(yaml, words):
    plain = servers(load_text("extends: m3-bf16-h200"))[0]["argv"]
    argv = servers(load_text(f"extends: m3-bf16-h200\nengine:\n  args:\n    {yaml}"))[0]["argv"]
    start = argv.index(words[0]) if words else 0
    assert argv == [*plain[:start], *words, *plain[start:]]


def test_a_flag_that_a_release_gave_an_opposite_is_read_as_that():
    given = rendered(version="0.35.0", args={"disable-prefix-caching": True})
    assert "no-enable-prefix-caching" in given


def test_json_in_args_joins_the_structured_settings_and_defaults_give_way():
    args = {"speculative-config": {"attention_backend": "FLASH_ATTN"}, "shutdown-timeout": 5}
    given = rendered(args=args, serving={"speculative": DRAFT})
    keys = {"attention_backend", "method", "model", "num_speculative_tokens"}
    assert json.loads(given["speculative-config"]).keys() == keys
    assert given["shutdown-timeout"] == "5"


def test_where_and_in_which_order_a_value_is_written_changes_nothing():
    first = load(args={"seed": 1, "dtype": "half", "max-num-seqs": 4})
    second = load(args={"dtype": "half", "seed": 1}, serving={"max_sequences": 4})
    assert servers(first)[0]["argv"] == servers(second)[0]["argv"]
