"""A file as people type or save it reads like the clean one, or is refused with the cause."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import checks
from orchestrator.findings import Refusal
from orchestrator.profile.source import MAX_BYTES, MAX_DEPTH
from tests.profile.texts import PARENT, load, refusals

CLEAN = """\
extends: m3-mxfp8-b300
hardware:
  accelerator: b200
engine:
  args:
    max-num-batched-tokens: 8192
    attention-config:
      backend: FLASH_ATTN
      use_trtllm_attention: false
serving:
  max_context: 131072
  text_only: false
"""
TWO_PORTS = PARENT + "x-a: &a {port: 8001}\nx-b: &b {port: 8002, max_sequences: 4}\n"
MAP = "attention-config:\n      backend: FLASH_ATTN\n      use_trtllm_attention: false"


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("\n", "\r\n"),
        ("\n", "  # a comment\n"),
        ("extends", "\ufeffextends"),
        ("extends", "%YAML 1.1\n---\nextends"),
        ("b200", "B200"),
        ("b200", "NVIDIA B200"),
        ("131072", "128k"),
        ("131072", "128K"),
        ("131072", "131,072"),
        ("131072", "'131072'"),
        ("8192", "8_192"),
        ("text_only: false", "text_only: no"),
        ("text_only: false", "text_only: Off"),
        ("max-num-batched-tokens", "--max-num-batched-tokens"),
        ("max-num-batched-tokens", "max_num_batched_tokens"),
        (MAP, "attention_config.backend: FLASH_ATTN\n    --attention-config.use_trtllm_attention: false"),
        (MAP, "attention-config.backend: FLASH_ATTN\n    attention_config: {use_trtllm_attention: False}"),
        (MAP, 'attention-config: {"backend":"FLASH_ATTN","use_trtllm_attention":false}'),
        (MAP, """attention-config: '{"backend": "FLASH_ATTN", "use_trtllm_attention": false}'"""),
        (
            "serving:\n  max_context: 131072",
            "x-a: &a {max_context: 131072, text_only: true}\nserving:\n  <<: *a",
        ),
        ("serving:\n  max_context: 131072", "x-n: &n 131072\nserving:\n  max_context: *n"),
        ("serving:", "parallel:\n  # tensor: 8\nserving:"),
        ("  args:", "  env:\n  args:"),
    ],
)
def test_same_as_the_clean_file(clean, typed):
    assert clean in CLEAN
    assert load(CLEAN.replace(clean, typed)).profile == load(CLEAN).profile


@pytest.mark.parametrize("spelling", ["ascend_910b", "Ascend 910B", "ascend910b", "910B"])
def test_spellings_of_an_accelerator(spelling):
    assert load(PARENT, [f"hardware.accelerator={spelling}"]).profile.hardware.accelerator == "ascend-910b"


@pytest.mark.parametrize(
    "word", ["no", "1.10", "0123456789012345678901234567890123456789", "12345e7", "0x1f"]
)
def test_text_stays_text(word):
    profile = load(
        PARENT
        + f"model: {{revision: {word}}}\nserving: {{model_name: {word}}}\n"
        + f"engine: {{version: {word}, env: {{A: {word}}}, args: {{tokenizer-revision: {word}}}}}"
    ).profile
    engine = profile.engine
    assert {profile.model.revision, profile.serving.model_name, engine.version} == {word}
    assert (engine.env["A"], engine.args["tokenizer-revision"]) == (word, word)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "is empty"),
        ("# only a comment\n", 1, "is empty"),
        ("- a\n- b\n", 1, "not a map"),
        (PARENT + "serving:\n\tport: 1\n", 3, "with a tab"),
        (PARENT + "name: a\nname: b\n", 3, "given twice, here and on line 2"),
        (PARENT + "engine:\n  args:\n    a-b: 1\n    a_b: 2\n", 5, "given twice"),
        (PARENT + "engine:\n  args:\n    a.b: 1\n    a: {b: 2}\n", 5, "given twice"),
        (PARENT + "engine:\n  args:\n    enforce-eager:\n", 4, "`true`"),
        (PARENT + "waive:\n  licence:\n", 3, "Give the reason"),
        ("extends: prod.yaml\n", 1, "goes in a circle"),
        (PARENT + "---\nname: a\n", 3, "second YAML document"),
        (PARENT + "<<<<<<< HEAD\nname: a\n=======\n", 3, "merge conflict"),
        ("```yaml\n" + PARENT + "```\n", 1, "Markdown fence"),
        (PARENT + "serving:\n\u00a0\u00a0port: 1\n", 3, "no-break space"),
        (PARENT + "name:\u00a0a\nreplicas: 1\n", 2, "no-break space"),
        (PARENT + "serving：\n  port: 1\n", 2, "full-width colon"),
        (PARENT + "serving:\n  model_name: “m3”\n", 3, "curly quote"),
        (PARENT + "serving:\n  port:8001\n", 2, "space after the colon"),
        (PARENT + "serving.port: 8001\n", 2, "Dots are for --set"),
        (PARENT + "nodes: [gpu-[01:16]]\n", 2, "needs quotes"),
        (PARENT + "serving: {memory_fraction: 90}\n", 2, "0.9 for 90%"),
        (PARENT + "serving: *nowhere\n", 2, "no anchor"),
        (PARENT + "name: !vault abc\n", 2, "tags are not supported"),
        (PARENT + "name: !!binary YQ==\n", 2, "tags are not supported"),
        (PARENT + "nodes: !!set {a, b}\n", 2, "tags are not supported"),
        (PARENT + "replicas: !!int 1.5\n", 2, "is no !!int"),
        (
            TWO_PORTS + "serving:\n  <<: *a\n  <<: *b\n",
            6,
            "port is given twice, by this << and by that on line 5",
        ),
        (PARENT + "name: \x07\n", 2, "control character"),
        (PARENT.encode() + "# café\n".encode("latin-1"), 2, "not UTF-8"),
        (PARENT + "version: 2\n", 2, "Upgrade m3deploy"),
    ],
)
def test_refused_with_its_cause(text, line, cause):
    [finding] = refusals(text)
    assert (finding.file, finding.line) == ("prod.yaml", line)
    assert cause in f"{finding.message} {finding.fix}"


@pytest.mark.parametrize(
    ("serving", "port"),
    [("{<<: [*a, *b]}", 8001), ("{<<: *a, <<: *b, port: 8003}", 8003), ("{<<: *b, <<: {bind: '::1'}}", 8002)],
)
def test_merges_that_leave_no_doubt(serving, port):
    merged = load(TWO_PORTS + f"serving: {serving}").profile.serving
    assert (merged.port, merged.max_sequences) == (port, 4)


DOUBLINGS = "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(13))
BOMB = "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * MAX_BYTES, "larger than 1 MiB"),
        ("x-a: " + "[" * 5000, f"deeper than {MAX_DEPTH}"),
        (BOMB, "more than 100,000 values"),
        (f"x-0: &a0 {'x' * 500_000}\n{DOUBLINGS}", "more than 1,000,000 characters"),
        (f"x-0: &a0 {{{'x' * 1000}: }}\n{DOUBLINGS}", "more than 1,000,000 characters"),
        ("nodes: ['gpu-[1:999999]']", "more than 4096"),
        ("hardware: {devices_per_node: 1000000000}", "at most 128"),
        ("parallel: {tensor: 1000000}", "at most 4,096"),
        (f"serving: {{max_context: {'9' * 400}}}", "at most"),
    ],
    ids=["size", "nesting", "aliases", "long text", "long key", "nodes", "devices", "tensor", "context"],
)
def test_input_past_a_limit(text, limit):
    assert limit in refusals(PARENT + text)[0].message


KEYS = [
    *(
        "name",
        "replicas",
        "nodes",
        "waive",
        "model.repo",
        "model.weights_bytes",
        "engine.version",
        "engine.image",
    ),
    *("hardware.accelerator", "hardware.memory_mib", "parallel.tensor", "parallel.pipeline", "parallel.data"),
    *(
        "serving.max_context",
        "serving.bind",
        "serving.speculative.draft",
        "engine.env.VLLM_CPU_KVCACHE_SPACE",
    ),
    *(
        f"engine.args.{flag}"
        for flag in (
            *(
                "block-size",
                "hf-overrides",
                "attention-config",
                "speculative-config",
                "quantization",
                "dtype",
            ),
            *("kv-cache-memory-bytes", "cpu-offload-gb", "max-num-seqs", "ep-size", "kv-cache-dtype"),
            *("decode-context-parallel-size", "max-num-batched-tokens", "moe-dense-tp-size", "max-model-len"),
        )
    ),
]
VALUES = [
    "",
    "0",
    "-1",
    "3",
    "0.5",
    "1e+99",
    "nan",
    "²",
    "true",
    "null",
    "cpu",
    "a/b",
    "[]",
    "[1]",
    "{}",
    "{a: b}",
]


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["m27-fp8-h200", "m3-bf16-h200-sglang"]),
    st.lists(st.tuples(st.sampled_from(KEYS), st.sampled_from(VALUES)), min_size=1, max_size=2),
)
def test_any_value_gives_findings_and_never_a_crash(parent, pairs):
    try:
        findings = checks.check(
            load(f"extends: {parent}", [f"{key}={value}" for key, value in pairs])
        ).findings
    except Refusal as refusal:
        findings = refusal.findings
    assert all(finding.file and finding.message and finding.fix for finding in findings)
