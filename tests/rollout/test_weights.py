"""Weights that change on disk under a server. Only damage that it may have loaded restarts it."""

import os
import time

import pytest

from tests.lab import models
from tests.rollout.support import CONTAINER, born, document, error_codes, wait_for_engine

pytestmark = [pytest.mark.lab, pytest.mark.slow]
SHARD = "model-00001-of-00002.safetensors"
WHOLE = models.tiny_model()[SHARD]
DAMAGED = WHOLE[:-4] + b"oops"


class Served:
    """One replica, with weights that m3deploy has staged or with the user's own in model.path."""

    def __init__(self, lab, weights):
        self.lab, self.host = lab, lab.add_host()
        if weights == "model.path":
            for name, content in models.tiny_model().items():
                self.host.write(f"/srv/own/{name}", content)
            model = {"path": "/srv/own", "repo": None, "revision": None, "endpoint": None}
            self.profile = lab.profile([self.host], model=model)
            lab.m3deploy("lock", self.profile, "--new-weights")
        else:
            self.profile = lab.profile([self.host])
        self.run("apply")
        self.shard = self.host.path(self.host.out(["find", "/srv", "-name", SHARD]))
        self.born = born(lab, self.host)

    def run(self, command, *options, expect=0):
        return document(self.lab, command, self.profile, *options, expect=expect)

    def write_unnoticed(self, content):
        """As a failing disk or `rsync -a` does it: the size and the time stay."""
        before = self.shard.stat()
        self.shard.write_bytes(content)
        os.utime(self.shard, ns=(before.st_atime_ns, before.st_mtime_ns))

    def restart_container(self):
        # A node tells a restart by the server's age, which it knows in whole seconds.
        time.sleep(2)
        self.host.run(["docker", "restart", CONTAINER])
        wait_for_engine(self.lab, self.host)
        self.born = born(self.lab, self.host)

    def assert_distrusted(self):
        assert error_codes(self.run("status", expect=1)) == ["corrupt-download"]

    def assert_apply_restarts_it(self):
        self.run("apply", "--yes")
        assert self.shard.read_bytes() == WHOLE
        assert born(self.lab, self.host) != self.born
        assert self.run("status")["healthy"]


@pytest.mark.parametrize("weights", ["staged", "model.path"])
def test_touched_weights_restart_nothing(lab, weights):
    served = Served(lab, weights)
    served.shard.touch()
    assert served.run("status")["healthy"]
    served.run("apply", "--yes")
    assert born(lab, served.host) == served.born
    assert not served.run("plan")["changed"]


@pytest.mark.parametrize("weights", ["staged", "model.path"])
def test_restart_stops_nothing_until_touched_weights_are_verified(lab, weights):
    served = Served(lab, weights)
    served.shard.touch()
    assert error_codes(served.run("restart", "--yes", expect=1)) == ["not-staged"]
    assert born(lab, served.host) == served.born

    served.run("stage")
    served.run("restart", "--yes")
    assert born(lab, served.host) != served.born


def test_a_server_that_loaded_a_damaged_shard_is_repaired_and_restarted(lab):
    served = Served(lab, "staged")
    served.shard.write_bytes(DAMAGED)
    served.restart_container()
    served.assert_distrusted()
    served.assert_apply_restarts_it()


def test_a_server_that_loaded_the_users_damaged_shard_is_restarted_once_that_is_restored(lab):
    served = Served(lab, "model.path")
    served.shard.write_bytes(DAMAGED)
    served.restart_container()
    served.assert_distrusted()

    assert "corrupt-download" in error_codes(served.run("apply", "--yes", expect=1))
    assert served.shard.read_bytes() == DAMAGED
    served.assert_distrusted()

    served.shard.write_bytes(WHOLE)
    served.assert_apply_restarts_it()


def test_damage_that_only_a_new_hash_finds_restarts_the_server(lab):
    served = Served(lab, "staged")
    served.write_unnoticed(DAMAGED)
    served.restart_container()
    served.run("stage", "--verify")
    served.assert_distrusted()
    served.assert_apply_restarts_it()


def test_damage_to_the_users_weights_that_only_a_new_hash_finds_restarts_the_server(lab):
    served = Served(lab, "model.path")
    served.write_unnoticed(DAMAGED)
    served.restart_container()
    assert "corrupt-download" in error_codes(served.run("stage", "--verify", expect=1))
    served.assert_distrusted()

    served.write_unnoticed(WHOLE)
    served.run("stage")
    served.assert_distrusted()
    served.assert_apply_restarts_it()
