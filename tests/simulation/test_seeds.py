"""Every promise holds over drawn series. `python -m tests.simulation.search SEED` runs one again."""

import pytest

from tests.simulation.search import report, run_series
from tests.simulation.series import FAULTS, Command, Fault, draw_series

pytestmark = pytest.mark.usefixtures("simulation")
ALL, QUICK, AT_ONCE = 10_000, 60, 20
# The operations that write on a node, where its power can fail between two writes.
WRITING = {
    *(
        "state.lock.acquire",
        "ops.releases.install",
        "ops.releases.begin",
        "ops.releases.finish",
        "ops.releases.destroy",
    ),
    *(
        "state.secrets.deliver",
        "state.stored.keep_copies",
        "gateway.authority.keep",
        "servers.readiness.check",
        "servers.lifecycle.carry_over",
    ),
    *("gateway.routes.replace", "servers.lifecycle.stop", "servers.lifecycle.start", "servers.probe.accept"),
}


@pytest.mark.parametrize(
    "first",
    [
        pytest.param(first, marks=() if first < QUICK else pytest.mark.slow)
        for first in range(0, ALL, AT_ONCE)
    ],
)
def test_seeds(first):
    for seed in range(first, first + AT_ONCE):
        if promise := run_series(draw_series(seed)).promise:
            pytest.fail(report(seed, promise), pytrace=False)


@pytest.fixture(scope="module")
def places():
    """For each operation, the series and the commands in them that call it. Filled by the first test."""
    return {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", FAULTS)
def test_each_kind_of_fault_fires_at_each_kind_of_call(places, kind):
    for seed in range(0 if places else 400):
        outcome = run_series(draw_series(seed))
        for at, ops in outcome.calls.items():
            for op in ops:
                places.setdefault(op, []).append((seed, outcome.as_it_went[: at + 1]))
    assert places.keys() > WRITING

    def fires(op, seed, steps):
        *earlier, last = steps
        assert isinstance(last, Command)
        outcome = run_series([*earlier, last._replace(faults=(Fault(kind, op, 0), *last.faults))])
        assert not outcome.promise, f"seed {seed}, with {kind} at {op} in step {len(steps)}: {outcome.story}"
        return (kind, op) in outcome.fired

    ops = [op for op in places if kind != "power fails within" or op in WRITING]
    assert [op for op in ops if not any(fires(op, *place) for place in places[op][:200])] == []
