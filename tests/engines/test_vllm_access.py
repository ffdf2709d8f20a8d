"""The middlewares that ask for vLLM's key or turn web pages away, and their way into each target's server."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from orchestrator.engines import vllm_access
from orchestrator.render.compose import compose_file
from orchestrator.render.kubernetes import manifests
from orchestrator.resolve.build import resolve
from orchestrator.spec.addresses import PRIVATE_NETWORKS
from tests.engines.support import load, servers
from tests.render import pods

KEY = "marker-key-5d2c7e1f09ab"
KEYED = {"api_key": {"env": "KEY"}}
SOURCE = Path(vllm_access.__file__).read_text()
PREFLIGHT = {"origin": "https://a.example", "access-control-request-method": "POST"}
# Loads each middleware as vLLM does.
VLLM = """
import importlib, json, os, sys
names = [sys.argv[index + 1].rsplit(".", 1) for index, word in enumerate(sys.argv) if word == "--middleware"]
loaded = [getattr(importlib.import_module(module), name).__name__ for module, name in names]
print(json.dumps([loaded, os.environ["PYTHONPATH"].split(":")[0]]))
"""


@pytest.fixture
def outcome(monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", KEY)

    def ask(request, headers=None, client="10.0.0.9", root_path="", middleware=vllm_access.RequireKey):
        method, path = request.split(" ")
        scope = {"type": "websocket"} if method == "WS" else {"type": "http", "method": method}
        scope |= {"path": path, "root_path": root_path, "client": (client, 1)}
        scope["headers"] = [(name.encode(), value.encode()) for name, value in (headers or {}).items()]
        seen = []

        async def app(*_):
            seen.append("passed")

        async def send(message):
            seen.append(message.get("status", message["type"]))

        asyncio.run(middleware(app)(scope, None, send))
        return seen[0]

    return ask


@pytest.mark.parametrize(
    "line",
    ["POST /invocations", "GET /ping", "POST /health", "GET /healthy", "GET /metrics/x", "OPTIONS /tokenize"],
)
def test_a_route_needs_the_whole_key(outcome, line):
    assert outcome(line) == 401
    for wrong in ("Bearer ", f"Bearer {KEY[:-1]}", f"Bearer {KEY}é", f"Basic {KEY}", KEY):
        assert outcome(line, {"authorization": wrong}) == 401
    assert outcome(line, {"authorization": f"bearer {KEY}"}) == "passed"


def test_a_websocket_needs_the_key(outcome):
    assert outcome("WS /health") == outcome("WS /v1/realtime", PREFLIGHT) == "websocket.close"
    assert outcome("WS /v1/realtime", {"authorization": f"Bearer {KEY}"}) == "passed"


def test_health_and_a_browsers_preflight_need_none(outcome):
    assert outcome("GET /health", client="203.0.113.5") == "passed"
    assert outcome("OPTIONS /v1/chat/completions", PREFLIGHT) == "passed"
    assert outcome("POST /invocations", PREFLIGHT) == 401


def test_a_root_path_opens_nothing_more(outcome):
    assert (
        outcome("GET /health", root_path="/llm") == outcome("GET /llm/health", root_path="/llm") == "passed"
    )
    assert outcome("GET /llm/health") == outcome("GET /v1/models", root_path="/v1") == 401


def test_on_a_shared_cluster_the_metrics_need_the_key_from_every_address(outcome, monkeypatch):
    monkeypatch.setenv(vllm_access.KEYED_METRICS_VARIABLE, "1")
    assert outcome("GET /metrics", client="127.0.0.1") == 401
    assert outcome("GET /metrics", {"authorization": f"Bearer {KEY}"}, "127.0.0.1") == "passed"


def test_keyless_metrics_are_for_private_addresses(outcome):
    assert sorted(vllm_access.PRIVATE_NETWORKS) == sorted(PRIVATE_NETWORKS)
    for client in ("127.0.0.1", "::1", "::ffff:10.1.2.3", "fd00::1"):
        assert outcome("GET /metrics", client=client) == "passed"
    for client in ("203.0.113.5", "::ffff:203.0.113.5", "2001:db8::1", "unknown"):
        assert outcome("GET /metrics", client=client) == 401
        assert outcome("GET /metrics", {"authorization": f"Bearer {KEY}"}, client) == "passed"


@pytest.mark.parametrize(
    ("origin", "host", "listed", "passes"),
    [
        (None, "any.example", [], True),
        ("https://a.example", "127.0.0.1:8000", [], False),
        ("null", "127.0.0.1:8000", [], False),
        ("http://localhost:3000", "localhost:8000", [], False),
        # A page whose own name now resolves to loopback.
        ("http://a.example:8000", "a.example:8000", [], False),
        ("http://localhost.a.example", "localhost.a.example", [], False),
        ("http://127.0.0.1:8000", "127.0.0.1:8000", [], True),
        ("http://[::1]:8000", "[::1]:8000", [], True),
        ("https://a.example", "127.0.0.1:8000", ["https://a.example"], True),
        ("https://b.example", "127.0.0.1:8000", ["https://a.example"], False),
        ("https://b.example", "127.0.0.1:8000", ["*"], True),
    ],
)
def test_with_no_key_only_listed_pages_get_in(outcome, monkeypatch, origin, host, listed, passes):
    monkeypatch.setenv(vllm_access.ORIGINS_VARIABLE, json.dumps(listed))
    headers = {"host": host, **({"origin": origin} if origin else {})}
    for line, refusal in (("POST /v1/completions", 403), ("WS /v1/realtime", "websocket.close")):
        assert outcome(line, headers, middleware=vllm_access.RefusePages) == ("passed" if passes else refusal)


@pytest.mark.parametrize(
    ("sections", "middleware"),
    [
        ({}, "RefusePages"),
        ({"serving": KEYED}, "RequireKey"),
        ({"serving": KEYED, "gateway": {"hosts": "edge"}}, "RefusePages"),
    ],
)
def test_every_vllm_starts_behind_one_of_them(sections, middleware):
    assert servers(load(**sections))[0]["argv"][3:6] == [f"{middleware},RefuseMediaOptions", "vllm", "serve"]


@pytest.mark.parametrize(
    ("body", "passes"),
    [
        (b'{"model": "m", "media_io_kwargs": {"video": {"num_frames": -1}}}', False),
        (b'{"mm_processor_kwarg\\u0073": {"fps": 30}}', False),
        ('{"media_io_kwargs": {"video": {}}}'.encode("utf-16"), False),
        (b'{"media_io_kwargs": null, "messages": [{"content": "media_io_kwargs"}]}', True),
        (b'["media_io_kwargs"]', True),
        (b"--form\xff", True),
    ],
)
def test_a_client_cannot_lift_the_limit_on_frames(body, passes):
    parts = [{"body": body[:9], "more_body": True}, {"body": body[9:]}, {"type": "http.disconnect"}]
    waiting, seen = iter(parts), []

    async def receive():
        return next(waiting)

    async def send(message):
        seen.append(message.get("status"))

    async def app(_, receive, __):
        seen.extend([await receive() for _ in parts])

    asyncio.run(vllm_access.RefuseMediaOptions(app)({"type": "http", "method": "POST"}, receive, send))
    assert seen == (parts if passes else [400, None])


@pytest.mark.parametrize(
    ("version", "frames", "middlewares"),
    [
        ("0.30.0", 8, "RefusePages,RefuseMediaOptions"),
        ("0.31.0", 8, "RefusePages"),
        ("0.30.0", None, "RefusePages"),
    ],
)
def test_media_options_are_refused_where_vllm_would_take_them(version, frames, middlewares):
    loaded = load(engine={"version": version}, serving={"max_video_frames": frames})
    assert servers(loaded)[0]["argv"][3] == middlewares


def start(tmp_path, key, middleware="RequireKey"):
    folder = tmp_path / "servers/engine-0"
    folder.mkdir(parents=True)
    (folder / "vllm_access.py").write_text(SOURCE)
    (folder / "json.py").write_text("raise SystemExit('one of engine.files hid a module')")
    (tmp_path / "own.py").write_text("class Own: pass")
    vllm = [sys.executable, "-c", VLLM, "--allowed-origins", "[]", "--middleware", "own.Own"]
    argv = [sys.executable, "-I", folder / "vllm_access.py", middleware, *vllm]
    env = {"VLLM_API_KEY": key, "PYTHONPATH": str(tmp_path)}
    return subprocess.run(argv, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(("key", "middleware"), [(KEY, "RequireKey"), ("", "RefusePages")])
def test_the_users_middleware_and_the_images_path_are_kept(tmp_path, key, middleware):
    assert json.loads(start(tmp_path, key, middleware).stdout) == [["Own", middleware], str(tmp_path)]


def test_the_key_is_asked_for_before_a_body_is_read(tmp_path):
    started = start(tmp_path, KEY, "RequireKey,RefuseMediaOptions")
    assert json.loads(started.stdout)[0] == ["Own", "RefuseMediaOptions", "RequireKey"]


def test_an_empty_key_starts_nothing(tmp_path):
    ended = start(tmp_path, "\n")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "serving.api_key is empty" in ended.stderr


def test_compose_and_pods_hold_the_file_where_the_command_looks():
    loaded = load(serving=KEYED)
    deployment = resolve(loaded)
    path = f"/var/lib/m3deploy/deployments/{deployment.name}/servers/engine-0/vllm_access.py"

    [host] = deployment.hosts.values()
    compose = yaml.safe_load(compose_file(deployment.name, host))
    configs = {
        it["target"]: compose["configs"][it["source"]] for it in compose["services"]["engine-0"]["configs"]
    }
    assert configs[path] == {"content": SOURCE}

    found = pods.objects(manifests(loaded, deployment))
    [container] = pods.pod(found)["containers"]
    assert pods.process(container)[0][:4] == ["python3", "-I", path, "RequireKey,RefuseMediaOptions"]
    assert str(Path(path).parent) in [mount["mountPath"] for mount in container["volumeMounts"]]
    assert found["files"]["vllm_access.py"] == SOURCE
