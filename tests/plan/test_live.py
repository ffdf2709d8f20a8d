"""What a plan makes of the nodes' state, and the order in which a rollout goes."""

import random
from types import SimpleNamespace

import pytest

from orchestrator.findings import Refusal
from orchestrator.monitor.history import rollback_target
from orchestrator.monitor.status import status
from orchestrator.plan import views
from orchestrator.plan.effects import endpoint
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.live import make_plan
from orchestrator.plan.offline import compare
from orchestrator.plan.steps import Limits, batches
from orchestrator.rollout.restart import chosen
from orchestrator.spec.deployment import pool_names
from tests.plan.support import NEW, OLD, cut_short, deployment, entry, order, plan, running


def test_what_runs_as_it_should_is_no_change():
    made = plan(OLD, running(OLD))
    assert (made.changes.changed, made.swaps) == (False, [])


def test_a_first_deployment_starts_everything_at_once():
    made = plan(OLD, {})
    assert made.changes.only_creates
    assert order(made) == ["gpu-1:0 gpu-2:0 gpu-3:0 gpu-4:0"]


@pytest.mark.parametrize(
    ("max_unavailable", "expected"),
    [(1, ["gpu-1:0", "gpu-2:0", "gpu-3:0", "gpu-4:0"]), (2, ["gpu-1:0", "gpu-2:0 gpu-3:0", "gpu-4:0"])],
)
def test_the_first_replica_goes_alone(max_unavailable, expected):
    target = deployment("gpu-[1:4]", "serving.max_sequences=7", f"rollout.max_unavailable={max_unavailable}")
    assert order(plan(target, running(OLD), OLD)) == expected


def test_what_is_down_goes_first_and_removals_go_last():
    observed = running(OLD)
    observed["gpu-3"]["servers"]["engine-0"]["listening"] = False
    target = deployment("gpu-[2:6]", "serving.max_sequences=7")
    assert order(plan(target, observed, OLD)) == [
        "gpu-3:0",
        "gpu-5:0 gpu-6:0",
        "gpu-2:0",
        "gpu-4:0",
        "gpu-1:0",
    ]


def test_replicas_that_share_devices_are_swapped_together():
    halves = deployment("gpu-[1:2]", "parallel.tensor=4")
    made = plan(deployment("gpu-[1:2]"), running(halves), halves)
    assert order(made) == ["gpu-1:0 gpu-1:4", "gpu-2:0 gpu-2:4"]
    assert [replica.name for replica in made.swaps[0].fallback] == ["gpu-1:0", "gpu-1:4"]


def test_an_excluded_rank_leaves_its_whole_replica_alone():
    spanning = deployment("gpu-[1:2]", "parallel.data=2")
    observed = {"gpu-1": running(spanning)["gpu-1"]}
    target = deployment("gpu-[1:2]", "parallel.data=2", "serving.max_sequences=7")
    made = plan(target, observed, spanning, excluded={"gpu-2"})
    assert made.swaps == []
    assert "Excluded: gpu-2, and with it gpu-1:0." in made.changes.notes


def test_an_unproven_server_is_adopted_unless_it_has_restarted():
    observed = running(OLD)
    observed["gpu-1"]["servers"]["engine-0"]["proven"] = False
    observed["gpu-2"]["servers"]["engine-0"].update(proven=False, instance={"running": True, "restarts": 1})
    made = plan(OLD, observed)
    assert [(swap.names, len(swap.stops)) for swap in made.swaps] == [(["gpu-1:0"], 0), (["gpu-2:0"], 1)]
    listing = views.as_json(made.changes)["changes"]
    assert [(change["kind"], change.get("replicas")) for change in listing] == [
        ("engine", ["gpu-2:0"]),
        ("reload", None),
    ]


def test_drift_is_shown_apart_and_once_for_nodes_that_share_it():
    observed = running(OLD)
    for host in ("gpu-1", "gpu-2", "gpu-3"):
        observed[host]["servers"]["engine-0"]["drift"] = ["is stopped"]
    text = views.text(plan(OLD, observed).changes)
    assert text.splitlines()[1] == "  engine-0 on gpu-[1:3]: is stopped"
    assert ("Settings" in text, text.endswith("3 to restart, 0 to remove, 1 unchanged.")) == (False, True)


def test_an_edited_weights_file_is_drift_that_restarts_nothing():
    absent = {"bytes": {"/w": 9}, "images": [], "virtualenvs": 0, "checks": [], "altered": ["/w/vocab.json"]}
    survey = plan(OLD, running(OLD)).survey._replace(missing={"gpu-2": absent})
    made = make_plan(OLD, survey)
    assert "  weights on gpu-2: touched or removed: /w/vocab.json" in views.text(made.changes)
    assert not made.swaps


