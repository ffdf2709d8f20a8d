"""Prefill and decode pools in `validate`, `fit`, `size` and `init`."""

import json

import pytest

from orchestrator import checks
from orchestrator.checks.pairs import partners
from orchestrator.checks.sizing import size_options
from orchestrator.profile.load import load_profile
from tests.checks.cases import bundled, fit_report, found, other
from tests.checks.test_hybrid import SAMPLES
from tests.profile.texts import load

VLLM, SGLANG = "m3-mxfp8-b200-pd", "m3-bf16-h200-sglang-pd"
P, D = "pools.prefill.", "pools.decode."
CONNECTOR = "engine.args.kv-transfer-config"
SEGMENTS = "engine.env.PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:64,expandable_segments:True"
CODES = ("pair-", "role-", "connector-")
REFUSED = [
    (VLLM, "pools.decode=null", "pair-incomplete", "no decode pool serves"),
    (VLLM, f"{D}serving.model_name=other", "pair-incomplete", "no prefill pool serves other"),
    (VLLM, f"{D}engine.version=0.32.0", "pair-mismatch", "0.27.1 in the pool prefill, but 0.32.0 in"),
    (VLLM, f"{D}extends=m3-mxfp8-b200-sglang", "pair-mismatch", "engine.name is vllm"),
    (VLLM, f"{D}model.revision={'1' * 40}", "pair-mismatch", "the model's folder"),
    (VLLM, f"{P}model.path=/a/m3 {D}model.path=/b/m3", "pair-mismatch", "/a/m3 in the pool prefill"),
    (VLLM, f"{D}serving.kv_cache_dtype=auto", "pair-mismatch", "--kv-cache-dtype is fp8"),
    (VLLM, f"{D}engine.args.attention-config.backend=TRITON_ATTN", "pair-mismatch", "--attention-backend"),
    (VLLM, f"{D}engine.args.attention-config.indexer_kv_dtype=null", "pair-mismatch", "indexer_kv_dtype"),
    (VLLM, f"{D}serving.speculative.draft=Inferact/MiniMax-M3-EAGLE3-GQA", "pair-mismatch", "the draft's"),
    (VLLM, f"{D}engine.env.VLLM_KV_CACHE_LAYOUT=NHD", "pair-mismatch", "VLLM_KV_CACHE_LAYOUT"),
    (VLLM, f"{P}engine.args.block-size=256", "pair-mismatch", "--block-size is 256"),
    (VLLM, f"{D}parallel.tensor=4", "pair-layout", "4 KV heads"),
    (VLLM, f"{D}parallel.pipeline=2", "pair-layout", "a decoder with pipeline stages"),
    (VLLM, f"{P}parallel.pipeline=2", "pair-layout", "only the first pipeline stage"),
    (VLLM, f"{P}parallel.tensor=4 engine.env.VLLM_KV_CACHE_LAYOUT=NHD", "pair-layout", "cannot split"),
    (VLLM, f"{P}engine.args.kv-offloading-size=64", "connector-replaced", "silently replaces"),
    (VLLM, f"{CONNECTOR}.kv_connector=LMCacheConnectorV1", "connector-replaced", "replace NixlConnector"),
    (VLLM, f"{CONNECTOR}.kv_role=kv_producer", "connector-replaced", "contradicts the role decode"),
    (VLLM, f"{CONNECTOR}=false", "connector-replaced", "no cache moves"),
    (VLLM, "engine.env.VLLM_NIXL_SIDE_CHANNEL_HOST=localhost", "connector-replaced", "own address"),
    (VLLM, SEGMENTS, "role-unsupported", "expandable segments"),
    (VLLM, f"{D}share=10", "role-unsupported", "cannot have a share"),
    (VLLM, "serving.task=embed", "role-unsupported", "nothing to decode"),
    (VLLM, "hardware.accelerator=mi355x waive.role-unsupported=try", "role-unsupported", "MI355X"),
    (VLLM, "hardware.accelerator=ascend-910b", "role-unsupported", "need a connector"),
    (SGLANG, f"{D}parallel.tensor=16", "pair-layout", "only between equal sizes"),
    (SGLANG, f"{D}parallel.pipeline=2", "pair-layout", "parallel.pipeline is 1"),
    (SGLANG, f"{D}engine.args.page-size=64", "pair-mismatch", "--page-size is 128"),
    (SGLANG, f"{D}serving.kv_cache_dtype=fp8", "pair-mismatch", "--kv-cache-dtype is not set"),
    (SGLANG, f"{D}engine.args.disaggregation-transfer-backend=nixl", "pair-mismatch", "the connector"),
    (SGLANG, "engine.args.disaggregation-transfer-backend=fake", "connector-replaced", "moves no cache"),
    (SGLANG, "engine.args.disaggregation-bootstrap-port=8998", "connector-replaced", "a port of its own"),
]
# Each with whether it is doubted.
ACCEPTED = [
    (VLLM, f"{P}parallel.tensor=4", False),
    (VLLM, f"{P}parallel.tensor=4 {D}parallel.tensor=2 {D}parallel.data=4 {D}parallel.expert=true", False),
    (
        VLLM,
        f"{D}engine.args.attention-config.backend=null {D}engine.args.attention-backend=FLASHINFER",
        False,
    ),
    (VLLM, f"{SEGMENTS} engine.args.enable-sleep-mode=true", False),
    (VLLM, f"{D}engine.args.dtype=auto {P}serving.max_context=64k", False),
    (VLLM, f"{D}engine.args.dtype=bfloat16", True),
    (VLLM, f"{D}serving.max_context=64k", True),
    (VLLM, f"{D}engine.image=example/vllm:v0.27.1", True),
    (SGLANG, f"{D}engine.args.attention-backend=fa3", False),
    (SGLANG, f"{P}model.path=/a/m3 {D}model.path=/b/m3 engine.args.trust-remote-code=true", True),
]


