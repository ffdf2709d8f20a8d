"""What the last release locked, saved, rendered and deployed is read, changed and removed by today's code."""

import json
import ssl

import pytest

from tests.e2e import released
from tests.e2e.lifecycle import assert_nothing_left
from tests.e2e.serving import QUESTION, listener
from tests.lab import gateway, images, models
from tests.rollout.support import FOLDER, error_codes, version

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("caddy")]
KEPT_KEY, OLD_KEY, NEW_KEY = "sk-kept-5d02c7e9a1b84f63", "sk-old-e61b3a90d7c2458f", "sk-new-2a9c41f07be5d836"


class Site:
    """A gateway on a host of its own, in front of one replica under Docker or two as processes."""

    def __init__(self, lab, runtime, old_m3deploy):
        self.lab, self.runtime, self.old_m3deploy = lab, runtime, old_m3deploy
        if runtime == "docker":
            self.edge, *self.nodes = lab.add_hosts(2)
        else:
            self.edge = lab.add_host(docker=False, systemd=True)
            self.nodes = [lab.add_host(docker=False, systemd=systemd) for systemd in (True, False)]
        self.gateway = gateway.settings(lab, [self.edge], runtime)
        # The release took the label for a key, which today's code refuses.
        self.keys = f"{KEPT_KEY}  # search\nbatch,{OLD_KEY}\n"

    def write_profile(self, version):
        """With a bundled parent, a branch and a tag, so that the lock has each kind of pin."""
        engine = {"env": {"VERSION": version}}
        parent = {}
        if self.runtime == "docker":
            self.lab.registry.push(images.standin_image())
            engine["image"] = f"{self.lab.registry.open}/{images.standin_image().name}"
            parent = {"extends": "quickstart-docker"}
        self.profile = self.lab.profile(
            self.nodes,
            runtime=self.runtime,
            **parent,
            model={"revision": "main"},
            engine=engine,
            serving={"api_key": {"env": "KEYS"}},
            gateway=self.gateway,
        )

    def old(self, command, *options):
        return self.old_m3deploy(command, self.profile, *options, env={"KEYS": self.keys}).stdout

    def new(self, command, *options, expect=0):
        return self.lab.m3deploy(
            command, self.profile, *options, expect=expect, env={"KEYS": self.keys}
        ).stdout

    def report(self, command, *options, expect=0):
        return json.loads(self.new(command, "--format=json", *options, expect=expect))

    def ask(self, key):
        """As a client that has trusted the gateway's CA since the first deployment."""
        url = f"https://{self.edge.address}:8443/v1/chat/completions"
        body, headers = {"model": models.TINY, "messages": QUESTION}, {"Authorization": f"Bearer {key}"}
        return self.lab.http(url, body, headers=headers, context=self.trust)

    def assert_serves(self, expected_version):
        assert "Paris" in self.ask(KEPT_KEY).text
        assert {version(self.lab, node) for node in self.nodes} == {expected_version}


@pytest.mark.parametrize("runtime", ["docker", pytest.param("process", marks=pytest.mark.slow)])
def test_a_deployment_of_the_last_release_lives_on(lab, tmp_path, unavailable, runtime):
    if not released.is_in_history():
        unavailable("needs the last release's commit: run `git fetch --unshallow`")
    site = Site(lab, runtime, released.install(lab, tmp_path / "released"))
    deploy_with_the_release(site)
    live_with_the_old_keys(site)
    read_the_nodes(site)
    read_the_files(site)
    change(site)
    roll_back(site)
    destroy(site)


@pytest.mark.slow
def test_an_engine_of_the_last_release_runs_on_when_only_its_sidecars_change(lab, tmp_path, unavailable):
    if not released.is_in_history():
        unavailable("needs the last release's commit: run `git fetch --unshallow`")
    site = Site(lab, "docker", released.install(lab, tmp_path / "released"))
    for settings in ({}, {"hang_seconds": 60, "guard_port": 8200}):
        site.gateway |= settings
        site.write_profile("1")
        site.old("lock")
        site.old("apply", "--yes")
    site.trust = ssl.create_default_context(cadata=site.old("certificate"))
    engines = [listener(node) for node in site.nodes]
    assert {change["kind"] for change in site.report("rollback", "--yes")["changes"]} == {
        "setting",
        "sidecar",
    }
    assert [listener(node) for node in site.nodes] == engines
    site.assert_serves("1")
    assert site.report("status")["healthy"]


def deploy_with_the_release(site):
    site.write_profile("1")
    site.old("lock")
    site.old("apply", "--yes")
    site.trust = ssl.create_default_context(cadata=site.old("certificate"))
    site.write_profile("2")
    site.old("apply", "--yes")
    site.assert_serves("2")
    site.history = json.loads(site.old("history", "--format=json"))["history"]
    site.write_profile("3")
    site.old("plan", "--out", "saved.plan")
    site.old("render", "--out", "bundle")


def live_with_the_old_keys(site):
    """They stop an apply, and nothing that an operator needs in an emergency."""
    assert error_codes(site.report("apply", "--yes", expect=1)) == ["unsafe-key"]
    site.new("rollback", "--yes", "--to=2")
    site.new("restart", "--yes", f"--replica={site.edge}")
    site.assert_serves("2")
    assert site.ask("batch").status == 200
    site.keys = f"{KEPT_KEY}\n{NEW_KEY}\n"


def read_the_nodes(site):
    engines = [listener(node) for node in site.nodes]
    status = site.report("status")
    assert status["healthy"] and status["endpoint"] == f"https://{site.edge}:8443/v1"
    history = site.report("history")["history"]
    assert all(now.items() >= then.items() for now, then in zip(history[:2], site.history, strict=True))
    assert site.report("plan")["changed"]
    assert "/v1/chat/completions" in site.new("logs")
    assert [listener(node) for node in site.nodes] == engines


def read_the_files(site):
    site.new("validate")
    assert {pin["state"] for pin in site.report("lock")["pins"]} == {"kept"}

    # A saved plan is for one version of m3deploy. It is either good or stale, and never unreadable.
    saved = site.report("apply", "--plan=saved.plan", "--dry-run", expect=None)
    assert saved.get("changed") or error_codes(saved) == ["stale-plan"]
    site.new("plan", "--out", "saved.plan")

    site.new("render", "--out", "bundle")
    site.new("render", "--out", "fresh")
    assert files_in(site.lab.home / "bundle") == files_in(site.lab.home / "fresh")


def change(site):
    site.new("apply", "--yes")
    site.assert_serves("3")
    assert [site.ask(key).status for key in (NEW_KEY, OLD_KEY, "batch")] == [200, 401, 401]
    assert not site.report("plan")["changed"]


def roll_back(site):
    site.new("rollback", "--yes", "--to=1")
    site.assert_serves("1")
    assert (site.ask(NEW_KEY).status, site.ask(OLD_KEY).status) == (200, 401)
    assert site.report("status")["healthy"]
    last = site.report("history")["history"][-1]
    assert (last["action"], last["release"]) == ("rollback", site.history[0]["release"])


def destroy(site):
    site.new("destroy", "--yes")
    for host in site.edge, *site.nodes:
        assert_nothing_left(host)
        assert not host.exists(FOLDER)
    for node in site.nodes:
        assert node.out("find /srv/models -name '*.safetensors'"), "weights are kept"


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
