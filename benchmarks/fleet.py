"""The commands that reach nodes, on lab hosts with Docker and the stand-in engine."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import count

import yaml

from benchmarks.harness import Row, benchmark, median_seconds, medians, seconds
from tests.lab.host import Host, checked
from tests.lab.lab import Lab, obstacle
from tests.rollout.support import behind_gateway

HOSTS = 16
ROLE_TASKS = 25
REPLICAS = 8


def new_lab() -> Lab:
    if reason := obstacle():
        sys.exit(f"Cannot run this benchmark: {reason}.")
    return Lab()


def empty_script_on(lab: Lab, hosts: list[Host]) -> None:
    """One new connection to each host, all at once. m3deploy keeps none between commands either."""
    ssh = f'ssh -F "{lab.ssh_config}" -o ControlPath=none root@{{}} python3 -c pass'
    checked(lab.run(f"xargs -P 0 -I {{}} {ssh}", input="\n".join(map(str, hosts))))


def plain_playbook(lab: Lab, hosts: list[Host], tasks: int, gather_facts: bool) -> None:
    """Plain Ansible at its best: pipelining, ControlPersist and a fork for each host."""
    commands = [{"ansible.builtin.command": "true"} for _ in range(tasks)]
    (lab.home / "role.yml").write_text(
        yaml.safe_dump([{"hosts": "all", "gather_facts": gather_facts, "tasks": commands}])
    )
    settings = {
        "ANSIBLE_PIPELINING": "1",
        "ANSIBLE_SSH_ARGS": f"-F {lab.ssh_config} -o ControlMaster=auto -o ControlPersist=60s",
        "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3",
    }
    inventory = "".join(f"{host}," for host in hosts)
    playbook = ["ansible-playbook", "-i", inventory, "-u", "root", "--forks", str(len(hosts)), "role.yml"]
    checked(lab.run(playbook, env=settings))


@benchmark(runs=5)
def reading(runs: int) -> Iterator[Row]:
    """plan, status, preflight and an idle apply on 16 hosts, beside parallel ssh."""
    with new_lab() as lab:
        hosts = lab.add_hosts(HOSTS)
        profile = lab.profile(hosts)
        lab.m3deploy("apply", profile)
        names = ["plan", "status", "preflight", "apply"]
        works = [partial(lab.m3deploy, name, profile) for name in names]
        # A cheaper key exchange than the default lowers the floor, and shows more of our own share.
        for key_exchange, beside, goal in [
            (None, "an empty script over parallel `ssh`", 3),
            (Lab.key_exchange, f"the same, both with {Lab.key_exchange}", 2.5),
        ]:
            lab.key_exchange = key_exchange
            lab.write_ssh_files()
            floor, *figures = median_seconds(runs, partial(empty_script_on, lab, hosts), *works)
            for name, figure in zip(names, figures, strict=True):
                work = f"`{name}`{' with nothing to do' if name == 'apply' else ''}, {HOSTS} hosts"
                yield Row(work, figure, beside, floor, goal)


@benchmark(runs=1)
def first_apply(runs: int) -> Iterator[Row]:
    """A first apply on 16 new hosts that have the image, beside a playbook of 25 tasks."""

    def apply() -> float:
        with new_lab() as lab:
            return seconds(partial(lab.m3deploy, "apply", lab.profile(lab.add_hosts(HOSTS))))

    def role() -> float:
        with new_lab() as lab:
            return seconds(partial(plain_playbook, lab, lab.add_hosts(HOSTS), ROLE_TASKS, gather_facts=True))

    figure, baseline = medians(runs, apply, role)
    beside = f"a playbook of {ROLE_TASKS} `command` tasks"
    yield Row(f"first `apply`, {HOSTS} hosts", figure, beside, baseline, goal=0.25)


@benchmark(runs=1)
def rolling(runs: int) -> Iterator[Row]:
    """Replacing 8 replicas behind a gateway, one at a time, beside 8 runs of a playbook of one task."""
    with new_lab() as lab:
        hosts = lab.add_hosts(REPLICAS)
        profile = lab.profile(hosts, **behind_gateway(lab, hosts[:1]))
        lab.m3deploy("apply", profile)
        versions = count()

        def roll() -> None:
            lab.m3deploy("apply", profile, "--yes", f"--set=engine.env.VERSION={next(versions)}")

        def one_run_for_each_host() -> None:
            for host in hosts:
                plain_playbook(lab, [host], tasks=1, gather_facts=False)

        figure, baseline = median_seconds(runs, roll, one_run_for_each_host)
    beside = f"{REPLICAS} runs of a playbook of one task, each on one host"
    yield Row(f"rolling {REPLICAS} replicas behind a gateway", figure, beside, baseline, goal=1.5)


@benchmark(runs=3)
def readiness(runs: int) -> Iterator[Row]:
    """From the engine's first listening to the end of apply."""
    # Each load takes another time, so that a polling interval cannot fall in step with it.
    loads = (4 + 1.37 * turn for turn in range(runs))

    def lag() -> float:
        with new_lab() as lab:
            host = lab.add_host()
            env = {"STANDIN_LOAD_SECONDS": str(next(loads))}
            lab.m3deploy("apply", lab.profile([host], engine={"env": env}))
            ended = time.time()
            return ended - lab.http("http://127.0.0.1:8000/standin", on=host).json()["ready_at"]

    yield Row("from the engine being ready to the end of `apply`", *medians(runs, lag), goal=2)