def about_roles(findings):
    return {code: text for code, text in findings.items() if code.startswith(CODES)}


def few_by_default(cases, every):
    return [pytest.param(*case, marks=[pytest.mark.slow] * bool(n % every)) for n, case in enumerate(cases)]


@pytest.mark.parametrize(("name", "sets", "code", "words"), few_by_default(REFUSED, 2))
def test_a_pair_that_cannot_work_is_refused(name, sets, code, words):
    errors = about_roles(found(bundled(name, sets)))
    assert list(errors) == [code] and words in errors[code]


@pytest.mark.parametrize(("name", "sets", "is_doubted"), few_by_default(ACCEPTED, 3))
def test_a_pair_that_may_work_is_not(name, sets, is_doubted):
    findings = checks.check(bundled(name, sets), suggest=False).findings
    assert [finding for finding in findings if finding.severity == "error"] == []
    codes = {each.code for each in findings if each.code.startswith(CODES)}
    assert codes == ({"pair-doubtful"} if is_doubted else set())


def test_a_mismatch_stands_at_the_operators_line_and_blocks_either_pool():
    review = checks.review(
        load(f"extends: {VLLM}\npools:\n  prefill:\n    serving: {{kv_cache_dtype: auto}}")
    )
    (finding,) = [each for each in review.whole.findings if each.severity == "error"]
    assert (finding.file, finding.line) == ("prod.yaml", 4)
    assert review.against_starting == {"prefill": [finding], "decode": [finding]}


@pytest.mark.parametrize("name", [VLLM, SGLANG])
def test_a_profile_needs_only_each_pools_nodes(name):
    pools = "pools:\n  prefill: {nodes: [p-1]}\n  decode: {nodes: ['d-[1:3]']}"
    findings, deployment = checks.check(load(f"extends: {name}\n{pools}"))
    assert [finding for finding in findings if finding.severity == "error"] == []
    assert len(findings) == len({finding.message for finding in findings})
    assert [len(deployment.replicas_of(pool)) for pool in ("prefill", "decode")] == [1, 3]


def test_init_asks_for_each_pools_nodes(cli, tmp_path):
    path = tmp_path / "prod.yaml"
    assert "Leave out --node" in cli("init", path, "--extends", VLLM, "--node", "a").stderr
    cli("init", path, "--extends", VLLM)
    path.write_text(path.read_text().replace("# nodes", "nodes"))
    nodes = {pool.profile.role: pool.profile.nodes[0].host for pool in load_profile(str(path)).pools}
    assert nodes == {"prefill": "gpu-01", "decode": "gpu-02"}


def test_only_decoders_count_as_holding_requests():
    loaded = bundled(VLLM)
    assert [fit_report(loaded, pool).totals.requests for pool in loaded.pools] == [None, 4]


def test_an_sglang_decoder_keeps_no_earlier_states():
    sets = "engine.name=sglang engine.version=1.0.1 model.weights_bytes=1000000000 serving.max_context=1024"
    serving, decoding = (
        checks.fit(other(SAMPLES["qwen3-next"], f"{sets} role={role}")) for role in ("serve", "decode")
    )
    assert decoding.held_requests > serving.held_requests


@pytest.mark.slow
def test_what_fit_suggests_keeps_the_pair_working():
    loaded = bundled(SGLANG, f"serving.max_context=512k {P}serving.memory_fraction=0.9")
    changes = fit_report(loaded, loaded.pools[1]).suggestions
    assert any("serving.kv_cache_dtype=fp8" in change.sets for change in changes)
    for change in changes:
        sets = [f"{P}serving.memory_fraction=0.9", "serving.max_context=512k", *change.sets]
        assert found(load(f"extends: {SGLANG}", sets)) == {}, change


@pytest.mark.slow
@pytest.mark.parametrize("name", [VLLM, SGLANG])
def test_size_sizes_the_decoders_and_each_option_is_a_working_pair(name, cli):
    loaded = bundled(name)
    decode = loaded.pools[1]
    options = size_options(decode, 500, 131072, partners(loaded, decode))
    assert options
    for option in options:
        changed = load(f"extends: {name}", option.sets)
        assert found(changed) == {}, option
        assert fit_report(changed, changed.pools[1]).totals.requests == option.requests >= 500
    sized = json.loads(cli("size", name, "--users=500", "--context=128k", "--format=json").stdout)
    assert [each["set"] for each in sized["options"]] == [option.sets for option in options]
    prefill = json.loads(cli("size", name, "--users=500", "--pool=prefill", "--format=json").stdout)
    assert prefill["options"][0]["replicas"] == 1 and "one prompt" in prefill["note"]
