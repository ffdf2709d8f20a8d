"""With a safeguard taken out, drawn series show the fault that it prevents. No seed is chosen by hand."""

import pytest

from orchestrator.monitor import members, namesakes
from orchestrator.plan import secrets as plan_secrets
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.replicas import services_of
from orchestrator.plan.swaps import Swap
from orchestrator.rollout import apply, ending, keys, moves, restart, roller, way_back
from tests.simulation import wiring
from tests.simulation.search import report, run_series
from tests.simulation.series import DEVICES, Command, draw_series

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("simulation")]
SEEDS = 10_000


def nothing(*_, **__):
    return []


def a_failure_restores_whatever_was_set_aside(replace):
    def put_back(change, secrets, before):
        found = real(change, secrets, before)
        for host in change.cluster.hosts:
            folder = wiring.current.world.machines[host].deployment_folder(change.deployment.name)
            for earliest in sorted(folder.glob("secrets-replaced/api-key.*"))[:1]:
                earliest.replace(folder / "secrets/api-key")
        return found

    real = ending._put_back_secrets
    replace(ending, "_put_back_secrets", put_back)


def a_proven_replica_is_never_looked_at_again(replace):
    replace(Fleet, "setbacks", lambda *_, **__: {})
    for module in (apply, restart):
        replace(module, "require_serving", nothing)


def the_way_back_does_not_ask_what_else_serves(replace):
    def bring_up(self, swaps):
        real(self, swaps)
        return []

    def everything(self, batch):
        return services_of(replica for swap in batch for replica in swap.old)

    real = way_back.WayBack._bring_up
    replace(way_back.WayBack, "_bring_up", bring_up)
    replace(way_back.WayBack, "_may_go_down", everything)


def restart_stops_before_it_checks(replace):
    def unless_restart(method):
        return lambda self, *args: [] if self.change.action == "restart" else method(self, *args)

    def obstacles(*args):
        return [] if wiring.current.world.command.step.verb == "restart" else real(*args)

    real = moves.obstacles
    for module in (moves, restart, way_back):
        replace(module, "obstacles", obstacles)
    replace(roller.Roller, "_require_way_back", unless_restart(roller.Roller._require_way_back))


def the_first_nodes_key_counts(replace):
    def standing(fleet, file):
        found = plan_secrets.standing(fleet, file)
        return found._replace(current=next(iter(found.copies), None))

    replace(keys, "standing", standing)


def the_name_is_the_only_identity(replace):
    for module in (members, namesakes):
        replace(module, "strangers", nothing)


def a_replica_is_replaced_whole(replace):
    replace(Swap, "keeping", lambda swap, _: swap)


def key_changes(steps):
    """Each apply that brings other keys, with the command after it."""
    commands = [it for it in steps if isinstance(it, Command) and it.team == 0]
    for earlier, step, later in zip(commands, commands[1:], commands[2:], strict=False):
        if step.verb == "apply" and step.keys not in (None, earlier.keys):
            yield step, later


def loses_the_second_of_two_replicas(step):
    if not isinstance(step, Command) or (len(step.profile.nodes), step.profile.size) != (2, DEVICES):
        return False
    lasting = ("node dies", "link lost", "disk fills", "weights touched")
    return any(it.kind in lasting and (it.op, it.nth) == ("servers.lifecycle.start", 1) for it in step.faults)


def is_worth_running(take_out, steps):
    """Most series could not show one of the rare faults, and passing them over saves time."""
    if take_out is the_way_back_does_not_ask_what_else_serves:
        return any(map(loses_the_second_of_two_replicas, steps[1:]))
    if take_out is a_failure_restores_whatever_was_set_aside:
        return any(
            (step.exclude or {it.kind for it in step.faults} & {"ctrl-c", "killed before", "killed after"})
            and (later.verb == "rollback" or later.profile.bad)
            for step, later in key_changes(steps)
        )
    if take_out is the_first_nodes_key_counts:
        return any(
            step.exclude in (step.profile.gateways or step.profile.nodes)
            and not step.profile.bad
            and (later.verb == "rollback" or (later.verb == "apply" and later.keys is None))
            for step, later in key_changes(steps)
        )
    return True


@pytest.mark.parametrize(
    ("take_out", "promise"),
    [
        (a_failure_restores_whatever_was_set_aside, "a revoked key stays revoked"),
        (a_proven_replica_is_never_looked_at_again, "a replica that dies after its proof fails the change"),
        (the_way_back_does_not_ask_what_else_serves, "the last replica is not stopped"),
        (restart_stops_before_it_checks, "the replacement is checked first"),
        (the_first_nodes_key_counts, "a revoked key stays revoked"),
        (the_name_is_the_only_identity, "only our own servers"),
        (a_replica_is_replaced_whole, "only a change to an engine restarts it"),
    ],
)
def test_the_simulation_finds(monkeypatch, take_out, promise):
    take_out(monkeypatch.setattr)
    seeds = (it for it in range(SEEDS) if is_worth_running(take_out, draw_series(it)))
    seed = next((it for it in seeds if run_series(draw_series(it)).promise == promise), None)
    assert seed is not None
    print(report(seed, promise))
