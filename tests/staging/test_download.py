"""The hubs' real clients, driven as a node drives them, with this Python as the engine's environment."""

import hashlib
import json
import ssl
import subprocess
import sys

import pytest

from orchestrator.node.staging.hub import CLIENT, Hub
from orchestrator.node.staging.parts import Part
from orchestrator.node.staging.progress import JobProgress
from orchestrator.node.system.context import Node
from orchestrator.resources import node_code

CONTENT = bytes(range(256)) * 4096


def client_for(hub, tmp_path, monkeypatch, kind):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(Hub, "_argv", lambda _: [sys.executable, "-I", "-c", node_code()[CLIENT]])
    monkeypatch.setattr(Node, "secret", lambda *_: "the-token")
    documents = {
        "deployment.json": {"staging": {"stall_seconds": 60}},
        "host.json": {"servers": [{"role": "engine", "env": {}, "container": None}]},
    }
    node = Node("demo", {name: json.dumps(document) for name, document in documents.items()})
    checkpoint = {"hub": kind, "repo": "a/b", "revision": "main", "endpoint": hub.url, "include": []}
    return Hub(node, checkpoint, JobProgress(), lambda: None)


@pytest.mark.slow
@pytest.mark.parametrize("resumes", [True, False])
@pytest.mark.parametrize("kind", ["huggingface", "modelscope"])
def test_resumes_within_a_file_from_a_mirror_that_only_the_node_trusts(
    hub, tmp_path, monkeypatch, kind, resumes
):
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", "key", "-out", "crt"], cwd=tmp_path, check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "crt", tmp_path / "key")
    hub.use_tls(context)
    monkeypatch.setattr(
        ssl, "get_default_verify_paths", lambda: ssl.DefaultVerifyPaths(tmp_path / "crt", *[None] * 5)
    )
    hub.add("a/b", {"a b.safetensors": CONTENT}, token="the-token")
    hub.resumes = resumes
    (tmp_path / "part").write_bytes(CONTENT[:1000])
    checksum = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
    part = Part("a b.safetensors", len(CONTENT), checksum, tmp_path / "part", JobProgress())
    part.resume()
    client = client_for(hub, tmp_path, monkeypatch, kind)
    client.fetch(part)
    client.close()
    assert (part.verified, part.path.read_bytes() == CONTENT) == (True, True)
    assert hub.sent[part.name] == len(CONTENT) - 1000 * resumes