def test_a_new_key_restarts_only_the_servers_that_read_it():
    keyed = deployment("gpu-[1:2]", "serving.api_key={env: KEY}", "model.token={env: TOKEN}")
    assert order(plan(keyed, running(keyed), secrets={"api-key": ["gpu-2"]})) == ["gpu-2:0"]
    token = plan(keyed, running(keyed), secrets={"hub-token": ["gpu-1", "gpu-2"]})
    assert (token.swaps, token.changes.changed) == ([], True)


def test_a_change_that_was_cut_short_is_still_a_change():
    observed = running(OLD)
    cut_short(observed["gpu-4"])
    changes = plan(OLD, observed).changes
    assert changes.reloads == ["a change that was cut short is finished"]
    assert changes.notes == ["The last apply was cut short (generation 2, by ada at then)."]


@pytest.mark.parametrize("seed", range(15))
def test_no_order_starts_a_replica_on_devices_that_are_still_held(seed):
    chance = random.Random(seed)
    layouts = [
        ("gpu-[1:2]", "parallel.data=2"),
        *((f"gpu-[{n}:3]", f"parallel.tensor={tp}") for n in (1, 2) for tp in (2, 4, 8)),
    ]
    before, after = (deployment(*chance.choice(layouts)) for _ in range(2))
    made = plan(after, running(before), before)
    live = dict(made.survey.fleet.running)
    for batch in batches(
        made.swaps,
        made.survey.fleet.in_service,
        (),
        Limits(pool_names(after.spec), {"main": chance.randint(1, 3)}),
    ):
        for swap in batch:
            for replica in swap.old:
                del live[replica.name]
            live |= {replica.name: replica for replica in swap.new}
        claims = [claim for replica in live.values() for claim in set(replica.claims())]
        assert len(claims) == len(set(claims))
    served = sorted(
        (it.host, it.name, it.spec["argv"]) for replica in live.values() for it in replica.servers
    )
    assert served == sorted((host, it["name"], it["argv"]) for host, it in after.servers())


def test_rolling_back_twice_goes_further_back():
    third = OLD.spec["release"]
    history = [entry(1, "a"), entry(2, "b"), entry(3, third), entry(4, "d", outcome="rolled back")]
    assert rollback_target(Fleet(running(OLD, history)), None)["generation"] == 2
    history.append(entry(5, "b", "rollback", replaces=third))
    assert rollback_target(Fleet(running(OLD, history)), None)["generation"] == 1
    with pytest.raises(Refusal, match="generation 4 is not"):
        rollback_target(Fleet(running(OLD, history)), 4)


def test_stopping_all_that_serves_is_announced_as_downtime():
    gateway = "gateway.hosts=[gpu-1]"
    halves, whole = deployment("gpu-1", gateway, "parallel.tensor=4"), deployment("gpu-1", gateway)
    assert endpoint(compare(halves, whole)).state == "down"
    assert endpoint(plan(whole, running(halves), halves).changes).state == "down"
    # The other replica is only loading, and is not one that this change replaces.
    pair = deployment("gpu-[1:2]", gateway)
    observed = running(pair)
    observed["gpu-1"]["servers"]["engine-0"]["drift"] = ["its launch.sh was edited or removed"]
    assert endpoint(plan(pair, observed).changes).state == "up"
    observed["gpu-2"]["servers"]["engine-0"]["listening"] = False
    assert endpoint(plan(pair, observed).changes).state == "down"


def test_excluding_the_only_gateway_is_no_promise_that_the_endpoint_stays_up():
    before = deployment("gpu-[1:3]", "gateway.hosts=[gpu-1]")
    after = deployment("gpu-[1:3]", "gateway.hosts=[gpu-1]", "serving.max_sequences=7")
    observed = {host: node for host, node in running(before).items() if host != "gpu-1"}
    changes = plan(after, observed, before, excluded={"gpu-1"}).changes
    assert endpoint(changes).downtime
    assert "nothing is drained from it" in changes.risks[0]


def test_a_replica_that_hangs_goes_before_those_that_answer():
    observed = running(OLD)
    observed["gpu-3"]["servers"]["engine-0"].update(ejected=True, drift=["it hangs"])
    assert order(plan(NEW, observed, OLD))[0] == "gpu-3:0"


def test_a_replaced_member_that_returns_is_removed_and_its_replica_stays_up():
    before, after = (deployment(nodes, "parallel.data=2") for nodes in ("gpu-1 gpu-2", "gpu-1 gpu-3"))
    observed = running(before) | running(after, [entry(1, "a"), entry(2, after.spec["release"])])
    made = plan(after, observed)
    assert "gpu-1:0" in made.survey.fleet.serving
    assert [(swap.names, swap.new, swap.fallback) for swap in made.swaps] == [(["gpu-2:0"], [], [])]
    assert [(group.action, group.hosts) for group in made.changes.groups] == [
        ("remove", ["gpu-2"]),
        ("keep", ["gpu-1", "gpu-3"]),
    ]


