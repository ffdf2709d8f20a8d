"""The rendered commands start real engines on this machine's CPU, and the settings take effect."""

import json

import pytest

from orchestrator import engines
from orchestrator.node.system import web
from tests.engines.servers import KEY, free_port, running
from tests.lab import real

pytestmark = [pytest.mark.engine, pytest.mark.slow]
PROMPT = "What is the capital of France?"
SERVING = {
    "max_sequences": 2,
    "prefix_caching": False,
    "tool_calls": "hermes",
    "bind": "::1",
    "api_key": {"env": "KEY"},
}
ARGS = {"vllm": {"root-path": "/llm", "middleware": "starlette.middleware.gzip.GZipMiddleware"}, "sglang": {}}


@pytest.fixture
def ipv6(unavailable):
    try:
        free_port("::1")
    except OSError:
        unavailable("this machine has no IPv6 loopback")


@pytest.mark.parametrize("name", engines.NAMES)
def test_a_real_server_honours_its_settings(name, ipv6, tmp_path):
    engine = engines.engine(name)
    question = {
        "model": "small",
        "messages": [{"role": "user", "content": PROMPT}],
        "max_tokens": 16,
        "temperature": 0,
    }
    with running(name, tmp_path, real.model_folder(), SERVING, ARGS[name]) as url:

        def ask(path, body=None, key=KEY):
            return web.request(f"{url}{path}", body, {"Authorization": f"Bearer {key}"}, 120)

        for path in ("/v1/chat/completions", "/invocations", "/llm/invocations"):
            assert ask(path, question, key="another").status == 401
        assert "Paris" in ask("/v1/chat/completions", question).text
        [model] = json.loads(ask("/v1/models").text)["data"]
        assert (model["id"], model["max_model_len"]) == ("small", 512)
        metrics = ask("/metrics").text
        assert engine.RUNNING_GAUGE in metrics and engine.WAITING_GAUGE in metrics
    log = (tmp_path / "log").read_text()
    assert PROMPT not in log
    assert KEY not in log


def test_a_real_vllm_with_no_key_works_only_for_listed_pages(tmp_path):
    question = {"model": "small", "prompt": "The capital of France is", "max_tokens": 4, "temperature": 0}
    listed = "https://chat.example"
    with running("vllm", tmp_path, real.model_folder(), {}, {"allowed-origins": [listed]}) as url:

        def ask(headers):
            return web.request(f"{url}/v1/completions", question, headers, 120)

        assert ask({"Origin": "https://other.example"}).status == 403
        assert ask({"Origin": "http://other.example", "Host": "other.example"}).status == 403
        for headers in ({}, {"Origin": listed}, {"Origin": url}):
            assert "Paris" in ask(headers).text
