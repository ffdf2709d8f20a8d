"""A canary's life on a cluster with no spare device, while clients stream through the gateway."""

import pytest

from tests.lab.gateway import Load
from tests.lab.host import checked, wait_until
from tests.rollout.support import KEY, behind_gateway, born, document, version

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("caddy")]


class CanarySite:
    """One host, whose devices are given to the pools `chat` and `next`."""

    def __init__(self, lab, devices):
        self.lab, self.devices = lab, list(range(devices))
        (self.host,) = lab.add_hosts(1)
        self.front = behind_gateway(lab, [self.host], tls="off", routing="conversation")
        self.front["waive"] = {"gateway-without-tls": "a lab"}

    def write(self, stable, canary=None, share=None):
        """The canary, if it has a version, takes the last device."""

        def pool(devices, version):
            return {
                "nodes": [{"host": str(self.host), "devices": devices}],
                "engine": {"env": {"VERSION": version}},
            }

        pools = {"chat": pool(self.devices[:-1] if canary else self.devices, stable)}
        if canary:
            pools["next"] = pool(self.devices[-1:], canary) | {"share": share}
        shape = {"replicas": "auto", "hardware": {"devices_per_node": len(self.devices)}}
        self.profile = self.lab.profile([], **shape, pools=pools, **self.front)

    def apply(self, *versions, **more):
        self.write(*versions, **more)
        return document(self.lab, "apply", self.profile, "--yes")

    def load(self):
        return Load(self.lab, self.host.address, 8080, KEY, tokens=5)

    def canary_gets(self, load, count=200):
        """Its percentage of the next requests."""
        load.wait_for_more()
        start = len(load.outcomes)
        wait_until(lambda: len(load.outcomes) >= start + count, "requests to finish")
        replicas = [outcome.replica for outcome in load.outcomes[start : start + count]]
        return 100 * replicas.count(f"{self.host}:{self.devices[-1]}") / count

    def each(self, question):
        return [question(self.lab, self.host, 8000 + device) for device in self.devices]

    def has_reloaded(self):
        return "shutting down" in self.host.out("docker logs m3deploy.demo.gateway 2>&1")


def test_a_share_moves_with_no_restart_reload_or_lost_request(lab):
    site = CanarySite(lab, devices=2)
    site.apply("1", "2", share=10)
    engines = site.each(born)
    with site.load() as load:
        assert 1 <= site.canary_gets(load) <= 22
        old, new = document(lab, "status", site.profile)["pools"]
        assert (old["share"], new["share"], new["traffic"]["errors"]) == (None, 10, 0)
        assert 0 < new["traffic"]["requests"] < old["traffic"]["requests"]
        assert 0 < new["traffic"]["median_seconds"] <= new["traffic"]["p95_seconds"]
        report = site.apply("1", "2", share=100)
        assert [(it["kind"], it["key"]) for it in report["changes"]] == [("setting", "pools.next.share")]
        assert site.canary_gets(load, 50) == 100
    assert load.failures == [] and site.each(born) == engines and not site.has_reloaded()


@pytest.mark.slow
def test_one_canary_is_promoted_and_another_aborted(lab):
    site = CanarySite(lab, devices=3)
    site.apply("1")
    with site.load() as load:
        site.apply("1", "2", share=10)
        assert 1 <= site.canary_gets(load) <= 22
        print(lab.m3deploy("status", site.profile).stdout)
        canary = site.each(born)[-1]

        site.write("1", "2", share=100)
        plan = lab.m3deploy("plan", site.profile)
        print(plan.stdout, plan.stderr)
        assert "chat 90%, next 10% -> chat 0%, next 100%" in plan.stdout
        assert "share-over-capacity" in plan.stdout + plan.stderr
        lab.m3deploy("render", site.profile, "--out", "bundle")
        checked(lab.run(["ansible-playbook", "site.yml"], cwd=lab.home / "bundle"))
        assert site.canary_gets(load, 50) == 100
        assert not document(lab, "plan", site.profile)["changed"]

        site.apply("2", "2", share=100)
        site.apply("2")
        assert site.each(version) == ["2"] * 3 and site.each(born)[-1] == canary
        assert 15 <= site.canary_gets(load) <= 55

        site.apply("2", "3", share=50)
        assert 30 <= site.canary_gets(load) <= 70
        site.apply("2", "3", share=0)
        assert site.canary_gets(load, 50) == 0
        site.apply("2")
        assert site.each(version) == ["2"] * 3 and 15 <= site.canary_gets(load) <= 55
    print(len(load.outcomes), "requests")
    assert load.failures == [] and not site.has_reloaded()
