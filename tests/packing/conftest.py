"""A laptop with a hub and a registry on loopback. The registry has an index of several builds."""

import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from tests.lab import models
from tests.lab.images import digest_of
from tests.lab.lab import merged

OCI = "application/vnd.oci.image"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.rpartition("/")[2]
        if name not in server.blobs or not self.path.startswith("/v2/lab/engine/"):
            return self.send_error(404)
        wanted = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        body = server.blobs[name][int(wanted[1]) if wanted else 0 :]
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        body = body[: server.die_after.pop(name, None)]
        server.sent[name] += len(body)
        return self.wfile.write(body)

    def log_message(self, *_):
        pass


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.blobs, self.die_after, self.sent = {}, {}, Counter()
        self.layers = {name: self.add(name.encode() * 600_000) for name in ("amd64", "arm64", "s390x")}
        self.builds = {name: self.add_build(name) for name in self.layers}
        self.index = self.add({"manifests": list(self.builds.values())})

    def add(self, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.blobs[digest_of(content)] = content
        return {"digest": digest_of(content), "size": len(content)}

    def add_build(self, architecture):
        platform = {"os": "linux", "architecture": architecture}
        manifest = {"config": self.add(platform), "layers": [self.layers[architecture]]}
        return self.add({"mediaType": f"{OCI}.manifest.v1+json", **manifest}) | {"platform": platform}

    def reference(self, descriptor):
        return f"127.0.0.1:{self.server_port}/lab/engine:1@{descriptor['digest']}"


@pytest.fixture
def registry():
    with Registry() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def locked(tmp_path, monkeypatch, hub, registry, cli):
    """Writes and locks demo.yaml. Keywords merge as `extends` does."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    hub.add(models.TINY, models.tiny_model())

    def write(**changes):
        document = {
            "model": {"repo": models.TINY, "revision": hub.head(models.TINY), "endpoint": hub.url},
            "hardware": {"accelerator": "cpu"},
            "engine": {"version": "0.27.1", "image": registry.reference(registry.index)},
            "serving": {"max_context": 1024},
        }
        path = tmp_path / "demo.yaml"
        path.write_text(yaml.safe_dump(merged(document, changes)))
        assert cli("lock", path).exit_code == 0
        return path

    return write
