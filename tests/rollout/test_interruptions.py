"""However a change ends, the next one converges."""

import random
import signal
import time

import pytest

from tests.lab import gateway, models
from tests.lab.host import wait_until
from tests.rollout.support import (
    CONTAINER,
    FOLDER,
    born,
    document,
    error_codes,
    read_until,
    record,
    version,
    with_env,
)

pytestmark = pytest.mark.lab
# What `apply` says as each phase of an update begins.
PHASES = [
    "Checking",
    "Staging",
    "gpu-01: staged",
    "Replacing gpu-01",
    "gpu-01: stopping",
    "gpu-01: starting",
    "gpu-01: asking",
    "gpu-01: answered",
    "gpu-02: stopped",
    "gpu-02: answered",
]


def update(lab, hosts, number, **changes):
    """A profile with new weights and a new setting, so that every phase has work to do."""
    lab.hub.add(models.TINY, models.tiny_model(seed=number))
    return lab.profile(hosts, **with_env(VERSION=str(number)), **changes)


def assert_converged(lab, hosts, profile, number, containers):
    assert not document(lab, "plan", profile)["changed"]
    assert document(lab, "status", profile)["healthy"]
    for host in hosts:
        assert version(lab, host) == str(number)
        assert host.containers() == containers[host]
        assert record(host)["history"][-1]["outcome"] != "unfinished"
        assert host.out("find /var/lib/m3deploy /srv -name '*.draft' -o -name holder.json") == ""
        wait_until(
            lambda host=host: not any("m3node" in it or "rsync" in it for it in strays(host)), timeout=20
        )


def strays(host):
    return [f"m3node {line}" if "order=json" in line else line for line in host.processes()]


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("kills", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_sigkill_at_seeded_moments(lab, kills):
    hosts, chance = lab.add_hosts(2), random.Random(kills)
    front = {"gateway": gateway.settings(lab, hosts[:1]), "serving": {"api_key": {"env": "KEY"}}}
    lab.env["KEY"] = "a-client-key-61d9f0b3e7"
    lab.m3deploy("apply", update(lab, hosts, 0, **front))
    containers = {host: host.containers() for host in hosts}
    for number, phase in enumerate(chance.sample(PHASES * 2, kills), 1):
        profile = update(lab, hosts, number, **front)
        with lab.start_m3deploy("apply", profile, "--yes") as doomed:
            read_until(doomed, phase)
            time.sleep(chance.uniform(0, 1.5) if phase != PHASES[-1] else 0)
            doomed.kill()
        lab.m3deploy("apply", profile, "--yes")
        assert_converged(lab, hosts, profile, number, containers)


@pytest.mark.slow
def test_a_cut_link(lab):
    first, _ = hosts = lab.add_hosts(2)
    lab.m3deploy("apply", update(lab, hosts, 0))
    profile = update(lab, hosts, 1)
    with lab.start_m3deploy("apply", profile, "--yes") as cut_off:
        read_until(cut_off, "gpu-01: starting")
        first.cut()
        _, said = cut_off.communicate()
    assert cut_off.returncode == 1
    assert "error[unreachable] gpu-01" in said
    assert "Traceback" not in said
    first.restore()
    lab.m3deploy("apply", profile, "--yes")
    assert_converged(lab, hosts, profile, 1, {host: [CONTAINER] for host in hosts})


@pytest.mark.slow
def test_of_two_at_once_one_proceeds(lab):
    hosts = lab.add_hosts(2)
    profile = lab.profile(hosts, **with_env(VERSION="1", STANDIN_LOAD_SECONDS="3"))
    both = [lab.start_m3deploy("apply", profile, "--yes", env={"USER": user}) for user in ("ada", "grace")]
    said = [process.communicate()[1] for process in both]
    assert sorted(process.returncode for process in both) == [0, 1]
    loser = [process.returncode for process in both].index(1)
    assert "error[locked]" in said[loser]
    assert ("grace@", "ada@")[loser] in said[loser]
    assert len(record(hosts[0])["history"]) == 1


@pytest.mark.slow
def test_a_hung_holder_is_unlocked_and_its_loading_server_is_adopted(lab):
    host = lab.add_host()
    profile = lab.profile([host], **with_env(STANDIN_LOAD_SECONDS="8"))
    with lab.start_m3deploy("apply", profile) as hung:
        read_until(hung, "loading")
        hung.send_signal(signal.SIGSTOP)
        container = host.out("docker ps -q")
        assert document(lab, "unlock", profile, "--yes")["changed"]
        assert "before it was proven" in lab.m3deploy("apply", profile, "--yes").stdout
        hung.send_signal(signal.SIGCONT)
        hung.communicate()
    assert hung.returncode == 1
    assert host.out("docker ps -q") == container
    assert document(lab, "status", profile)["healthy"]


@pytest.mark.slow
def test_ctrl_c_finishes_the_replica_in_hand_and_touches_no_other(lab):
    first, second = hosts = lab.add_hosts(2)
    lab.m3deploy("apply", lab.profile(hosts, **with_env(VERSION="1")))
    started, profile = born(lab, second), lab.profile(hosts, **with_env(VERSION="2"))
    with lab.start_m3deploy("apply", profile, "--yes") as stopped:
        read_until(stopped, "gpu-01: stopping")
        stopped.send_signal(signal.SIGINT)
        _, said = stopped.communicate()
    assert (stopped.returncode, "error[interrupted]" in said) == (1, True)
    assert (version(lab, first), born(lab, second)) == ("2", started)
    assert not first.exists(f"{FOLDER}/holder.json")
    assert error_codes(document(lab, "rollback", profile, expect=1)) == ["confirmation-needed"]
    lab.m3deploy("rollback", profile, "--yes")
    assert (version(lab, first), born(lab, second)) == ("1", started)
