"""A replica that fails requests while it passes /health, on real Caddy."""

import pytest

from orchestrator.node.gateway import ops
from orchestrator.node.gateway.watch import FAILURES_TO_EJECT, StatusLog
from tests.gateway.rig import KEY, Rig
from tests.lab.host import wait_until

BOTH = {"node:0", "node:1"}


@pytest.fixture(scope="module")
def running(module_lab, caddy, tmp_path_factory, metered):
    """With the default `hang_seconds`, and counters that move: no replica here counts as hung."""
    with module_lab.network():
        rig = Rig(module_lab, tmp_path_factory.mktemp("rig"), metered=metered)
        yield rig
        rig.close()


@pytest.fixture
def rig(running):
    for engine in running.engines.values():
        engine.progressing, engine.status_for, engine.questions = True, lambda body: 200, 0
    running.wait_for(*BOTH)
    return running


def keep_asking(rig, until, body=b"{}"):
    """The replies to one request after another, until the condition holds."""
    replies = []
    wait_until(lambda: replies.append(rig.ask(body=body)) or until(), "the watchers", timeout=40)
    return replies


def was_questioned(rig):
    return all(engine.questions > FAILURES_TO_EJECT for engine in rig.engines.values())


@pytest.mark.lab
def test_a_failing_replica_is_ejected_and_returns_once_it_answers(rig):
    broken = rig.engines["node:0"]
    broken.status_for = lambda body: 500
    keep_asking(rig, until=lambda: rig.is_ejected("engine-0"))
    assert {(reply.replica, reply.status) for reply in (rig.ask() for _ in range(30))} == {("node:1", 200)}

    broken.status_for = lambda body: 200
    rig.wait_for("node:0")
    assert rig.log("watch-0").endswith("ejected: it fails the smallest request\nno longer ejected\n")


@pytest.mark.lab
def test_a_request_that_fails_on_every_engine_ejects_none(rig):
    for engine in rig.engines.values():
        engine.status_for = lambda body: 500 if b"private-poison" in body else 200
    replies = keep_asking(rig, until=lambda: was_questioned(rig), body=b"private-poison")
    assert {(reply.replica, reply.status) for reply in replies} == {("node:0", 500), ("node:1", 500)}
    assert all(ops.reaches(rig.node, name) for name in BOTH)
    statuses = (rig.node.folder / "hung/engine-0.statuses.log").read_text()
    assert '"status":500' in statuses and "private" not in statuses and KEY not in statuses


@pytest.mark.lab
def test_engines_whose_queues_are_full_stay_in(rig):
    for engine in rig.engines.values():
        engine.status_for = lambda body: 503
    replies = keep_asking(rig, until=lambda: was_questioned(rig))
    assert {reply.replica for reply in replies} == BOTH
    assert all(ops.reaches(rig.node, name) for name in BOTH)


@pytest.mark.lab
@pytest.mark.slow
def test_a_replica_whose_streams_fail_after_their_status_is_ejected(rig):
    broken = rig.engines["node:0"]
    broken.progressing, broken.status_for = False, lambda body: 200 if b"stream" in body else 500
    keep_asking(rig, until=lambda: rig.is_ejected("engine-0"), body=b"stream")
    assert ops.reaches(rig.node, "node:1")


def test_the_status_log_is_read_once_and_past_its_rotation(tmp_path):
    path = tmp_path / "statuses.log"
    log = StatusLog(path)
    assert log.news() == set()
    path.write_text('{"status":200}\n{"status":500}\n')
    assert (log.news(), log.news()) == ({200, 500}, set())
    path.write_text('{"status":502}\n')
    assert log.news() == {502}
