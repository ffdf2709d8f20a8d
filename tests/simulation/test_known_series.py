"""Series that once broke a promise, and that the default seeds do not draw."""

from tests.simulation.search import run_series
from tests.simulation.series import HOSTS, Command, Event, Fault, Profile


def test_losing_a_head_during_a_change_of_sidecars_stops_no_other_rank(simulation):
    first = Profile("demo", HOSTS[:4], 4, HOSTS[2:4])
    lost = Fault("link lost", "servers.lifecycle.start", 0, pick=5)
    outcome = run_series(
        [
            Command(0, "apply", first, (1,)),
            Event("link lost", "gpu-02", 5),
            Command(0, "apply", first._replace(sidecars="hang_seconds"), (1,), faults=(lost,)),
        ]
    )
    assert outcome.fired and not outcome.promise, outcome.story
