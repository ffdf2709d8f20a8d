"""An unsafe key or certificate never replaces a good one on a running gateway."""

import json
import ssl

import pytest

from tests.lab import gateway
from tests.lab.gateway import certificate
from tests.lab.host import wait_until
from tests.rollout.support import FOLDER, error_codes

pytestmark = [pytest.mark.lab, pytest.mark.slow]
KEY = "sk-good-4c07d1e9b26a83f5"


def test_apply_and_the_bundle_refuse_them_and_status_sees_the_end_coming(lab, caddy):
    host = lab.add_host()
    good = certificate([host.address], days=(-80, 10))
    lab.env |= {"KEYS": KEY, "CERTIFICATE": good.public, "TLS_KEY": good.key}
    tls = {"certificate": {"env": "CERTIFICATE"}, "key": {"env": "TLS_KEY"}}
    front = gateway.settings(lab, [host], tls=tls, names=[host.address])
    profile = lab.profile([host], gateway=front, serving={"api_key": {"env": "KEYS"}})
    lab.m3deploy("render", profile, "--out", "bundle")

    def alone(env=None):
        return lab.run(["ansible-playbook", "site.yml"], cwd=lab.home / "bundle", env=env)

    def report(command, expect, env=None):
        return json.loads(lab.m3deploy(command, profile, "--format=json", expect=expect, env=env).stdout)

    assert alone().returncode == 0
    assert [(it["code"], it["severity"]) for it in report("status", 0)["findings"]] == [
        ("certificate-expiring", "warning")
    ]
    secrets = host.out(f"sha256sum {FOLDER}/secrets/*")
    expired, foreign = certificate([host.address], days=(-90, -1)), certificate(["other.example.com"])
    for env, code, words in [
        ({"KEYS": f"{KEY}\nsearch,{KEY}"}, "unsafe-key", "line 2 of serving.api_key"),
        ({"CERTIFICATE": expired.public, "TLS_KEY": expired.key}, "gateway-certificate", "expired on"),
        ({"CERTIFICATE": foreign.public, "TLS_KEY": foreign.key}, "gateway-certificate", "other.example.com"),
    ]:
        assert error_codes(report("apply", 1, env)) == [code]
        refused = alone(env)
        said = refused.stdout + refused.stderr
        assert refused.returncode and words in said and KEY not in said and "PRIVATE KEY" not in said
        assert host.out(f"sha256sum {FOLDER}/secrets/*") == secrets
    url, trust = f"https://{host.address}:8443/v1/models", ssl.create_default_context(cadata=good.public)
    assert lab.http(url, headers={"X-Api-Key": KEY}, context=trust).status == 200

    # As if its time had run out.
    host.write(f"{FOLDER}/secrets/tls-certificate", expired.public)
    host.write(f"{FOLDER}/secrets/tls-key", expired.key)
    host.run("docker restart m3deploy.demo.gateway")
    wait_until(lambda: "gateway-certificate" in error_codes(report("status", 1)), "the expiry to show")
    lab.m3deploy("apply", profile, "--yes")
    assert report("status", 0)["healthy"]
