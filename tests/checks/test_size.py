"""`size`, and the cluster's totals in `fit`."""

import json

import pytest

from orchestrator import checks
from orchestrator.checks.sizing import size_options
from tests.checks.cases import SGLANG, bundled, found, other
from tests.checks.test_hybrid import MINILM

POOLS = """\
extends: m3-mxfp8-h200
pools: {chat: {nodes: [gpu-01]}, next: {nodes: [gpu-02], serving: {model_name: next}}}
"""


def held(loaded):
    """The requests that a whole deployment runs at once, and its nodes."""
    deployment = checks.check(loaded).deployment
    each = checks.fit(loaded).full_requests * loaded.profile.parallel.data
    return each * len(deployment.spec["replicas"]), len(deployment.hosts)


@pytest.mark.parametrize(
    ("name", "kept", "least"),
    [("m3-mxfp8-h200", [2, 3, 6], 2), pytest.param("m3-bf16-h200", [4, 15, 34], 2, marks=pytest.mark.slow)],
)
def test_200_users_of_m3_at_64k(cli, name, kept, least):
    """The best layout, the best within a node and the profile's own come before any with less precision."""
    arguments = ["size", name, "--users=200", "--context=64k", "--hourly-price=28", "--format=json"]
    options = json.loads(cli(*arguments).stdout)["options"]
    assert [(option["nodes"], option["gives_up"]) for option in options[:3]] == [(it, None) for it in kept]
    assert all(option["gives_up"] for option in options[3:])
    assert min(option["nodes"] for option in options) == least
    assert (options[0]["nodes_with_spare"], options[0]["hourly_cost"]) == (kept[0] + 2, kept[0] * 28)
    for option in options:
        loaded = bundled(option["profile"], " ".join(option["set"]))
        assert (found(loaded), held(loaded)) == ({}, (option["requests"], option["nodes"]))
        assert option["requests"] >= 200


@pytest.mark.parametrize(
    ("config", "sets", "context"),
    [
        ("qwen3-32b", "model.weights_bytes=65524246528 hardware.accelerator=l40s", 8192),
        ("gpt-oss-20b", f"model.weights_bytes=41829514368 parallel.tensor=3 {SGLANG}", 32768),
        (MINILM, "model.weights_bytes=90868376 hardware.accelerator=l4", 512),
    ],
)
def test_any_model_is_sized_even_if_its_profile_does_not_fit(config, sets, context):
    best = size_options(other(config, sets), 300, context)[0]
    loaded = other(config, " ".join([sets, *best.sets]))
    assert (found(loaded), held(loaded), best.gives_up) == ({}, (best.requests, best.nodes), "")
    assert best.requests >= 300


def test_one_pool_is_sized_at_a_time(cli, tmp_path):
    (tmp_path / "prod.yaml").write_text(POOLS)
    arguments = ["size", tmp_path / "prod.yaml", "--users=20", "--context=8k", "--format=json"]
    assert cli(*arguments).exit_code == 2
    option = json.loads(cli(*arguments, "--pool=next").stdout)["options"][-1]
    assert option["set"] == ["pools.next.serving.max_context=8192", "pools.next.replicas=auto"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--context=lots", 2, "such as 8000 or 64k"),
        ("--context=2M", 1, "at most 1,048,576 tokens"),
        ("--set=model.repo=some/model --set=model.revision=null", 1, "cannot be sized"),
        ("--set=hardware.memory_mib=4000", 1, "no layout"),
        ("--set=engine.env.HF_TOKEN=hf_abcdefghijklmnop", 1, "literal-secret"),
    ],
)
def test_what_cannot_be_sized_is_refused(cli, arguments, status, words):
    result = cli("size", "m3-mxfp8-h200", "--users=1", *arguments.split())
    assert (result.exit_code, words in result.output, "hf_abc" in result.output) == (status, True, False)


def test_fit_shows_the_clusters_totals(cli):
    sets = ["serving.max_context=64k", "nodes=gpu-[1:4]", "replicas=auto"]
    arguments = ["fit", "m3-bf16-h200", *(f"--set={text}" for text in sets)]
    cluster = json.loads(cli(*arguments, "--format=json").stdout)["cluster"]
    assert cluster == {"nodes": 4, "devices": 32, "replicas": 4, "requests": 24}
    assert "24 requests at once, in 4 replicas on 4 nodes" in cli(*arguments).stdout
