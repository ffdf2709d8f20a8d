"""Real engines: secrets, routes, hangs, `verify` and `bench`."""

import json
import re
import secrets
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.lab import gateway, real
from tests.lab.host import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.engine, pytest.mark.slow]
STATE = "/var/lib/m3deploy/deployments/demo"
SMALL_LOAD = ["--input-tokens=32", "--output-tokens=8", "--concurrency=2", "--requests=4"]
# Longer than one step of the engine takes while other tests have most of the CPU.
HANG_SECONDS = 24


@pytest.fixture(scope="class")
def site(new_lab, caddy):
    """vLLM in Docker on one host, and its gateway on another."""
    with new_lab() as lab:
        node, edge = lab.add_hosts(2, preload=False)
        env = {name: f"marker-{secrets.token_hex(12)}" for name in ("KEY", "TOKEN", "EXTRA")}
        env["TMPDIR"] = str(lab.home / "tmp")
        (lab.home / "tmp").mkdir()
        profile = real.profile(
            lab,
            [node],
            model={"token": {"env": "TOKEN"}},
            settings={"env": {"EXTRA": {"env": "EXTRA"}}},
            serving={"api_key": {"env": "KEY"}, "max_sequences": 1},
            gateway=gateway.settings(lab, [edge], hang_seconds=HANG_SECONDS),
        )
        said = []

        def run(command, *arguments, **options):
            result = lab.m3deploy(command, profile, *arguments, env=env, **options)
            said.append(result.stdout + result.stderr)
            return result.stdout

        run("apply")
        context = ssl.create_default_context(cadata=run("certificate"))

        def ask(method, path, body=None, key=env["KEY"]):
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            url = f"https://{edge.address}:8443{path}"
            return lab.http(url, body, headers=headers, method=method, context=context, timeout=800)

        yield SimpleNamespace(lab=lab, node=node, edge=edge, env=env, run=run, ask=ask, said=said)


class TestVllmBehindAGateway:
    def test_verify(self, site):
        checks = json.loads(site.run("verify", "--format=json", "--long-tokens=400"))["checks"]
        assert [it["check"] for it in checks if it["ok"]] == ["chat", "streaming", "long-prompt", "key"]

    def test_bench(self, site):
        report = json.loads(site.run("bench", *SMALL_LOAD, "--hourly-price=1", "--format=json"))
        assert (report["completed"], report["revision"]) == (4, real.REVISION) and "@sha256:" in report[
            "image"
        ]
        assert report["output_tokens_per_second"] * report["seconds"] == pytest.approx(4 * 8)
        assert report["ttft_ms"]["median"] > 0 and report["cost_per_million_output_tokens"] > 0

    def test_bench_through_the_gateway(self, site):
        options = ["--gateway", "--concurrency=1", "--max-ttft=600000", "--format=json"]
        report = json.loads(site.run("bench", *SMALL_LOAD, *options))
        assert ([run["completed"] for run in report["runs"]], report["max_concurrency"]) == ([4, 4], 2)
        assert f"--base-url=https://{site.edge}:8443" in report["command"]

    def test_every_other_route_of_the_engine_is_refused(self, site):
        allowed = json.loads(site.node.read(site.node.out(f"ls {STATE}/releases/*.json")))["deployment.json"]
        allowed = json.loads(allowed)["gateway"]["routes"]
        paths = site.lab.http("http://127.0.0.1:8000/openapi.json", on=site.node).json()["paths"]
        routes = [(method.upper(), re.sub(r"\{.*?\}", "x", path)) for path in paths for method in paths[path]]
        assert ("POST", "/invocations") in routes and len(routes) > 15
        for method, path in {*routes, ("GET", "/openapi.json"), ("GET", "/docs")} - {("GET", "/health")}:
            assert site.ask(method, path, key=None).status == 401
            if f"{method} {path}" not in allowed:
                assert "does not serve this route" in site.ask(method, path).text
            if path != "/metrics":
                assert site.lab.http(f"http://{site.node.address}:8100{path}", method=method).status == 401
        with pytest.raises(OSError, match="refused"):
            site.lab.http(f"http://{site.node.address}:8000/health")
        assert "vllm:num_requests_running" in site.lab.http(f"http://{site.node.address}:8100/metrics").text

    def test_a_secret_is_only_in_its_own_file(self, site):
        prompt = f"private-{secrets.token_hex(8)}"
        assert site.ask("POST", "/v1/completions", {"prompt": prompt, "max_tokens": 1}).status == 200
        for command in (
            ["plan"],
            ["status"],
            ["logs"],
            ["history"],
            ["render", "--out", site.lab.home / "bundle"],
        ):
            site.run(*command)
        places = {
            site.env["KEY"]: {site.edge: "api-key"},
            site.env["TOKEN"]: {site.node: "hub-token"},
            site.env["EXTRA"]: {site.node: "env-EXTRA"},
            site.node.read(f"{STATE}/secrets/guard-key"): {site.node: "guard-key", site.edge: "guard-key"},
            prompt: {},
        }
        for marker, names in places.items():
            assert marker not in "".join(site.said)
            assert not site.lab.run(["grep", "-rlFf", "-", "-D", "skip", site.lab.home], input=marker).stdout
            for host in site.node, site.edge:
                # All that the host has written: its own layer, /srv, Docker's data with the logs, and /run.
                written = [host.folder / part for part in ("upper", "srv", "docker")] + [host.path("/run/")]
                found = site.lab.run(
                    ["grep", "-rlFf", "-", "-D", "skip", *written], input=marker
                ).stdout.split()
                own = [f"{STATE}/secrets/{names[host]}"] if host in names else []
                assert [path.partition("/upper")[2] or path for path in found] == own
                assert all(host.out(["stat", "-c", "%a", path]) == "600" for path in own)
                assert marker not in host.out("ps -eww -o args; docker inspect $(docker ps -aq)")

    def test_a_long_queue_is_not_a_hang(self, site):
        body = {"prompt": "Once", "max_tokens": 16, "ignore_eos": True}
        until = time.monotonic() + 2 * HANG_SECONDS

        def keep_busy(_):
            statuses = set()
            while time.monotonic() < until:
                statuses.add(site.ask("POST", "/v1/completions", body).status)
            return statuses

        with ThreadPoolExecutor(12) as pool:
            assert set().union(*pool.map(keep_busy, range(12))) == {200}
        assert site.node.out("docker logs m3deploy.demo.watch-0") == ""

    def test_a_stopped_engine_core_passes_health_and_is_ejected(self, site):
        core = site.node.out(["pgrep", "-f", "VLLM::EngineCore"])
        site.node.run(["kill", "-STOP", core])
        wait_until(lambda: site.ask("GET", "/health").status == 503, "the ejection", 4 * HANG_SECONDS, 1)
        assert site.lab.http("http://127.0.0.1:8000/health", on=site.node).status == 200
        site.node.run(["kill", "-CONT", core])
        wait_until(lambda: site.ask("GET", "/health").status == 200, "its return", interval=1)


