"""A site whose nodes have no way out but a proxy, and whose hub has a private authority's certificate."""

import hashlib
import json

import pytest

from tests.lab import gateway, images, models
from tests.lab.proxy import Proxy, private_authority

pytestmark = pytest.mark.lab

SUDO = {"user": "ops", "become": True}
NETWORK = {"proxy": {"env": "WAY_OUT"}, "ca": "ca.pem"}


@pytest.fixture
def proxy(lab):
    hub = lab.hub
    hub.use_tls(private_authority(lab.home, hub.host.address, lab.cdn_address))
    # The stand-in's port is 80, which an https address has to name.
    hub.name, hub.cdn.name = f"{hub.name}:80", f"{hub.cdn.name}:80"
    with lab.network(), Proxy([hub.name, hub.cdn.name], lab.address) as proxy:
        lab.env["WAY_OUT"] = proxy.url
        yield proxy


def walled_in(lab, **options):
    host = lab.add_host(**options)
    host.run(f"ip route del default && ip route add unreachable {lab.hub.host.address}")
    host.run(f"ip route add unreachable {lab.cdn_address}")
    return host


def errors(result):
    return [it["code"] for it in json.loads(result.stdout)["findings"] if it["severity"] == "error"]


def test_apply_under_sudo(lab, proxy):
    host = walled_in(lab)
    path = lab.profile([host], ssh=SUDO, network=NETWORK)
    said = [lab.m3deploy("lock", path)]
    for unset, code in (("proxy", "hub-unreachable"), ("ca", "untrusted-certificate")):
        said.append(
            lab.m3deploy("preflight", path, "--set", f"network.{unset}=null", "--format", "json", expect=1)
        )
        assert errors(said[-1]) == [code]
    said.append(lab.m3deploy("apply", path, "--yes"))
    assert lab.http("http://127.0.0.1:8000/v1/models", on=host).status == 200
    assert {address for address, _, _ in lab.hub.requests} == {lab.address}
    assert set(proxy.asked) == {lab.hub.name, lab.hub.cdn.name}

    engine = "docker inspect $(docker ps -q) --format '{{.Id}} {{.State.StartedAt}} {{.Config.Env}}'"
    before = host.out(engine)
    changed = ["--set", "network.ca=server.pem", "--set", "network.no_proxy=example.com"]
    said.append(
        lab.m3deploy("apply", path, "--yes", *changed, env={"WAY_OUT": "http://ops:s3cret2@new:3128"})
    )
    assert host.out(engine) == before
    assert "s3cret" not in before + "".join(result.stdout + result.stderr for result in said)
    holders = host.out("grep -rl s3cret /var/lib/m3deploy /var/log").split()
    assert holders and all("/secrets" in holder for holder in holders)


@pytest.mark.parametrize("where", ["login", pytest.param("engine.env", marks=pytest.mark.slow)])
def test_the_usual_variables_and_the_nodes_own_authority_under_sudo(lab, proxy, where):
    host = walled_in(lab)
    # As on Ubuntu 22.04, which has no file of all its certificates where OpenSSL looks for one.
    host.write("/etc/ssl/certs/site.pem", (lab.home / "ca.pem").read_text())
    host.run("cd /etc/ssl/certs && ln -s site.pem $(openssl x509 -hash -noout -in site.pem).0")
    host.run("rm -f /usr/lib/ssl/cert.pem")
    variables = "export all_proxy=socks5://127.0.0.1:1" + (
        f" https_proxy={proxy.url}" if where == "login" else ""
    )
    host.write("/home/ops/.bashrc", variables, user="ops")
    env = {} if where == "login" else {"HTTPS_PROXY": {"env": "WAY_OUT"}}
    lab.m3deploy("stage", lab.profile([host], ssh=SUDO, engine={"env": env}))
    assert lab.hub.sent == {name: len(content) for name, content in models.tiny_model().items()}


@pytest.mark.slow
def test_preflight_names_a_daemon_that_has_no_proxy(lab, proxy):
    host = walled_in(lab, preload=False)
    host.run(f"ip route add unreachable {lab.addresses['registry']}")
    result = lab.m3deploy("preflight", lab.profile([host], network=NETWORK), expect=1)
    assert "Docker's daemon has no proxy" in result.stdout + result.stderr


@pytest.mark.slow
def test_packages_and_caddy_with_no_sudo(lab, proxy):
    host = walled_in(lab, docker=False)
    wheel, caddy = images.standin_wheel(), gateway.caddy().read_bytes()
    lab.hub.add("lab/files", {wheel.name: wheel.read_bytes(), "caddy": caddy})
    files = f"{lab.hub.url}/lab/files/resolve/main"
    path = lab.profile(
        [host],
        runtime="process",
        network=NETWORK,
        ssh={"user": "plain"},
        storage={"weights": None},
        engine={"find_links": [f"{files}/{wheel.name}"]},
        serving={"api_key": {"env": "KEY"}},
        gateway={
            "hosts": [str(host)],
            "download": {"url": f"{files}/caddy", "checksum": hashlib.sha256(caddy).hexdigest()},
        },
    )
    (lab.shared / "wheels" / wheel.name).unlink()
    lab.m3deploy("stage", path, env={"KEY": "k" * 32})
    assert {wheel.name, "caddy", *models.tiny_model()} == set(lab.hub.sent)
