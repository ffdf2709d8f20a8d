"""The hubs' real clients, driven as a node drives them, with this Python as the engine's environment."""

import hashlib
import sys

import pytest

from orchestrator.node.staging.hub import CLIENT, Hub, node_access
from orchestrator.node.staging.hub_client import asked_wait
from orchestrator.node.staging.parts import Part
from orchestrator.node.staging.progress import HubFault, JobProgress
from orchestrator.node.system.context import Node
from orchestrator.resources import node_code
from tests.lab.proxy import private_authority
from tests.node.documents import release_files

CONTENT = bytes(range(256)) * 4096


def client_for(hub, tmp_path, monkeypatch, kind, stall_seconds=60):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(Node, "secret", lambda *_: "the-token")
    checkpoint = {
        "hub": kind,
        "repo": "a/b",
        "revision": "main",
        "endpoint": hub.url,
        "include": [],
        "token": "hub-token",
    }
    server = {"role": "engine", "env": {}, "secret_env": {}, "container": None}
    node = Node(
        "demo",
        release_files(
            [checkpoint], server, staging={"stall_seconds": stall_seconds}, secrets={"hub-token": {}}
        ),
    )
    command = [sys.executable, "-I", "-c", node_code()[CLIENT]]
    access = node_access(node, checkpoint, lambda: None)
    return Hub(checkpoint, access._replace(command=lambda: command), JobProgress())


def shard(hub, tmp_path, have=0):
    hub.add("a/b", {"a b.safetensors": CONTENT}, token="the-token")
    (tmp_path / "part").write_bytes(CONTENT[:have])
    checksum = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
    part = Part("a b.safetensors", len(CONTENT), checksum, tmp_path / "part", JobProgress())
    part.resume()
    return part


@pytest.mark.slow
@pytest.mark.parametrize("resumes", [True, False])
@pytest.mark.parametrize("kind", ["huggingface", "modelscope"])
def test_resumes_within_a_file_from_a_mirror_that_only_the_node_trusts(
    hub, tmp_path, monkeypatch, kind, resumes
):
    hub.use_tls(private_authority(tmp_path, "127.0.0.1"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    hub.resumes = resumes
    part = shard(hub, tmp_path, have=1000)
    client = client_for(hub, tmp_path, monkeypatch, kind)
    client.fetch(part)
    client.close()
    assert (part.verified, part.path.read_bytes() == CONTENT) == (True, True)
    assert hub.sent[part.name] == len(CONTENT) - 1000 * resumes


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["huggingface", "modelscope"])
def test_a_403_of_the_cdn_is_tried_again_and_then_named(hub, tmp_path, monkeypatch, kind):
    hub.fail(status=403, at_cdn=True, times=1)
    part, client = shard(hub, tmp_path), client_for(hub, tmp_path, monkeypatch, kind)
    client.fetch(part)
    client.close()
    assert part.verified
    hub.fail(status=403, at_cdn=True)
    with pytest.raises(HubFault, match=f"to {hub.cdn.name}, which answers HTTP 403") as fault:
        client_for(hub, tmp_path, monkeypatch, kind, stall_seconds=3).fetch(shard(hub, tmp_path))
    assert (fault.value.finding["code"], "Signature" in str(fault.value.finding)) == (
        "hub-unreachable",
        False,
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["huggingface", "modelscope"])
def test_a_certificate_that_is_not_trusted_is_not_tried_again(hub, tmp_path, monkeypatch, kind):
    hub.use_tls(private_authority(tmp_path, "127.0.0.1"))
    part, client = shard(hub, tmp_path), client_for(hub, tmp_path, monkeypatch, kind)
    pauses = []
    monkeypatch.setattr(JobProgress, "pause", lambda _, seconds: pauses.append(seconds))
    with pytest.raises(HubFault) as fault:
        client.fetch(part)
    assert (fault.value.finding["code"], sum(pauses)) == ("untrusted-certificate", 0)


@pytest.mark.slow
def test_an_images_hub_settings_are_overruled(hub, tmp_path, monkeypatch):
    for name in ("HF_HUB_ENABLE_HF_TRANSFER", "HF_HUB_OFFLINE"):
        monkeypatch.setenv(name, "1")
    part = shard(hub, tmp_path)
    client = client_for(hub, tmp_path, monkeypatch, "huggingface")
    client.fetch(part)
    client.close()
    assert part.path.read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"RateLimit": '"resolvers";r=0;t=255'}, 255),
        ({"RateLimit": '"resolvers";r=10;t=255', "Retry-After": "7"}, 7),
        ({"Retry-After": "Wed, 21 Oct 2026 07:28:00 GMT"}, 0),
    ],
)
def test_how_long_a_rate_limit_lasts(headers, seconds):
    assert asked_wait(headers) == seconds