def test_sglang_with_its_own_key_passes_verify_and_bench(lab):
    hosts, env = lab.add_hosts(1, docker=False), {"KEY": "sk-sglang-marker-2f8c60d1"}
    # The lab's SGLang lacks this dependency, which its benchmark imports and random prompts never use.
    hosts[0].write("/srv/stubs/datasets.py", "load_dataset = None\n")
    own = {"settings": {"env": {"PYTHONPATH": "/srv/stubs"}}, "serving": {"api_key": {"env": "KEY"}}}
    profile = real.profile(lab, hosts, "sglang", runtime="process", **own)
    lab.m3deploy("apply", profile, env=env)
    assert "4 passed, 0 failed" in lab.m3deploy("verify", profile, "--long-tokens=400").stdout
    result = lab.m3deploy("bench", profile, *SMALL_LOAD)
    assert "4 of 4 requests" in result.stdout and env["KEY"] not in result.stdout + result.stderr


def test_sglang_is_measured_through_a_gateway(lab, caddy):
    hosts, env = lab.add_hosts(1, docker=False), {"KEY": "sk-sglang-marker-7b1e44a9"}
    hosts[0].write("/srv/stubs/datasets.py", "load_dataset = None\n")
    own = {"settings": {"env": {"PYTHONPATH": "/srv/stubs"}}, "serving": {"api_key": {"env": "KEY"}}}
    profile = real.profile(
        lab,
        hosts,
        "sglang",
        runtime="process",
        gateway=gateway.settings(lab, hosts, runtime="process"),
        **own,
    )
    lab.m3deploy("apply", profile, env=env)
    assert "KEY is not set" in lab.m3deploy("bench", profile, "--gateway", expect=1).stderr
    result = lab.m3deploy("bench", profile, *SMALL_LOAD, "--gateway", env=env)
    assert "4 of 4 requests" in result.stdout and env["KEY"] not in result.stdout + result.stderr