def test_a_former_rank_does_not_break_a_replica_that_now_has_one_node():
    before, after = deployment("gpu-1 gpu-2", "parallel.data=2"), deployment("gpu-1")
    made = plan(after, running(before) | running(after, [entry(1, "a"), entry(2, after.spec["release"])]))
    assert "gpu-1:0" in made.survey.fleet.serving
    assert [(swap.names, swap.new) for swap in made.swaps] == [(["gpu-2:0"], [])]


def test_what_runs_and_is_proven_is_the_fallback_whatever_other_nodes_remember():
    before, tried = (deployment(nodes, "parallel.data=2") for nodes in ("gpu-1 gpu-2", "gpu-1 gpu-3"))
    observed = running(tried) | running(before)
    observed["gpu-3"]["servers"] = {}
    (swap,) = plan(tried, observed, before).swaps
    assert [replica.hosts for replica in swap.fallback] == [["gpu-1", "gpu-2"]]


@pytest.mark.parametrize("action", ["apply", "restart"])
def test_a_failed_secret_or_restart_leaves_no_warning_about_the_running_release(action):
    release = OLD.spec["release"]
    history = [entry(1, release), entry(2, release, action, "rolled back", replaces=release)]
    assert plan(OLD, running(OLD, history)).changes.notes == []


def test_rollback_first_undoes_what_a_killed_change_left_behind_a_failed_one():
    old, new = OLD.spec["release"], NEW.spec["release"]
    history = [entry(1, "a"), entry(2, old), entry(3, new, outcome="rolled back"), entry(4, old, "restart")]
    observed = running(OLD, history)
    assert rollback_target(Fleet(observed), None)["release"] == "a"
    observed["gpu-1"]["servers"] = running(NEW)["gpu-1"]["servers"]
    assert rollback_target(Fleet(observed), None)["release"] == old


def test_a_change_that_was_cut_short_bars_a_restart_until_a_later_one_has_ended():
    observed = running(OLD, [entry(1, "a"), entry(2, OLD.spec["release"])])
    cut_short(observed["gpu-4"])
    with pytest.raises(Refusal, match="cut short"):
        chosen(SimpleNamespace(pool=None), Fleet(observed), [])
    observed["gpu-4"]["record"].update(generation=1, history=[entry(1, "a", outcome="unfinished")])
    assert len(chosen(SimpleNamespace(pool=None), Fleet(observed), [])) == 4
    assert rollback_target(Fleet(observed), None)["release"] == "a"


def test_a_plan_says_what_becomes_of_each_route():
    fronted = deployment("gpu-[1:3]", "gateway.hosts=[front]")
    observed, here, there = running(fronted), {"address": "a", "port": 8100}, {"address": "b", "port": 8100}
    for host in ("gpu-1", "gpu-2", "gpu-3"):
        observed[host]["servers"]["engine-0"]["upstream"] = here
    observed["front"]["routes"] = {"gpu-1:0": here, "gpu-2:0": there, "gpu-9:0": here}
    assert plan(fronted, observed).changes.reroutes == [
        "the gateway on front drops gpu-9:0",
        "the gateway on front adds gpu-3:0",
        "the gateway on front gets a new address for gpu-2:0",
    ]


@pytest.mark.parametrize(
    ("seen", "code"),
    [({"listening": False}, "not-ready"), ({"proven": False}, "not-proven"), (None, "not-deployed")],
)
def test_status_says_why_a_replica_is_not_healthy(seen, code):
    single = deployment("gpu-1")
    observed = running(single)
    node = observed["gpu-1"]
    node["record"]["servers"] = {"engine-0": {"kv_tokens": None, "runtime": "docker"}}
    node["servers"]["engine-0"]["instance"]["uptime_seconds"] = 1
    node["servers"] = {"engine-0": node["servers"]["engine-0"] | seen | {"version": "1"}} if seen else {}
    cluster = SimpleNamespace(
        pool=None,
        deployment=single,
        addresses=single.spec["members"],
        unreachable={},
        excluded=set(),
        drained={},
        gather=lambda call, *_, **__: (observed if "examine" in getattr(call, "op", "") else {}, []),
    )
    assert [(it.code, it.message[:8]) for it in status(cluster, 1).findings] == [(code, "gpu-1:0:")]


@pytest.mark.parametrize(
    ("port", "limit", "is_announced"), [(8104, 1, True), (8104, 2, False), (8200, 1, False)]
)
def test_guards_that_trade_ports_past_the_limit_are_a_risk(port, limit, is_announced):
    sets = ["parallel.tensor=4", "gateway.hosts=edge", "serving.api_key.env=KEY"]
    old = deployment("gpu-1 gpu-2", *sets)
    new = deployment("gpu-1 gpu-2", *sets, f"gateway.guard_port={port}", f"rollout.max_unavailable={limit}")
    risks = plan(new, running(old), old).changes.risks
    together = [risk.partition(" go out together")[0] for risk in risks if "max_unavailable" in risk]
    assert together == (["gpu-1:0, gpu-1:4", "gpu-2:0, gpu-2:4"] if is_announced else [])
