"""`status`, `logs --since` and Prometheus against running servers."""

import json
import math
import re
import ssl
import time

import pytest

from orchestrator.catalog.figures import figures
from tests.lab import gateway, real
from tests.lab.host import wait_until
from tests.lab.lab import merged
from tests.monitoring.prometheus import panels, scraping

pytestmark = pytest.mark.lab
ENV = {"KEY": "sk-monitoring-5c1e07a9b3d4"}
# Those of a pool with no role.
FIGURES = [name for name, figure in figures().items() if not figure.limit]


def test_status_names_the_slow_one_of_three(lab, caddy):
    def status(*options):
        return json.loads(lab.m3deploy("status", profile, "--format=json", *options).stdout)

    def marked(report):
        return {row["name"]: row["recent"]["stands_out"] for row in report["replicas"] if row["recent"]}

    (host,) = lab.add_hosts(1, docker=False)
    profile = lab.profile(
        [host],
        runtime="process",
        replicas=3,
        hardware={"devices_per_node": 3},
        engine={"env": {"VLLM_CPU_KVCACHE_SPACE": "2"}},
        serving={"api_key": {"env": "KEY"}},
        gateway=gateway.settings(lab, [host], "process", tls="off"),
    )
    lab.m3deploy("lock", profile)
    lab.m3deploy("apply", profile, env=ENV)
    assert marked(status()) == {"gpu-01:0": [], "gpu-01:1": [], "gpu-01:2": []}
    lab.http("http://127.0.0.1:8001/standin", {"token_seconds": 0.15}, on=host)
    with gateway.Load(lab, host.address, 8080, ENV["KEY"], clients=9, tokens=10):
        report = status("--window=3")
    assert marked(report) == {"gpu-01:0": [], "gpu-01:1": ["time_between_tokens_seconds"], "gpu-01:2": []}
    assert report["healthy"]

    # The load has ended, and the watchers' readings still show it.
    text = lab.m3deploy("status", profile).stdout
    assert "gpu-01:1 stands out" in text and re.findall(r"(?m)^(\S+) .* ms !", text) == ["gpu-01:1"]

    log = lab.m3deploy("logs", profile, "--replica=gpu-01:gateway", "--since=10m").stdout
    assert re.search(r"Z info [\d.]+ POST /v1/chat/completions 200 [\d.]+s .*replica=gpu-01:1", log)

    # The stand-in's cache has one size, whatever `fit` expects.
    assert report["replicas"][0]["estimated_kv_tokens"] and "estimate-wrong" in text


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["docker", "journal", "account's unit", "detached"])
def test_logs_by_time_and_the_warnings_under_each_runtime(lab, kind):
    def logs(*options):
        return lab.m3deploy("logs", profile, *options).stdout

    def shows_only_what_came_after(moment):
        lab.http("http://127.0.0.1:8000/later", on=host)
        lately = logs(f"--since={math.ceil(time.time() - moment)}s")
        assert "Starting to load" not in lately
        return "/later" in lately

    user = "plain" if kind == "account's unit" else "root"
    (host,) = lab.add_hosts(1, docker=kind == "docker", systemd=kind in ("journal", "account's unit"))
    host.small_disk("/srv/models", "32m")
    if user == "plain":
        host.run("loginctl enable-linger plain")
    settings = {"replicas": 2, "hardware": {"devices_per_node": 2}, "ssh": {"user": user}}
    profile = lab.profile([host], runtime="docker" if kind == "docker" else "process", **settings)
    lab.m3deploy("apply", profile)
    time.sleep(3)
    loaded = time.time()
    assert "Starting to load" in logs("--since=1h")
    # The period counts back from when the node is asked, so a slow command needs a later request to find.
    wait_until(lambda: shows_only_what_came_after(loaded), "the request in the log")
    assert "/later" in logs("--replica=gpu-01:0", "-n1")

    host.run("cat /dev/zero > /srv/models/filler || true")
    assert "disk-nearly-full" in lab.m3deploy("status", profile).stdout
    if kind != "detached":
        for port in (8000, 8001):
            host.run(f'curl -s 127.0.0.1:{port}/standin -d \'{{"crash": "poison"}}\'')
        wait_until(lambda: "replicas-dying" in lab.m3deploy("status", profile, expect=None).stdout)
    if kind in ("account's unit", "detached"):
        log = host.out(
            "ls /var/lib/m3deploy/*/demo/logs/engine-0.log ~plain/.local/*/*/*/demo/logs/engine-0.log || :"
        )
        host.run(f"truncate -s 101M {log}")
        wait_until(lambda: int(host.out(f"stat -c %s {log}")) < 2**20, "the log to be rotated")
    host.run("rm /srv/models/filler")
    lab.m3deploy("destroy", profile, "--yes")
    wait_until(lambda: "log_keeper" not in host.out("ps -eo args"), "the log's keeper to end")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["stand-in", pytest.param("real", marks=pytest.mark.engine)])
