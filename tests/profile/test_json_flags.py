"""A value inside an engine's JSON flag reaches the engine with the type that it was written with."""

import json
import shlex

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestrator import catalog, checks
from orchestrator.engines.arguments import flag_words
from orchestrator.importer import import_file
from orchestrator.profile.lockfile import Lock, lock_text
from tests.profile.texts import PARENT, load, refusals


def sent(loaded):
    """The JSON text after --hf-overrides, in which 1, 1.0 and true differ."""
    words = flag_words(loaded, [], ())
    return words[words.index("--hf-overrides") + 1]


def compact(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def overrides(text, parent=PARENT):
    return f"{parent}engine:\n  args:\n    hf-overrides: {text}\n"


CHILD = "extends: base.yaml\n"
WORDS = (
    {"1e7": 1e7, "1.0e7": 1e7, "1E+7": 1e7, "1e-100": 1e-100, ".5": 0.5, "5.": 5.0, "1.10": 1.1}
    | {"7": 7, "+7": 7, "-7": -7, "1_000_000": 10**6, "0x10": 16}
    | {"no": False, "No": False, "off": False, "False": False, "yes": True, "ON": True}
    | {"null": None, "NULL": None, "~": None}
    | {'"1e7"': "1e7", "'no'": "no", '"null"': "null", '""': ""}
    | {word: word for word in ("n", "NONE", "1.2.3", "0123", "12:30", "1" * 40)}
)


@pytest.mark.parametrize(("word", "meant"), WORDS.items())
def test_a_word_has_one_meaning_by_every_way_in(word, meant):
    written = overrides(f"{{a: {word}}}")
    for loaded in (
        load(written),
        load(CHILD, base_yaml=written),
        load(overrides(f"{{a: {word}}}", CHILD), base_yaml=written),
        load(PARENT + f"engine: {{args: {{hf_overrides.a: {word}}}}}"),
        load(PARENT, [f"engine.args.hf-overrides.a={word}"]),
        load(PARENT, [f"engine.args.hf-overrides={{a: {word}}}"]),
    ):
        assert sent(loaded) == compact({"a": meant})
    deeper = load(overrides(f"{{a: {{b: {word}}}, c: [{word}, {{d: {word}}}]}}"))
    assert sent(deeper) == compact({"a": {"b": meant}, "c": [meant, {"d": meant}]})


def test_a_tag_decides_the_type_and_a_key_stays_text():
    text = '{a: !!float 1e7, b: !!float 1, c: !!int "7", d: !!bool "no", e: !!null "", f: !!str no, on: 1}'
    meant = {"a": 1e7, "b": 1.0, "c": 7, "d": False, "e": None, "f": "no", "on": 1}
    assert sent(load(overrides(text))) == compact(meant)


@pytest.mark.parametrize(
    ("own", "meant"),
    [
        ("{a: null}", {"b": 2}),
        ("{a: }", {"b": 2}),
        ("{c: null}", {"a": 1, "b": 2, "c": None}),
        ("""'{"a": null}'""", {"a": None, "b": 2}),
    ],
)
def test_null_removes_only_what_a_parent_set_and_never_in_quoted_json(own, meant):
    assert sent(load(overrides(own, CHILD), base_yaml=overrides("{a: 1, b: 2}"))) == compact(meant)


def test_a_locked_parent_keeps_its_types():
    parent = load(overrides("""{a: 1e7, b: no, c: null, d: "no", e: .5, f: +7}"""))
    lock = lock_text(Lock(parent.path, {"m3-bf16-h200": parent.tree}, [], []))
    assert sent(load(PARENT, prod_lock=lock)) == sent(parent)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{a: }", "write `null`"),
        ("{a:1}", "with a space"),
        ("{a: .inf}", "JSON has no number"),
        ('{"a": NaN}', "JSON has no number"),
        ("{a: [1e999]}", "JSON has no number"),
    ],
)
def test_what_json_cannot_carry_is_refused(text, cause):
    for [finding] in (refusals(overrides(text)), refusals(PARENT, [f"engine.args.hf-overrides={text}"])):
        assert cause in f"{finding.message} {finding.fix}"


@pytest.mark.parametrize("text", ['{"a":Infinity}', f'{{"a":{10**40}}}'])
def test_quoted_json_that_yaml_could_not_spell_goes_through_whole(text):
    assert sent(load(overrides(f"'{text}'"))) == text


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(10**20), 10**20),
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from([*WORDS, ".inf", "1e999"]),
)
KEYS = st.sampled_from(["a", "b", "no", "1e7", "null"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=4
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@example({"a": "1e999", "b": "NaN", "c": "no", "d": "1e7", "e": 1e22, "f": 1e-100})
@given(st.dictionaries(KEYS, VALUES, min_size=1))
def test_any_json_is_the_same_pasted_quoted_or_imported(value):
    text = json.dumps(value)
    command = f"vllm serve a/b --hf-overrides {shlex.quote(text)}"
    imported = import_file(command.encode(), "start.sh", catalog.accelerators()["h200"], "0.27.1").text
    for profile in (overrides(text), overrides(json.dumps(text)), imported):
        assert sent(load(profile)) == compact(value)


def test_an_empty_set_is_empty_text():
    assert sent(load(PARENT, ["engine.args.hf-overrides.a="])) == '{"a":""}'


@pytest.mark.parametrize("max_context", ["null", "64k"])
@pytest.mark.parametrize(
    ("parent", "flag", "tokens"),
    [
        ("m3-bf16-h200", "max-model-len=128k", 128_000),
        ("m3-bf16-h200", "max-model-len=128K", 131_072),
        ("m3-bf16-h200-sglang", "context-length=1M", 1_000_000),
    ],
)
def test_the_advice_to_move_a_length_keeps_its_value(parent, flag, tokens, max_context):
    loaded = load(f"extends: {parent}", [f"engine.args.{flag}", f"serving.max_context={max_context}"])
    [fix] = [finding.fix for finding in checks.check(loaded).findings if finding.code == "flag-conflict"]
    assert f"set serving.max_context: {tokens}," in fix
