"""A lost or damaged record costs no server, and hides none from `destroy`."""

import pytest

from tests.rollout.support import (
    DOCKER_GROUP,
    FOLDER,
    answers,
    born,
    document,
    error_codes,
    messages,
    version,
    with_env,
)

pytestmark = [pytest.mark.lab, pytest.mark.slow]
ONE = f"{FOLDER}/record.json"
BOTH = f"{ONE} {FOLDER}/record.spare.json"
either = pytest.mark.parametrize("files", [ONE, BOTH], ids=["record", "spare-too"])
BAD_LAYOUT = ["--set=replicas=1", "--set=parallel.tensor=2", "--set=engine.env.STANDIN_NONSENSE=1"]


@either
def test_destroy_removes_a_unit_whose_record_is_lost(lab, files):
    host = lab.add_host(docker=False, systemd=True)
    profile = lab.profile([host], runtime="process")
    lab.m3deploy("apply", profile)
    host.run(f"rm {files}")

    assert document(lab, "destroy", profile, "--yes")["changed"]
    assert not answers(lab, host)
    assert host.out("find /etc/systemd/system -name 'm3deploy*'") == ""
    assert not host.exists(FOLDER)


@either
def test_destroy_stops_a_detached_process_whose_record_is_truncated(lab, files):
    host = lab.add_host(docker=False)
    profile = lab.profile([host], runtime="process")
    lab.m3deploy("apply", profile)
    host.run(f"truncate -s 100 {files}")

    assert document(lab, "destroy", profile, "--yes")["changed"]
    assert not answers(lab, host)
    assert not host.exists(FOLDER)


@either
def test_apply_mends_the_truncated_record_of_a_detached_process(lab, files):
    host = lab.add_host(docker=False)
    profile = lab.profile([host], runtime="process")
    lab.m3deploy("apply", profile)
    started = born(lab, host)
    host.run(f"truncate -s 100 {files}")

    lab.m3deploy("apply", profile, "--yes")
    assert not document(lab, "plan", profile)["changed"]
    assert document(lab, "status", profile)["healthy"]
    if files == ONE:
        assert born(lab, host) == started


def test_apply_replaces_an_unrecorded_container_whose_process_the_account_cannot_see(lab):
    host = lab.add_host()
    profile = lab.profile([host], **DOCKER_GROUP)
    lab.m3deploy("apply", profile)
    host.run("rm .local/state/m3deploy/deployments/demo/record*.json", user="dockerer")

    lab.m3deploy("apply", profile, "--yes")
    assert document(lab, "status", profile)["healthy"]


@pytest.fixture
def two_replicas(lab):
    host = lab.add_host()
    profile = lab.profile([host], replicas=2, hardware={"devices_per_node": 2}, **with_env(VERSION="1"))
    lab.m3deploy("apply", profile)
    return host, profile


def test_a_bad_version_with_another_layout_costs_no_container_whose_record_is_lost(lab, two_replicas):
    host, profile = two_replicas
    host.run(f"rm {ONE}")
    assert "wrong-answer" in error_codes(document(lab, "apply", profile, "--yes", *BAD_LAYOUT, expect=1))
    assert [version(lab, host, port) for port in (8000, 8001)] == ["1", "1"]


def test_with_the_spare_lost_too_apply_says_that_there_is_no_way_back_and_asks(lab, two_replicas):
    host, profile = two_replicas
    host.run(f"rm {BOTH}")
    unconfirmed = lab.m3deploy("apply", profile, *BAD_LAYOUT, expect=1)
    assert "No way back: the record of what runs on gpu-01 is lost." in unconfirmed.stdout
    assert "error[confirmation-needed]" in unconfirmed.stderr
    assert [version(lab, host, port) for port in (8000, 8001)] == ["1", "1"]

    failed = document(lab, "apply", profile, "--yes", *BAD_LAYOUT, expect=1)
    assert messages(failed, "now-running") == ["serving: nothing"]
    assert messages(failed, "rollout-failed") == ["the change failed, and not everything was put back"]