def test_every_panel_has_data_for_both_engines(lab, caddy, tmp_path, kind):
    def ask():
        body = {
            "messages": [{"role": "user", "content": "Count to nine. " * 40}],
            "max_tokens": 6,
            "stream": True,
        }
        for _ in range(4):
            url, headers = (
                f"https://{hosts[0].address}:8443/v1/chat/completions",
                {"Authorization": f"Bearer {ENV['KEY']}"},
            )
            assert lab.http(url, body, headers=headers, context=trusting, timeout=120).status == 200

    def has_all_figures():
        ask()
        return all(len(query(f"m3deploy:{name}")) == 2 for name in FIGURES)

    hosts = lab.add_hosts(2, preload=kind != "real")
    pair = gateway.certificate(["gpu-01", hosts[0].address], days=(-80, 5))
    trusting = ssl.create_default_context(cadata=pair.public)
    tls = {"certificate": {"env": "CERTIFICATE"}, "key": {"env": "TLS_KEY"}}
    pools = {}
    for engine, host in zip(("vllm", "sglang"), hosts, strict=True):
        version = {"engine": {"name": engine, "version": {"vllm": "0.27.1", "sglang": "1.0.1"}[engine]}}
        path = (
            real.profile(lab, [host], engine, name=engine)
            if kind == "real"
            else lab.profile([host], engine, **version)
        )
        pools[engine] = {"extends": str(path), "nodes": [{"host": str(host), "fabric_address": host.address}]}
    keys = {"search": {"key": {"env": "KEY"}}}
    common = {"name": "demo", "extends": pools["vllm"]["extends"], "pools": pools}
    profile = lab.home / "demo.yaml"
    profile.write_text(
        json.dumps(merged(common, {"gateway": gateway.settings(lab, hosts[:1], tls=tls, keys=keys)}))
    )
    lab.m3deploy("apply", profile, env=ENV | {"CERTIFICATE": pair.public, "TLS_KEY": pair.key}, timeout=800)
    lab.m3deploy("render", profile, "--out", tmp_path / "bundle")

    with scraping(lab, tmp_path / "bundle") as query:
        wait_until(has_all_figures, "each figure of both engines", timeout=120, interval=1)
        assert [series["value"][1] for series in query("up")] == ["1"] * 4
        empty = [title for title, text in panels(tmp_path / "bundle", "demo").items() if not query(text)]
        assert empty == [figure.title.capitalize() for figure in figures().values() if figure.limit]
        firing = query('ALERTS{alertstate="firing"}')
        assert [series["metric"]["alertname"] for series in firing] == ["M3deployCertificateEnding"]

    report = json.loads(lab.m3deploy("status", profile, "--format=json").stdout)
    recent = [row["recent"] for row in report["replicas"] if row["role"] == "engine"]
    assert [[name for name in FIGURES if own[name] is None] for own in recent] == [[], []]
    assert "certificate-expiring" in [finding["code"] for finding in report["findings"]]
    print(lab.m3deploy("status", profile).stdout)
