"""Series that once broke a promise, and that the default seeds do not draw."""

import pytest

from tests.simulation.commands import fresh_operator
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


def test_a_replica_that_missed_a_new_guard_port_is_routed_again(simulation):
    first = Profile("demo", ("gpu-01", "gpu-04"), 4, ("gpu-03",))
    outcome = run_series(
        [
            Command(0, "apply", first, (1,)),
            Event("node dies", "gpu-04", 6),
            Command(0, "apply", first._replace(sidecars="guard_port"), None),
        ]
    )
    assert not outcome.promise, outcome.story


@pytest.mark.parametrize("host", ["gpu-01", "gpu-03"], ids=["the gateway's", "its own"])
def test_a_drain_loses_no_request_when_a_record_is_lost(simulation, host):
    profile = Profile("demo", HOSTS[1:4], 2, HOSTS[:1])
    outcome = run_series(
        [
            Command(0, "apply", profile, (1,)),
            Event("both records lost", host),
            Command(0, "drain", profile, None, only="gpu-03"),
        ]
    )
    assert not outcome.promise, outcome.story


def test_a_pair_converges_when_its_gateway_has_another_key_for_the_guards(simulation):
    profile = Profile("demo", HOSTS[1:3], 2, HOSTS[2:3], pools=("a", "b"), has_roles=True)
    outcome = run_series([Command(0, "apply", profile, (1,), exclude=host) for host in ("gpu-03", "gpu-02")])
    assert not outcome.promise, outcome.story


def test_two_pools_that_came_up_during_a_rollout_are_replaced_in_turn(simulation):
    first = Profile("demo", HOSTS[:4], 1, ("gpu-02", "gpu-04"), pools=("a", "b"), share=10)
    second = first._replace(
        gateways=("gpu-02",), revision=2, second_version=2, second_name="second", share=None
    )
    outcome = run_series(
        [
            Command(0, "apply", first, (1,)),
            Event("node dies", "gpu-04", 2),
            Command(0, "apply", second, (1,), pool="b"),
            Command(0, "destroy", second, (1,)),
        ]
    )
    assert not outcome.promise, outcome.story


def test_a_broken_prefiller_that_was_never_tried_leaves_the_router(simulation):
    profile = Profile("demo", HOSTS[:3], 2, HOSTS[2:3], max_unavailable=2, pools=("b", "a"), has_roles=True)
    breaks = Fault("server breaks", "state.secrets.deliver", 1, pick=2)
    outcome = run_series(
        [
            Command(0, "apply", profile, (1,), exclude="gpu-03"),
            Command(0, "apply", profile._replace(sidecars="guard_port"), (1,), faults=(breaks,), pool="a"),
        ]
    )
    assert outcome.fired and not outcome.promise, outcome.story


def test_a_broken_decoder_that_was_never_tried_does_not_block_its_mending(simulation):
    alone = Profile("demo", HOSTS[:1], 2, HOSTS[1:2], max_unavailable=2, pools=("c", "b"))
    pair = alone._replace(nodes=HOSTS[:2], has_roles=True, bad="NO_TRANSFER", is_second_bad=True)
    later = pair._replace(version=3, second_version=2, bad="CRASH")
    outcome = run_series(
        [
            Command(0, "apply", alone, (1,)),
            Command(0, "apply", pair, None),
            Command(0, "apply", later, (1,), exclude="gpu-01"),
        ]
    )
    assert not outcome.promise, outcome.story


@pytest.mark.parametrize("is_staged_first", [False, True])
def test_a_staged_node_does_not_lead_to_a_namesakes_servers(simulation, is_staged_first):
    theirs = Profile("demo", HOSTS[:1], 2, ())
    steps = [
        Event("both records lost", "gpu-01"),
        Command(0, "stage", theirs._replace(nodes=HOSTS[:2]), (1,)),
    ]
    outcome = run_series(
        [
            Command(0, "apply", theirs, (1,)),
            *(reversed(steps) if is_staged_first else steps),
            Command(1, "apply", Profile("demo", HOSTS[1:2], 2, ()), (1,)),
        ]
    )
    assert not outcome.promise, outcome.story


def test_a_namesakes_node_that_is_away_does_not_become_a_member(simulation):
    theirs = Profile("demo", HOSTS[:1], 2, ())
    outcome = run_series(
        [
            Command(0, "apply", theirs, (1,)),
            Command(0, "stage", theirs._replace(nodes=HOSTS[:2]), (1,)),
            Event("link lost", "gpu-01"),
            Command(1, "apply", Profile("demo", HOSTS[1:2], 2, ()), (1,)),
        ]
    )
    assert not outcome.promise, outcome.story


def test_a_node_that_missed_a_revocation_is_told_before_the_others_leave(simulation):
    profile = Profile("demo", HOSTS[2:4], 2, HOSTS[:2], sidecars="hang_seconds")
    dies = Fault("node dies", "state.secrets.deliver", 2)
    outcome = run_series(
        [
            Command(0, "apply", profile._replace(metered=True, sidecars=None), (1,)),
            Command(0, "apply", profile, None, exclude="gpu-01"),
            Command(0, "apply", profile._replace(version=2), (2,), faults=(dies,)),
            Command(0, "apply", Profile("demo", HOSTS[:1], 1, (), version=2), (2,)),
        ]
    )
    assert not outcome.promise, outcome.story


def test_an_apply_that_reaches_only_a_leaving_node_is_refused(simulation):
    first = Profile("demo", HOSTS[:2], 2, ())
    second = first._replace(nodes=HOSTS[:1])
    with fresh_operator() as operator:
        operator.take(Command(0, "apply", first, (1,)))
        operator.take(Command(0, "drain", first, None, only="gpu-01"))
        refused = operator.run(Command(0, "apply", second._replace(version=2), (1,)))
        assert "node-drained" in refused.findings
        assert [it.machine.name for it in operator.world.containers() if it.runs] == ["gpu-02"]
