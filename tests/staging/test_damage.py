"""When weights were in doubt, judged from real files."""

import math
import os
import time

import pytest

from orchestrator.node.staging import damage, model_path_check
from orchestrator.node.staging.hashing import size_and_hash
from orchestrator.spec.findings import Fault
from tests.staging import store

SHARD = "model-00001-of-00002.safetensors"


class Weights:
    """A verified checkpoint: one that m3deploy staged, or the user's own in model.path."""

    def __init__(self, site, is_staged):
        self.site, self.is_staged = site, is_staged
        self.checkpoint = site.checkpoint(0)
        if not is_staged:
            self.checkpoint = store.given(self.checkpoint["source"], files=self.checkpoint["files"])
        self.node = site.node(self.checkpoint, mounts=[(site.top, str(site.top))])
        self.stage()
        self.shard = self.node.path(self.checkpoint["folder"]) / SHARD
        self.whole = self.shard.read_bytes()
        self.damaged = self.whole[:-4] + b"oops"

    def stage(self, verify=False):
        damage.take_note(self.node)
        if self.is_staged:
            self.site.stage(0, verify)
        else:
            model_path_check.check(self.node, self.checkpoint, print)

    def find_damage(self, verify=False):
        """Staging repairs its own files, and refuses the user's."""
        if self.is_staged:
            self.stage(verify)
        else:
            with pytest.raises(Fault, match="has another hash"):
                self.stage(verify)

    def write(self, content, keep_time=False):
        before = self.shard.stat()
        moment()
        store.write(self.shard, content)
        if keep_time:
            os.utime(self.shard, ns=(before.st_atime_ns, before.st_mtime_ns))

    def was_in_doubt(self, when):
        return any(since <= when <= until for since, until in damage.doubtful_periods(self.node))


def moment():
    """A time between two ticks of the coarse clock that dates files."""
    time.sleep(0.012)
    now = time.time()
    time.sleep(0.012)
    return now


@pytest.fixture(params=["staged", "model.path"])
def weights(request, tmp_path, monkeypatch):
    return Weights(store.Site(tmp_path, monkeypatch), is_staged=request.param == "staged")


def test_a_touched_file_is_in_doubt_only_until_it_passes_its_hash(weights):
    before = moment()
    weights.shard.touch()
    assert not weights.was_in_doubt(before)
    assert weights.was_in_doubt(moment())
    weights.stage()
    assert damage.doubtful_periods(weights.node) == []


def test_damage_is_remembered_from_the_write_to_the_repair(weights):
    before = moment()
    weights.write(weights.damaged)
    meanwhile = moment()
    weights.find_damage()
    assert weights.was_in_doubt(meanwhile)

    if not weights.is_staged:
        weights.write(weights.whole)
    weights.stage()
    assert [weights.was_in_doubt(it) for it in (before, meanwhile, moment())] == [False, True, False]


def test_damage_that_only_a_hash_finds_may_be_of_any_age(weights):
    weights.write(weights.damaged, keep_time=True)
    assert damage.doubtful_periods(weights.node) == []
    meanwhile = moment()
    weights.find_damage(verify=True)
    assert weights.was_in_doubt(1)

    if not weights.is_staged:
        weights.write(weights.whole, keep_time=True)
    weights.stage()
    assert [weights.was_in_doubt(it) for it in (1, meanwhile, moment())] == [True, True, False]


@pytest.mark.parametrize("weights", ["model.path"], indirect=True)
def test_a_changed_file_is_trusted_once_it_is_pinned_as_it_is(weights):
    weights.write(weights.damaged)
    weights.find_damage()
    meanwhile = moment()
    weights.checkpoint["files"][SHARD] = size_and_hash(weights.shard)
    weights.node = weights.site.node(weights.checkpoint, mounts=[(weights.site.top, str(weights.site.top))])
    weights.stage()
    assert [weights.was_in_doubt(it) for it in (meanwhile, moment())] == [True, False]


def test_damage_is_not_forgotten_while_the_file_is_still_there(weights):
    """As when its repair is refused, or another thread notes a second file first."""
    damage.note_damage(weights.node, weights.shard)
    damage.take_note(weights.node)
    assert damage.doubtful_periods(weights.node) == [(0, math.inf)]
