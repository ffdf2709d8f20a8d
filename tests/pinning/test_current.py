"""`outdated`, `lock --update NAME` and `lock --from`."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from orchestrator.pinning.outdated import later_tag
from orchestrator.profile.load import load_profile
from tests.lab.models import TINY, tiny_model


class Index(BaseHTTPRequestHandler):
    """A registry that lists one tag to a page, and a package index."""

    def do_GET(self):
        tags, headers = self.server.tags, {}
        if "/manifests/" in self.path:
            document = {}
            build = hashlib.sha256(tags[self.path.rpartition("/")[2]].encode())
            headers["Docker-Content-Digest"] = f"sha256:{build.hexdigest()}"
        elif "/tags/" in self.path:
            first, *rest = [tag for tag in sorted(tags) if tag > self.path.partition("last=")[2]]
            document = {"tags": [first]}
            headers = {"Link": f'</v2/vllm/tags/list?last={first}>; rel="next"'} if rest else {}
        else:
            releases = {"0.27.1": False, "0.28.0": False, "0.29.0": "broken", "0.30.0rc1": False}
            files = [{"filename": f"vllm-{it}-py3-none-any.whl", "yanked": releases[it]} for it in releases]
            document = {"files": files}
        self.send_response(200)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode() if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def index():
    with HTTPServer(("127.0.0.1", 0), Index) as server:
        server.tags, server.name = {"v0.27.1": "first"}, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def locked(cli, profile, index):
    path = profile(engine={"image": f"{index.name}/vllm:v0.27.1"})
    assert cli("lock", path).exit_code == 0
    return path


def move_both(hub, index):
    index.tags["v0.27.1"] += " rebuilt"
    return hub.add(TINY, tiny_model() | {"chat_template.jinja": index.tags["v0.27.1"].encode()})


def pins(path):
    lock = load_profile(str(path)).lock
    return lock.weights[0].commit, lock.images[0].digest


def outdated(cli, path):
    result = cli("outdated", path, "--format=json")
    return result.exit_code, {pin["name"]: pin for pin in json.loads(result.stdout)["pins"]}


def test_outdated_names_what_is_newer_and_writes_nothing(cli, hub, index, locked):
    text, commit = Path("demo.lock").read_text(), pins(locked)[0]
    hub.add(TINY, tiny_model() | {"README.md": b"only the card"})
    assert outdated(cli, locked)[0] == 0
    newer = move_both(hub, index)
    code, found = outdated(cli, locked)
    assert (code, found["model"]["pinned"], found["model"]["latest"]) == (3, commit, newer)
    assert "--update engine" in found["engine"]["fix"]
    index.tags |= dict.fromkeys(["latest", "v0.28.0", "v0.9.0"], "other")
    assert f"{index.name}/vllm:v0.28.0" in cli("outdated", locked).stdout
    hub.fail(status=403)
    code, found = outdated(cli, locked)
    assert (code, found["model"]["latest"], found["engine"]["latest"][-7:]) == (1, None, "v0.28.0")
    assert Path("demo.lock").read_text() == text


def test_outdated_looks_past_a_written_commit_and_at_packages(cli, hub, index, profile, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"http://{index.name}/simple")
    engine = {"runtime": "process", "image": None, "packages": ["vllm==0.27.1"]}
    path = profile(model={"revision": hub.head(TINY)}, engine=engine)
    newer = move_both(hub, index)
    code, found = outdated(cli, path)
    assert (code, found["engine"]["latest"]) == (3, "vllm==0.28.0")
    assert f"revision to {newer}" in found["model"]["fix"]


@pytest.mark.parametrize(
    ("tag", "later"),
    [("v0.9.0", "v0.10.1"), ("v0.10.1", None), ("v0.9.0-a3", None), ("v0.9.0rc1-a3", "v0.12.0rc1-a3")],
)
def test_a_later_tag_is_of_the_same_build(tag, later):
    assert later_tag(tag, ["nightly", "v0.9.0", "v0.10.1", "v0.11.0rc1", "v0.12.0rc1-a3"]) == later


@pytest.mark.parametrize(
    ("arguments", "moved"),
    [
        ("demo.yaml --update model", [True, False]),
        ("--update engine demo.yaml", [False, True]),
        ("demo.yaml --update model --update=engine", [True, True]),
        ("demo.yaml --update", [True, True]),
        ("--update demo.yaml", [True, True]),
        ("--update demo.yaml --format json", [True, True]),
    ],
)
def test_update_moves_only_what_it_names(cli, hub, index, locked, arguments, moved):
    before = pins(locked)
    move_both(hub, index)
    assert cli("lock", *arguments.split()).exit_code == 0
    assert [old != new for old, new in zip(before, pins(locked), strict=True)] == moved


def test_update_lists_the_names(locked, refusal):
    assert refusal("lock", locked, "--update", "weights")["fix"] == "Its pins are model, engine."


def test_from_takes_the_exact_pins_or_refuses(cli, hub, index, locked, refusal):
    production = shutil.copy(locked, "prod.yaml")
    cli("lock", production)
    move_both(hub, index)
    cli("lock", locked, "--update")
    move_both(hub, index)
    hub.requests.clear()
    assert cli("lock", production, "--from", "demo.lock").exit_code == 0
    assert (pins(production), hub.requests) == (pins(locked), [])
    index.tags["v0.28.0"] = "untried"
    other = f"--set=engine.image={index.name}/vllm:v0.28.0"
    assert refusal("lock", production, "--from", "demo.lock", other)["code"] == "not-promoted"
    assert "missing.lock" in refusal("lock", production, "--from", "missing.lock")["message"]
    assert pins(production) == pins(locked)
