"""The gateway's part of a profile, and what it resolves to."""

import pytest
import yaml

from orchestrator.checks.access import gateway_findings
from orchestrator.findings import Refusal
from orchestrator.render import monitoring
from orchestrator.resolve.build import resolve
from tests.gateway.rig import loaded

OWN = {"certificate": {"file": "tls.crt"}, "key": {"file": "tls.key"}}


@pytest.fixture
def resolved(tmp_path):
    return lambda **changes: resolve(loaded(tmp_path, **changes))


def servers(deployment):
    return {(host, server["name"]): server for host, server in deployment.servers()}


def test_engines_hide_on_loopback_and_client_keys_go_only_to_gateways(resolved):
    deployment = resolved(gateway={"hosts": ["ops@edge-[1:2]"]}, serving={"bind": "0.0.0.0"})
    found = servers(deployment)
    assert sorted(found) == [
        ("edge-1", "gateway"),
        ("edge-2", "gateway"),
        *(("node", f"{kind}-{number}") for kind in ("engine", "guard", "watch") for number in (0, 1)),
    ]
    assert (found["node", "engine-1"]["bind"], found["node", "engine-1"]["secrets"]) == ("127.0.0.1", [])
    assert found["node", "guard-1"]["ports"] == [8101]
    assert {name: secret["hosts"] for name, secret in deployment.spec["secrets"].items()} == {
        "api-key": ["edge-1", "edge-2"],
        "guard-key": ["edge-1", "edge-2", "node"],
    }


def test_only_the_head_of_a_replica_that_spans_nodes_has_a_guard(resolved):
    deployment = resolved(nodes=["a", "b"], replicas=1, parallel={"data": 4}, gateway={"hosts": ["a"]})
    assert [key for key in servers(deployment) if key[0] == "b"] == [("b", "engine-0")]


@pytest.mark.parametrize(
    "changes",
    [
        {"gateway": {"allow": "10.0.0.0/8", "max_request_mib": 1, "routes": "/v1/score", "names": "llm"}},
        {"gateway": {"tls": OWN, "fallback": {"url": "https://example.com/v1", "api_key": {"env": "K"}}}},
        {"gateway": {"hosts": ["node", "edge"]}},
        {"gateway": {"max_held_mib": 384}, "rollout": {"drain_seconds": 900}},
        {"serving": {"api_key": {"env": None, "file": "keys.txt"}}},
        {"nodes": ["node", "other"], "replicas": 4},
    ],
)
def test_changes_that_restart_nothing(resolved, changes):
    before, after = servers(resolved()), servers(resolved(**changes))
    assert {key: after[key] for key in before} == before


@pytest.mark.parametrize(
    ("settings", "endpoint"),
    [
        ({}, "https://node:8443/v1"),
        ({"tls": False}, "http://node:8080/v1"),
        ({"tls": "Off", "bind": "127.0.0.1"}, "http://127.0.0.1:8080/v1"),
        ({"tls": OWN, "names": ["LLM.example.com", "b"], "port": 443}, "https://llm.example.com:443/v1"),
        ({"hosts": "ops@[fd00::1]:2222"}, "https://[fd00::1]:8443/v1"),
    ],
)
def test_the_endpoint(resolved, settings, endpoint):
    assert resolved(gateway=settings).spec["gateway"]["endpoint"] == endpoint


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"hosts": []}, "gateway.hosts"),
        ({"allow": []}, "gateway.allow"),
        ({"allow": "10.0.0.1/8"}, "has host bits set"),
        ({"names": "https://llm"}, "not a host name"),
        ({"names": "{env.HOME}"}, "not a host name"),
        ({"routes": "/invocations"}, "not a route under /v1"),
        ({"routes": "/v1/*"}, "not a route under /v1"),
        ({"routes": "/v1/../invocations"}, "not a route under /v1"),
        ({"max_held_mib": 383}, "no room for a body of 64 MiB"),
        ({"tls": "acme"}, "own-ca, off or a map"),
        ({"tls": {"certificate": {"file": "a"}}}, "needs both certificate and key"),
        ({"fallback": {"url": "https://me:hunter2@example.com/v1"}}, "not a plain base URL"),
        ({"fallback": {"url": "https://example.com/v1?key=hunter2"}}, "not a plain base URL"),
        ({"fallback": {"url": "https://example.com/{env.HOME}"}}, "not a plain base URL"),
        ({"fallback": {"url": "https://[:::]/v1"}}, "not a plain base URL"),
        ({"download": {"checksum": "abc"}}, "not a SHA-256"),
        ({"download": None}, "no image to take Caddy from"),
        ({"port": 8001}, "needs port 8001, which engine-1 has"),
        ({"port": 8100}, "needs port 8100, which guard-0 has"),
        ({"guard_port": 65535}, "needs port 65536"),
    ],
)
def test_mistakes_are_named(resolved, settings, words):
    with pytest.raises(Refusal) as refused:
        resolved(gateway=settings)
    assert words in str(refused.value) and "hunter2" not in str(refused.value.findings)
    assert all(finding.line and finding.fix for finding in refused.value.findings)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"serving": {"api_key": None}}, [("gateway-without-key", "error")]),
        ({"serving": {"api_key": None}, "gateway": {"bind": "127.0.0.1", "tls": "off"}}, []),
        ({"gateway": {"tls": "off"}}, [("gateway-without-tls", "warning")]),
        ({"gateway": {"fallback": {"url": "http://other/v1"}}}, [("gateway-without-tls", "warning")]),
        ({"serving": {"bind": "0.0.0.0"}}, [("bind-behind-gateway", "warning")]),
    ],
)
def test_exposure_is_reported(tmp_path, changes, expected):
    assert [(it.code, it.severity) for it in gateway_findings(loaded(tmp_path, **changes))] == expected


@pytest.mark.parametrize(
    ("changes", "targets"),
    [
        ({}, ["node:8100", "node:8101"]),
        ({"nodes": [{"host": "node", "fabric_address": "fd00::1"}]}, ["[fd00::1]:8100", "[fd00::1]:8101"]),
        ({"gateway": None}, ["127.0.0.1:8000", "127.0.0.1:8001"]),
        ({"gateway": None, "serving": {"bind": "0.0.0.0"}}, ["node:8000", "node:8001"]),
    ],
)
def test_the_scrape_file_names_each_replica_where_it_can_be_reached(resolved, changes, targets):
    text = monitoring.files(resolved(**changes))["prometheus.yml"]
    assert yaml.safe_load(text)["scrape_configs"][0]["static_configs"] == [
        {"targets": [target], "labels": {"deployment": "demo", "pool": "main", "replica": f"node:{number}"}}
        for number, target in enumerate(targets)
    ]
    assert ("loopback" in text) == targets[0].startswith("127.")
