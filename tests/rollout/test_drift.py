"""Plans are read from what really runs."""

import json

import pytest

from tests.rollout.support import (
    CONTAINER,
    FOLDER,
    born,
    document,
    engine,
    error_codes,
    wait_for_engine,
    with_env,
)

pytestmark = pytest.mark.lab


def recreate_with_other_flags(host):
    container = json.loads(host.out(["docker", "inspect", CONTAINER]))[0]
    model = next(it["Source"] for it in container["Mounts"] if it["Source"].startswith("/srv"))
    host.run(["docker", "rm", "-f", CONTAINER])
    options = ["--name", CONTAINER, "--network=host", "-v", f"{model}:{model}"]
    host.run(["docker", "run", "-d", *options, container["Image"], model, "--max-model-len", "512"])


def edit_the_script(host):
    host.run(
        ["sed", "-i", "s/--max-model-len 1024/--max-model-len 512/", f"{FOLDER}/servers/engine-0/launch.sh"]
    )
    host.run(["docker", "restart", CONTAINER])


DRIFTS = {
    "it exited": lambda host: host.run(["docker", "stop", CONTAINER]),
    "it was removed": lambda host: host.run(["docker", "rm", "-f", CONTAINER]),
    "recreated or updated with another command": recreate_with_other_flags,
    "another restart policy": lambda host: host.run(["docker", "update", "--restart=no", CONTAINER]),
    "launch.sh was edited": edit_the_script,
    "it is paused": lambda host: host.run(["docker", "pause", CONTAINER]),
    "lost its record": lambda host: host.run(f"rm {FOLDER}/record*.json"),
}


def test_each_kind_of_drift_is_reported_and_mended(lab):
    *drifting, untouched = hosts = lab.add_hosts(len(DRIFTS) + 1)
    profile = lab.profile(hosts, rollout={"max_unavailable": len(hosts)})
    lab.m3deploy("apply", profile)
    started = born(lab, untouched)
    for host, stage in zip(drifting, DRIFTS.values(), strict=True):
        stage(host)

    text = lab.m3deploy("plan", profile, "--exit-code", expect=3).stdout
    for host, words in zip(drifting, DRIFTS, strict=True):
        assert any(host.name in line and words in line for line in text.splitlines()), text
    assert "Settings" not in text
    assert not document(lab, "status", profile, expect=1)["healthy"]
    assert error_codes(document(lab, "apply", profile, expect=1)) == ["confirmation-needed"]

    lab.m3deploy("apply", profile, "--yes")
    assert not document(lab, "plan", profile)["changed"]
    for host in drifting:
        assert host.containers() == [CONTAINER]
        assert "1024" in engine(lab, host)["argv"]
    assert born(lab, untouched) == started


@pytest.mark.slow
@pytest.mark.parametrize("systemd", [True, False])
def test_a_process_that_was_stopped_by_hand(lab, systemd):
    host = lab.add_host(docker=False, systemd=systemd)
    profile = lab.profile([host], runtime="process")
    lab.m3deploy("apply", profile)
    assert document(lab, "status", profile)["replicas"][0]["comes_back"] is systemd
    host.run(["systemctl", "stop", CONTAINER] if systemd else ["kill", "-9", engine(lab, host)["pid"]])
    assert "Drift" in lab.m3deploy("plan", profile, "--exit-code", expect=3).stdout
    lab.m3deploy("apply", profile, "--yes")
    assert document(lab, "status", profile)["healthy"]


def test_a_saved_plan_is_applied_only_while_nothing_has_moved(lab):
    host = lab.add_host()
    saved, listing = lab.home / "demo.plan", "find /var/lib/m3deploy /srv /root -printf '%p %T@ %s\\n' | sort"
    profile = lab.profile([host], **with_env(VERSION="1"))
    empty = host.out(listing, check=False)
    lab.m3deploy("plan", profile, "--out", saved)
    assert host.out(listing, check=False) == empty
    lab.m3deploy("apply", profile, "--plan", saved)
    assert error_codes(document(lab, "apply", profile, "--plan", saved, expect=1)) == ["stale-plan"]

    profile, deployed = lab.profile([host], **with_env(VERSION="2")), host.out(listing)
    planned = lab.m3deploy("plan", profile, "--out", saved).stdout
    assert lab.m3deploy("apply", profile, "--dry-run").stdout == planned
    assert host.out(listing) == deployed
    moved = document(lab, "apply", profile, "--plan", saved, "--set=serving.max_sequences=2", expect=1)
    assert "the profile" in moved["findings"][0]["message"]
    host.run(["docker", "stop", CONTAINER])
    assert "the nodes" in document(lab, "apply", profile, "--plan", saved, expect=1)["findings"][0]["message"]
    host.run(["docker", "start", CONTAINER])
    wait_for_engine(lab, host)
    lab.m3deploy("apply", profile, "--plan", saved)
    assert engine(lab, host)["env"]["VERSION"] == "2"

    host.cut()
    unreachable = document(lab, "plan", profile, "--set=ssh.connect_timeout_seconds=1", expect=1)
    assert error_codes(unreachable) == ["unreachable"]
    assert "changed" not in unreachable


@pytest.mark.slow
def test_a_strangers_container_of_the_same_name_is_left_alone(lab):
    host = lab.add_host()
    profile = lab.profile([host])
    image = host.out("docker images -q").split()[0]
    stranger = host.out(["docker", "create", "--name", CONTAINER, image])
    assert "name-taken" in error_codes(document(lab, "apply", profile, expect=1))
    lab.m3deploy("destroy", profile, "--yes")
    assert host.out("docker ps -aq --no-trunc") == stranger
