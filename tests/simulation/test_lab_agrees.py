"""Drawn series end alike in the simulation and on real sshd, Ansible, Docker and Caddy.

They are drawn on two hosts, from what the lab can do at an exact point: kills, bad versions, exclusions,
reboots, touched weights and damaged records. The two are compared after every command.
"""

import itertools
import json
import signal
import sys
from pathlib import Path

import pytest

from orchestrator.node.gateway.slots import Slots
from orchestrator.node.state import record
from tests.lab import gateway, models
from tests.lab.host import wait_until
from tests.lab.lab import M3DEPLOY, merged
from tests.rollout.support import answers
from tests.simulation import wiring
from tests.simulation.commands import DAMAGED_RECORDS, document, fresh_operator
from tests.simulation.series import BAD_SIDECARS, DEVICES, HOSTS, Command, Fault, draw_series

pytestmark = [pytest.mark.lab, pytest.mark.slow]
SERIES, COMMANDS, MOST_PLAYBOOK_CALLS = 20, 4, 40
EVENTS = ("node reboots", "weights touched", "record lost", "record damaged")
KILLED_AT = (
    "state.secrets.deliver",
    "servers.lifecycle.stop",
    "servers.lifecycle.start",
    "ops.releases.finish",
)
PLAYED = (
    "ops.releases.install",
    "staging.ops.begin",
    "gateway.routes.replace",
    "servers.lifecycle.stop",
    "servers.lifecycle.start",
)


def drawn(seed):
    """A seed's first commands and the events between them."""
    commands = 0
    for step in draw_series(seed, faults=("killed before",), events=EVENTS, hosts=HOSTS[:2], pools=False):
        if isinstance(step, Command):
            commands += 1
            kills = [Fault(it.kind, KILLED_AT[it.pick % len(KILLED_AT)], 0) for it in step.faults[:1]]
            bad = "CRASH" if step.profile.bad in ("DIES_LATER", *BAD_SIDECARS) else step.profile.bad
            step = step._replace(faults=tuple(kills), profile=step.profile._replace(bad=bad))
        if commands <= COMMANDS:
            yield step


def state_of(folder, containers):
    """What the two are compared by, on one host and for one deployment."""
    known, keys = record.read_folder(folder), folder / "secrets/api-key"
    releases = {
        path.stem: json.loads(json.loads(path.read_text())["deployment.json"])
        for path in folder.glob("releases/*")
    }
    return {
        "containers": sorted(containers),
        "servers": {
            name: (it["proven"], releases[it["release"]]["pools"]["main"]["settings"]["engine.env.VERSION"])
            for name, it in (known["servers"] if known else {}).items()
        },
        "history": [(it["action"], it["outcome"]) for it in known["history"]] if known else None,
        "keys": keys.read_text() if keys.exists() else None,
        "routes": sorted(Slots(folder / "gateway").upstreams()),
    }


def simulated(steps):
    """Each step that was taken, with its run and the state after it."""
    taken = []
    with wiring.wired(), fresh_operator(HOSTS[:2]) as operator:
        for step in steps:
            operator.world.clock.sleep(6)  # for what is loading
            before = len(operator.runs)
            operator.take(step)
            state = {
                name: state_of(it.deployment_folder(step.profile.name), it.containers)
                for name, it in operator.world.machines.items()
                if isinstance(step, Command)
            }
            if operator.runs[before:] or not isinstance(step, Command):
                taken.append((step, next(iter(operator.runs[before:]), None), state))
    return taken


@pytest.fixture(scope="module")
def series():
    """The first series that change something more than once, and are short enough for the lab."""

    def is_worth_it(taken):
        runs = [run for _, run, _ in taken if run]
        changes = sum(bool(run.counts["ops.releases.begin"]) for run in runs)
        return changes > 2 and sum(run.counts[op] for run in runs for op in PLAYED) <= MOST_PLAYBOOK_CALLS

    every = (simulated(list(drawn(seed))) for seed in itertools.count())
    return list(itertools.islice(filter(is_worth_it, every), SERIES))


@pytest.mark.parametrize("number", range(SERIES))
def test_a_series_ends_alike_in_the_lab(series, lab, number):
    hosts = {host.name: host for host in lab.add_hosts(2)}
    revisions = {1: lab.hub.head(models.TINY), 2: lab.hub.add(models.TINY, models.tiny_model(seed=1))}
    for step, run, expected in series[number]:
        if run is None:
            happen(lab, hosts[step.host], step)
            continue
        result = execute(lab, step, run, revisions)
        said = f"{step}\n{result.stderr}\n{result.stdout}\nThe simulation said:\n{run.said}{run.findings}"
        assert result.returncode == (-signal.SIGKILL if run.exit_code is None else run.exit_code), said
        for name, host in hosts.items():
            folder = Path(f"/proc/{host.pid}/root/var/lib/m3deploy/deployments", step.profile.name)
            assert state_of(folder, host.containers()) == expected[name], said


def execute(lab, step, run, revisions):
    own = document(step.profile)
    fronted = {"gateway": gateway.settings(lab, step.profile.gateways)} if step.profile.gateways else {}
    own |= {"hardware": {"devices_per_node": 2 * DEVICES}, "health": {"answer_timeout_seconds": 4}}
    own |= {"model": {"revision": revisions[step.profile.revision]}}
    profile = lab.profile(step.profile.nodes, **merged(own, fronted))
    kill = [sys.executable, Path(__file__).with_name("killed_at.py"), *(it.op for it in step.faults)]
    command = [*(kill if step.faults else [M3DEPLOY]), step.verb, profile, *run.options]
    return lab.run(command, env={"KEYS": ",".join(run.keys)} if run.keys else {})


def happen(lab, host, event):
    path = "/var/lib/m3deploy/deployments/demo/record.json"
    if event.kind == "node reboots":
        ports = [port for port in (8000, 8001, 9002, 9003) if answers(lab, host, port)]
        host.reboot()
        wait_until(lambda: all(answers(lab, host, port) for port in ports), "the engines to return")
    elif event.kind == "weights touched":
        host.run("touch -c /srv/models/*/*/config.json")
    elif event.kind == "record lost":
        host.run(["rm", "-f", path])
    elif event.kind == "record damaged" and host.exists(path.replace("record", "record.spare")):
        host.write(path, DAMAGED_RECORDS[event.pick % len(DAMAGED_RECORDS)])
