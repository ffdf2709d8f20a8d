from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.findings import Refusal
from orchestrator.profile.layers import bundled_names
from orchestrator.profile.load import load_profile
from orchestrator.profile.lockfile import (
    ImagePin,
    Lock,
    WeightsOrigin,
    WeightsPin,
    lock_text,
    parse_lock,
    read_lock,
)
from orchestrator.profile.scalars import typed
from orchestrator.profile.schema import Profile
from orchestrator.profile.source import parse
from orchestrator.spec.listing import flaw

HASH = "sha256:" + "0" * 64
PATH = Path("demo.lock")


def lock_of(files, config=None):
    pin = WeightsPin(WeightsOrigin("huggingface", "a/b", include=("*.pt",)), "1" * 40, files, config)
    return Lock(PATH, {}, [pin], [ImagePin("e:1", HASH, True, "/a b.tar")])


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.text(min_size=1, max_size=8) | st.sampled_from(["null", "<<", "~", "1e3", "{{ a }}", "a: b #c"]))
def test_any_usable_name_comes_back_as_it_was(name):
    files = {name: (1, HASH)} if not flaw({name: (1, HASH)}) else {"a": (1, HASH)}
    lock = lock_of(files, {name: [name, 1.5, None]})
    assert parse_lock(lock_text(lock), PATH) == lock


def test_a_parents_values_keep_their_types():
    text = "a: [1, '1', 1.10, -1, true, 'true', no, ~, 'null', {x: 0.5, 'y z': ''}, []]\nb: {}\nc: 'é: \"'\n"
    parent = parse(text, "parent")[0]
    back = parse_lock(lock_text(Lock(PATH, {"base": parent}, [], [])), PATH).parents["base"]
    assert typed(back.plain()) == typed(parent.plain())


def test_a_bundled_parent_comes_back_as_it_was():
    for name in (name for name in bundled_names() if "ascend910b" in name or "quickstart" in name):
        loaded = load_profile(name)
        back = parse_lock(lock_text(Lock(PATH, {name: loaded.tree}, [], [])), PATH).parents[name]
        assert Profile.model_validate(back.plain()) == loaded.profile


def test_a_lock_cut_at_any_line_is_refused():
    lines = lock_text(lock_of({"a": (1, HASH), "b": (1, HASH)})).splitlines(keepends=True)
    for damaged in [*(lines[:count] for count in range(len(lines))), lines[:-2] + lines[-1:]]:
        with pytest.raises(Refusal, match="lockfile cannot be used"):
            parse_lock("".join(damaged), PATH)


def test_line_ends_and_a_byte_order_mark_do_not_matter():
    lock = lock_of({"a": (1, HASH)})
    saved = lock_text(lock).replace("\n", "\r\n").encode("utf-8-sig")
    assert read_lock(Path("demo.yaml"), False, lambda _: saved) == lock


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(Refusal, match="reads lock formats up to 2, not 3"):
        parse_lock("version: 3\n", PATH)


VERSION_1 = f"""version: 1
parent:
  name: "base"
  settings:
    serving:
      max_context: 1024
images:
  engine:
    reference: "e:1"
    id: "{HASH}"
    archive: "/a.tar"
  gateway:
    reference: "caddy:2"
    digest: "{HASH}"
weights:
  draft:
    hub: "huggingface"
    repo: "a/b"
    include: ["*.pt"]
    commit: "{"1" * 40}"
    config: '{{"layers": 2}}'
    files:
      a.pt: {{size: 7, hash: "{HASH}"}}
    bytes: 7
"""


def test_version_1_opens_whole_and_is_written_back_the_same_each_time():
    lock = parse_lock(VERSION_1, PATH)
    origin = WeightsOrigin("huggingface", "a/b", include=("*.pt",), role="draft")
    assert lock.weights == [WeightsPin(origin, "1" * 40, {"a.pt": (7, HASH)}, {"layers": 2})]
    assert lock.images == [ImagePin("e:1", HASH, True, "/a.tar"), ImagePin("caddy:2", HASH, role="gateway")]
    assert lock.parents["base"].plain() == {"serving": {"max_context": "1024"}}
    again = parse_lock(lock_text(lock), PATH)
    assert (again.weights, again.images, lock_text(again)) == (lock.weights, lock.images, lock_text(lock))


@pytest.mark.parametrize("damage", [("bytes: 7", "bytes: 8"), ("    bytes: 7\n", ""), ("size: 7", "size: x")])
def test_a_damaged_version_1_is_refused(damage):
    with pytest.raises(Refusal, match="lockfile cannot be used"):
        parse_lock(VERSION_1.replace(*damage), PATH)
