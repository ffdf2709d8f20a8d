"""What clients see while real Caddy is reloaded."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from threading import Event

import pytest

from orchestrator.node.gateway import usage
from tests.gateway.rig import KEY, Recorder, Rig
from tests.lab.host import wait_until

pytestmark = pytest.mark.lab
AUTHORIZED = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture
def rig(lab, caddy, tmp_path, metered):
    settings = {"max_replica_requests": 64, "fallback": {"url": "http://127.0.0.1:9444/v1"}}
    with (
        lab.network(),
        closing(Recorder(9444)),
        closing(Rig(lab, tmp_path, metered=metered, **settings)) as rig,
    ):
        yield rig


def reload(rig):
    rig.node.deployment["pools"]["gateway"]["rollout"]["drain_seconds"] += 1
    rig.route(*rig.engines)


def answer(connection):
    response = connection.getresponse()
    response.read()
    return response.status, response.getheader("M3deploy-Replica", "").partition(":")[0]


@contextmanager
def busy_clients(rig, bodies):
    """One client for each body, which it sends over and over. Gives a list that fills with the answers."""
    answers, done = [], Event()

    def ask_until_done(body):
        while not done.is_set():
            # A reload closes a connection from which no request has been read.
            with suppress(ConnectionError), closing(rig.connect()) as connection:
                connection.request("POST", "/v1/completions", body, AUTHORIZED)
                answers.append(answer(connection))

    with ThreadPoolExecutor(len(bodies)) as pool:
        clients = pool.map(ask_until_done, bodies)
        try:
            yield answers
        finally:
            done.set()
        list(clients)


@contextmanager
def slow_health_checks(rig):
    """Within, a health check of each replica is under way."""
    for engine in rig.engines.values():
        engine.passing.clear()
        engine.checks = 0
    wait_until(lambda: all(engine.checks for engine in rig.engines.values()), "the health checks")
    yield
    for engine in rig.engines.values():
        engine.passing.set()


def test_a_request_that_was_read_is_answered_and_counted_once(rig):
    with busy_clients(rig, [b"{}"] * 10 + [b"x" * 2**19] * 2) as answers:
        for _ in range(20):
            reload(rig)
    assert set(answers) == {(200, "node")}
    assert len(rig.seen()) == len(answers)
    if rig.metered:
        (row,) = usage.read(rig.node, None)
        assert (row["counts"]["requests"], row["counts"]["abandoned"]) == (len(answers), 0)


@pytest.mark.parametrize("dead", [[], ["node:0"], ["node:0", "node:1"]], ids=["none", "one", "all"])
def test_interrupted_health_checks_keep_no_request_from_a_live_replica(rig, dead):
    with rig.half_sent(6) as connections:
        with slow_health_checks(rig):
            reload(rig)
        for replica in dead:
            rig.engines[replica].close()
        for connection in connections:
            connection.send(b"}")
        assert set(map(answer, connections)) == {(200, "fallback" if len(dead) == 2 else "node")}
