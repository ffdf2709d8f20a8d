"""A key that an apply has removed stays removed."""

import signal

import pytest

from tests.rollout.support import KEY, behind_gateway, document, error_codes, messages, read_until, with_env

pytestmark = pytest.mark.lab
NEW_KEY = "sk-second-key-8b6e2d5a90c7"


def accepted(lab, host):
    """The keys that the gateway on this host accepts."""
    url = f"http://{host.address}:8080/v1/models"
    replies = {key: lab.http(url, headers={"Authorization": f"Bearer {key}"}) for key in (KEY, NEW_KEY)}
    assert {reply.status for reply in replies.values()} <= {200, 401}
    return [key for key, reply in replies.items() if reply.status == 200]


def test_a_failed_apply_does_not_restore_a_key_that_an_interrupted_one_revoked(lab, caddy):
    host = lab.add_host()
    front = behind_gateway(lab, [host], tls="off")
    profile = lab.profile([host], replicas=2, hardware={"devices_per_node": 2}, **front)
    lab.m3deploy("apply", profile)

    lab.env["KEYS"] = NEW_KEY
    with lab.start_m3deploy("apply", profile, "--yes", "--set=engine.env.VERSION=two") as stopped:
        read_until(stopped, "Replacing")
        stopped.send_signal(signal.SIGINT)
        assert "error[interrupted]" in stopped.communicate()[1]
    assert accepted(lab, host) == [NEW_KEY]

    failed = document(lab, "apply", profile, "--yes", "--set=engine.env.STANDIN_CRASH=boom", expect=1)
    assert "rollout-failed" in error_codes(failed)
    assert accepted(lab, host) == [NEW_KEY]


@pytest.fixture
def returned(lab, caddy):
    """Two gateways and a profile. The first gateway is back, and has missed the apply that revoked KEY."""
    away, present = hosts = lab.add_hosts(2)
    front = behind_gateway(lab, hosts, tls="off")
    lab.m3deploy("apply", lab.profile([present], **front, **with_env(VERSION="1")))
    away.cut()
    lab.env["KEYS"] = NEW_KEY
    profile = lab.profile([present], **front, **with_env(VERSION="2"))
    lab.m3deploy("apply", profile, "--yes", "--exclude", away.name)
    away.restore()
    return away, present, profile


@pytest.mark.slow
def test_status_fails_until_a_returned_gateway_has_the_new_keys(lab, returned):
    away, _, profile = returned
    report = document(lab, "status", profile, expect=1)
    assert [it["node"] for it in report["findings"] if it["code"] == "old-secret"] == [away.name]

    lab.m3deploy("apply", profile, "--yes")
    assert accepted(lab, away) == [NEW_KEY]
    assert document(lab, "status", profile)["healthy"]


@pytest.mark.slow
def test_a_returned_gateway_does_not_spread_a_revoked_key(lab, returned):
    away, present, profile = returned
    failed = document(lab, "apply", profile, "--yes", "--set=engine.env.STANDIN_CRASH=boom", expect=1)
    assert not messages(failed, "secret-put-back")
    assert accepted(lab, away) == accepted(lab, present) == [NEW_KEY]

    del lab.env["KEYS"]
    assert "revert it" not in lab.m3deploy("rollback", profile, "--yes").stderr
    assert accepted(lab, away) == accepted(lab, present) == [NEW_KEY]
