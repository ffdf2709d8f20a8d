"""A node's way to the hub: which proxy and certificates it uses, and what preflight says of them."""

import json
import os
import ssl
import subprocess

import pytest
import yaml

from orchestrator.findings import Refusal
from orchestrator.node.preflight.judge import supplies
from orchestrator.node.preflight.judge.verdict import Verdict
from orchestrator.node.staging import ops, reach, way_out
from orchestrator.node.system.context import Node
from orchestrator.profile.load import load_profile
from orchestrator.render.bundle import render_bundle
from orchestrator.resolve.build import resolve
from orchestrator.spec.authorities import trusted_certificates
from tests.lab import models
from tests.lab.hub import Hub
from tests.lab.lab import merged
from tests.lab.proxy import Proxy, private_authority

PROXY, OTHER, SOCKS = "http://proxy:3128", "http://other:3128", "socks5://desktop:1080"


@pytest.fixture(autouse=True)
def no_proxy_of_this_machine(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name == "SUDO_UID"]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def hub():
    """At an address that, unlike 127.0.0.1, is not exempt from network.proxy."""
    hub = Hub("127.0.0.2")
    hub.add(models.TINY, models.tiny_model(), token="the-token")
    yield hub
    hub.close()


@pytest.fixture
def load(tmp_path, hub):
    def load(**changes):
        document = {
            "model": {"repo": models.TINY, "revision": hub.head(models.TINY), "endpoint": hub.url},
            "hardware": {"accelerator": "cpu"},
            "engine": {"version": "0.27.1", "image": "engine:1"},
            "nodes": ["a"],
        }
        document["model"]["token"] = {"env": "TOKEN"}
        (tmp_path / "demo.yaml").write_text(yaml.safe_dump(merged(document, changes)))
        return load_profile(str(tmp_path / "demo.yaml"))

    yield load
    hub.heal()
    hub.use_tls(None)


@pytest.fixture
def node(load, tmp_path):
    def node(**changes):
        deployment = resolve(load(**changes))
        documents = {"deployment.json": deployment.spec, "host.json": deployment.hosts["a"]}
        return Node("demo", {name: json.dumps(it) for name, it in documents.items()}, root=tmp_path)

    return node


def preflight(node, **secrets):
    """The code and message of each finding about the hub."""
    verdict = Verdict(node.deployment, node.host, {})
    for answer in reach.ask(node, ops.missing(node, False)["hub"], {"hub-token": "the-token", **secrets}, 5):
        supplies._check_hub(verdict, answer)
    return [(finding["code"], finding["message"]) for _, finding in verdict.findings]


@pytest.mark.parametrize(
    ("login", "engine", "network", "https", "exempt"),
    [
        ({"HTTPS_PROXY": PROXY, "no_proxy": "a"}, {}, {}, PROXY, "a"),
        ({"https_proxy": OTHER}, {"HTTPS_PROXY": PROXY}, {}, PROXY, ""),
        ({}, {"https_proxy": {"env": "HIDDEN"}}, {}, PROXY, ""),
        (
            {"no_proxy": "a"},
            {"https_proxy": OTHER},
            {"proxy": PROXY, "no_proxy": "*.b, c"},
            PROXY,
            "a,.b,c,localhost,127.0.0.1",
        ),
        ({"all_proxy": SOCKS, "https_proxy": PROXY}, {}, {}, PROXY, ""),
        ({"ALL_PROXY": PROXY}, {}, {}, PROXY, ""),
        ({"ALL_PROXY": SOCKS}, {}, {}, "", ""),
    ],
)
def test_the_profile_comes_before_the_engine_and_the_login(
    node, monkeypatch, login, engine, network, https, exempt
):
    for name, value in login.items():
        monkeypatch.setenv(name, value)
    here = node(engine={"env": engine}, network=network)
    proxies = way_out.hub_proxies(here, here.pool["checkpoints"][0], {"env-https_proxy": PROXY})
    assert (proxies["https"], proxies["no"]) == (https, exempt)
    assert SOCKS not in [*proxies.values(), *way_out.job_environment(here).values()]


