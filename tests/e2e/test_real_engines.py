"""Real vLLM and SGLang on the CPU, with a real model."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.e2e import keyless
from tests.e2e.lifecycle import assert_nothing_left, live_and_die
from tests.e2e.serving import assert_answers
from tests.lab import real
from tests.lab.cache import on_host

pytestmark = [pytest.mark.lab, pytest.mark.engine]
slow = pytest.mark.slow
KEY = "sk-marker-7c41e9d03b5a28f6"


@slow
def test_the_quickstart_needs_no_root_docker_or_sshd(lab):
    """As bundled. The host's own settings send pip and the hub's client to mirrors."""
    (host,) = lab.boot(["gpu-01"], sshd=False)
    real.serve_model(lab.hub)
    mirrors = {"PIP_FIND_LINKS": on_host(real.vllm_wheels())}
    run = partial(host.run, user="plain", env=mirrors)
    live_and_die(lab, host, "quickstart", f"--set=model.endpoint={lab.hub.url}", run=run)


@pytest.mark.timeout(1500)  # the first run also downloads the engine and builds its image
@pytest.mark.parametrize(
    ("engine", "runtime"),
    [("vllm", "docker"), *(pytest.param("sglang", runtime, marks=slow) for runtime in ("docker", "process"))],
)
def test_an_engine_over_ssh_works_only_for_those_with_its_key(lab, engine, runtime):
    host = lab.add_host(docker=runtime == "docker")
    profile = real.profile(lab, [host], engine, runtime=runtime, serving={"api_key": {"env": "KEY"}})

    def try_without_the_key(m3deploy):
        def read_log():
            return m3deploy("logs", "--lines=10000").stdout

        keyless.assert_no_work_without_the_key(lab, host, engine, KEY, read_log)
        keyless.assert_ranks_listen_on_loopback(host)
        if engine == "vllm":
            keyless.assert_no_web_page_may_call(lab, host)

    run = partial(lab.run, env={"KEY": KEY})
    live_and_die(lab, host, profile, run=run, key=KEY, while_serving=try_without_the_key)


@slow
def test_data_parallel_across_two_hosts(lab):
    hosts = lab.add_hosts(2)
    profile = real.profile(lab, hosts, parallel={"data": 2}, replicas=1)
    lab.m3deploy("apply", profile)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: assert_answers(lab, hosts[0]), range(6)))
    metrics = lab.http("http://127.0.0.1:8000/metrics", on=hosts[0]).text
    generated = dict(re.findall(r'^vllm:generation_tokens_total\{engine="(\d)".*\} (\S+)', metrics, re.M))
    assert [rank for rank, tokens in generated.items() if float(tokens)] == ["0", "1"]
    lab.m3deploy("status", profile)
    lab.m3deploy("destroy", profile, "--yes")
    for host in hosts:
        assert_nothing_left(host)


@slow
def test_a_pipeline_that_dies_on_its_first_request_is_not_called_healthy(lab):
    """On the CPU, vLLM's pipeline across hosts passes /health, and cannot serve."""
    hosts = lab.add_hosts(2)
    profile = real.profile(lab, hosts, parallel={"pipeline": 2}, replicas=1)
    failed = lab.m3deploy("apply", profile, expect=1)
    assert "asking a question" in failed.stderr and "req_id_to_index" in failed.stderr
    # Which of the two depends on whether it has already ended when it is looked at.
    assert "error[no-answer]" in failed.stderr or "error[start-failed]" in failed.stderr
    for host in hosts:
        assert_nothing_left(host)
