"""An apply changes the keys as its plan says, or it refuses."""

import pytest

from tests.lab.host import checked
from tests.rollout.support import KEY, behind_gateway, document, error_codes, messages, version

pytestmark = [pytest.mark.lab, pytest.mark.slow]
SECOND, THIRD = "sk-second-key-8b6e2d5a90c7", "sk-third-key-1d7f3c68e2a4"


@pytest.fixture(scope="module")
def deployed(module_lab, caddy):
    """A lab, its host and a profile. The gateway accepts KEY, and the operator has no key set."""
    lab, host = module_lab, module_lab.add_host()
    profile = lab.profile([host], **behind_gateway(lab, [host], tls="off"))
    lab.m3deploy("apply", profile)
    del lab.env["KEYS"]
    return lab, host, profile


def accepts(lab, host, key):
    headers = {"Authorization": f"Bearer {key}"}
    return lab.http(f"http://{host.address}:8080/v1/models", headers=headers).status == 200


def site_yml(lab, profile, *options, env=None):
    lab.m3deploy("render", profile, "--out", "bundle")
    return lab.run(["ansible-playbook", "site.yml", *options], cwd=lab.home / "bundle", env=env)


@pytest.mark.parametrize("options", [[], ["--keep-secrets"]])
def test_an_empty_secret_stops_apply(deployed, options):
    lab, _, profile = deployed
    report = document(lab, "apply", profile, "--yes", *options, env={"KEYS": " \n"}, expect=1)
    assert messages(report, "secret-unset") == ["the variable KEYS is empty"]


def test_an_unset_secret_stops_apply(deployed):
    lab, _, profile = deployed
    report = document(lab, "apply", profile, "--yes", expect=1)
    assert messages(report, "secret-unset") == ["the variable KEYS is not set"]


def test_keep_secrets_applies_a_change_with_the_nodes_keys(deployed):
    lab, host, profile = deployed
    lab.m3deploy("apply", profile, "--yes", "--keep-secrets", "--set=engine.env.VERSION=kept")
    assert version(lab, host) == "kept"
    assert accepts(lab, host, KEY)


@pytest.mark.parametrize("options", [[], ["-e", "m3_keep_secrets=true"]])
def test_an_empty_secret_stops_the_bundle(deployed, options):
    lab, host, profile = deployed
    refused = site_yml(lab, profile, *options, env={"KEYS": ""})
    assert refused.returncode
    assert "KEYS is empty" in refused.stdout
    assert accepts(lab, host, KEY)


def test_an_unset_secret_stops_the_bundle(deployed):
    lab, _, profile = deployed
    refused = site_yml(lab, profile)
    assert refused.returncode
    assert "KEYS is not set" in refused.stdout


def test_the_bundle_keeps_the_nodes_keys_when_asked(deployed):
    lab, host, profile = deployed
    checked(site_yml(lab, profile, "-e", "m3_keep_secrets=true"))
    assert accepts(lab, host, KEY)
    assert document(lab, "status", profile)["healthy"]


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        ([KEY, SECOND], "Keys: 1 added, 0 revoked, 1 unchanged."),
        ([SECOND, THIRD], "Keys: 2 added, 1 revoked, 0 unchanged."),
    ],
)
def test_the_plan_counts_the_keys_that_come_and_go(deployed, keys, line):
    lab, _, profile = deployed
    plan = lab.m3deploy("plan", profile, env={"KEYS": ",".join(keys)}).stdout
    assert line in plan
    assert "sk-" not in plan


def test_a_saved_plan_holds_only_for_the_keys_that_it_compared(deployed):
    lab, host, profile = deployed
    saved, reviewed = lab.home / "demo.plan", {"KEYS": f"{KEY},{SECOND}"}
    lab.m3deploy("plan", profile, "--out", saved, env=reviewed)
    assert "sk-" not in saved.read_text()

    other = document(lab, "apply", profile, "--plan", saved, env={"KEYS": f"{KEY},{THIRD}"}, expect=1)
    assert error_codes(other) == ["stale-plan"]
    assert not accepts(lab, host, THIRD)

    lab.m3deploy("apply", profile, "--plan", saved, env=reviewed)
    assert accepts(lab, host, SECOND)
    lab.m3deploy("apply", profile, "--yes", env={"KEYS": KEY})