def test_preflight_follows_the_hub_to_its_cdn_through_the_proxy(node, hub, tmp_path):
    hub.use_tls(private_authority(tmp_path, "127.0.0.2"))
    with Proxy([hub.name]) as proxy:
        network = {"proxy": {"env": "PROXY"}}
        untrusted = ("untrusted-certificate", f"the TLS certificate of {hub.name} is not trusted")
        assert preflight(node(network=network), proxy=proxy.url) == [untrusted]
        here = node(network=network | {"ca": "ca.pem"})
        assert [code for code, _ in preflight(here)] == ["check-unknown"]
        ((code, message),) = preflight(here, proxy=proxy.url.replace("s3cret", "wrong"))
        assert (code, "407" in message, "wrong" in message) == ("hub-unreachable", True, False)
        ((code, message),) = preflight(here, proxy=proxy.url)
        assert (code, f"redirects downloads to {hub.cdn.name}" in message) == ("hub-unreachable", True)
        proxy.allowed.add(hub.cdn.name)
        assert preflight(here, proxy=proxy.url) == []
    assert not hub.sent


def test_a_403_of_the_cdn_is_tried_again_and_is_no_gated_repository(node, hub):
    hub.fail(status=403, at_cdn=True, times=2)
    assert preflight(node()) == []
    hub.fail(status=403, at_cdn=True)
    message = f"the hub redirects downloads to {hub.cdn.name}, which no node can use (403 Forbidden)"
    assert preflight(node()) == [("hub-unreachable", message)]


def test_a_node_whose_proxy_leads_nowhere_is_no_head(node, hub, monkeypatch):
    monkeypatch.setattr(Node, "secret", lambda *_: "the-token")
    with Proxy([], password=None) as proxy:
        here = node(engine={"env": {"http_proxy": proxy.url}})
        urls = ops.missing(here, False)["hub"]
        assert not ops._reaches(here, urls)
        proxy.allowed = {hub.name, hub.cdn.name}
        assert ops._reaches(here, urls)


def test_a_systems_certificates_may_lie_in_a_folder_alone(tmp_path, monkeypatch):
    """As on Ubuntu 20.04 and 22.04."""
    private_authority(tmp_path, "127.0.0.2")
    (tmp_path / "server.pem").unlink()
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert ssl.get_default_verify_paths().cafile is None
    assert trusted_certificates() == (tmp_path / "ca.pem").read_text()


def test_the_settings_change_no_server_and_the_bundle_gets_no_secret(load, tmp_path, monkeypatch):
    private_authority(tmp_path, "127.0.0.2")
    certificate = (tmp_path / "ca.pem").read_text()
    (tmp_path / "both.pem").write_text((tmp_path / "ca.key").read_text() + certificate)
    monkeypatch.setenv("PROXY", "http://ops:s3cret@proxy:3128")
    loaded = load(network={"proxy": {"env": "PROXY"}, "ca": "both.pem"})
    deployment = resolve(loaded)
    assert deployment.hosts == resolve(load()).hosts
    assert deployment.spec["network"] == {"proxy": None, "no_proxy": [], "ca": certificate}
    assert not any("s3cret" in text for text in render_bundle(deployment, loaded.profile.ssh).values())


@pytest.mark.parametrize(
    ("network", "code"),
    [
        ({"proxy": "http://ops:s3cret@proxy:3128"}, "literal-secret"),
        ({"proxy": "ops:s3cret@proxy"}, "literal-secret"),
        ({"proxy": SOCKS}, "invalid-value"),
        ({"no_proxy": ["10.0.0.0/8"]}, "invalid-value"),
        ({"ca": "demo.yaml"}, "invalid-value"),
        ({"ca": "absent.pem"}, "file-unreadable"),
        ({"registries": {"docker.io": "https://ops:s3cret@mirror"}}, "invalid-value"),
    ],
)
def test_a_bad_setting_is_refused_without_its_password(load, network, code):
    with pytest.raises(Refusal) as refusal:
        resolve(load(network=network))
    assert [finding.code for finding in refusal.value.findings] == [code]
    assert "s3cret" not in str(refusal.value.findings)
