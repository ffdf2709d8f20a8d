"""`lock` behind a proxy, and with a private authority."""

import os

import pytest

from tests.lab import models
from tests.lab.hub import Hub
from tests.lab.proxy import Proxy, private_authority

KINDS = ["huggingface", "modelscope"]


@pytest.fixture
def hub(monkeypatch):
    """At an address that, unlike 127.0.0.1, is not exempt from network.proxy."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    hub = Hub("127.0.0.2")
    hub.add(models.TINY, models.tiny_model(), ref="master")
    yield hub
    hub.close()


@pytest.mark.parametrize("kind", KINDS)
def test_the_profiles_proxy_and_authority(cli, hub, profile, refusal, tmp_path, monkeypatch, kind):
    hub.use_tls(private_authority(tmp_path, "127.0.0.2"))
    path = profile(model={"hub": kind}, network={"proxy": {"env": "WAY_OUT"}})
    assert refusal("lock", path)["code"] == "secret-unset"
    monkeypatch.setenv("WAY_OUT", "http://ops:un/escaped@proxy:3128")
    finding = refusal("lock", path)
    assert (finding["code"], "un/escaped" in str(finding)) == ("invalid-value", False)
    with Proxy([hub.name]) as proxy:
        monkeypatch.setenv("WAY_OUT", proxy.url)
        assert refusal("lock", path)["code"] == "untrusted-certificate"
        assert proxy.asked == [hub.name]
        before = dict(os.environ)
        assert cli("lock", path, "--set", "network.ca=ca.pem").exit_code == 0
    assert (len(proxy.asked) > 1, dict(os.environ)) == (True, before)


@pytest.mark.parametrize(("kind", "scheme"), [("huggingface", "socks"), ("modelscope", "socks5")])
def test_a_socks_variable(cli, hub, profile, monkeypatch, kind, scheme):
    with Proxy([hub.name], password=None) as proxy:
        monkeypatch.setenv("all_proxy", f"{scheme}://{proxy.address}")
        assert cli("lock", profile(model={"hub": kind})).exit_code == 0
    assert set(proxy.asked) == {hub.name}


def test_a_proxy_variable_that_is_no_address(profile, refusal, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://ops:s3cr3t/unescaped@proxy.invalid:3128")
    finding = refusal("lock", profile())
    assert (finding["code"], "s3cr3t" in str(finding)) == ("invalid-value", False)
