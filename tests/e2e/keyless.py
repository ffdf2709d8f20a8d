"""Asks a real engine, with no key, for every route that it says it has."""

import http.client
import json
import re

from tests.lab import real

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
WEBSOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}
# Refused, or with no handler for the method.
TURNED_AWAY = (401, 403, 405)
OPEN = {
    "vllm": {"/health", "/metrics"},
    "sglang": {"/health", "/health_generate", "/liveness", "/ready", "/metrics", "/metrics/", "/metrics/x"},
}


def ask(lab, host, method, path, headers=None, body="{}"):
    """The reply, read to its end."""
    connection = http.client.HTTPConnection("127.0.0.1", 8000, timeout=120)
    with lab.network(host):
        connection.connect()
    body = body if method in ("POST", "PUT", "PATCH") else None
    connection.request(method, path, body, {"Content-Type": "application/json", **(headers or {})})
    reply = connection.getresponse()
    reply.text = reply.read().decode()
    connection.close()
    return reply


def listed_paths(engine, schema, log):
    """The schema leaves out websockets and hidden routes. vLLM logs those, and SGLang has a file of them."""
    if engine == "vllm":
        everything = re.findall(r"Route: (\S+), (?:Methods|Endpoint):", log)
    else:
        everything = json.loads((real.sglang_site() / "sglang/srt/utils/auth_levels.json").read_text())
    assert "/openapi.json" in everything
    return {re.sub(r"\{.*?\}", "x", path) for path in (*schema["paths"], *everything)}


def assert_no_work_without_the_key(lab, host, engine, key, read_log, closed=()):
    keyed = {"Authorization": f"Bearer {key}"}

    def work_done():
        if engine == "sglang":  # its metrics leave out what a health check generates
            return read_log().count("Prefill batch")
        return re.findall(r"^vllm:prompt_tokens_total.*", ask(lab, host, "GET", "/metrics", keyed).text, re.M)

    paths = listed_paths(engine, json.loads(ask(lab, host, "GET", "/openapi.json", keyed).text), read_log())
    assert {"/invocations", "/tokenize", "/v1/chat/completions"} <= paths
    question = json.dumps({"model": real.REPO, "prompt": "The capital of France is", "max_tokens": 2})
    before = work_done()

    answered = {}
    for path in paths:
        for method, headers in (*((method, {}) for method in METHODS), ("GET", WEBSOCKET)):
            status = ask(lab, host, method, path, headers, question).status
            # SGLang lets OPTIONS through to its router, and its list has routes of its other servers too.
            if status not in TURNED_AWAY and (method, status) != ("OPTIONS", 404):
                answered[path] = (method, status)
    assert answered.keys() == OPEN[engine] - set(closed), answered
    assert work_done() == before

    assert ask(lab, host, "POST", "/invocations", keyed, question).status == 200
    assert work_done() != before


def assert_no_web_page_may_call(lab, host):
    preflight = {"Origin": "https://page.example", "Access-Control-Request-Method": "POST"}
    reply = ask(lab, host, "OPTIONS", "/v1/chat/completions", preflight)
    assert (reply.status, reply.getheader("Access-Control-Allow-Origin")) == (400, None)


def assert_ranks_listen_on_loopback(host):
    listening = [line.split() for line in host.out("ss -Hltnp").splitlines()]
    addresses = [it[3].rpartition(":")[0] for it in listening if re.search("(?i)vllm|sglang|python", it[-1])]
    assert addresses.count("127.0.0.1") > 2
    # PyTorch's store has no setting for its address.
    assert [address for address in addresses if address != "127.0.0.1"] in ([], ["*"], ["0.0.0.0"])
