"""The hubs' real clients, driven as a node drives them, with this Python as the engine's environment."""

import hashlib
import sys
from contextlib import closing

import pytest
from huggingface_hub import constants

from orchestrator.node.staging.hub import CLIENT, Hub, node_access
from orchestrator.node.staging.hub_client import MAX_HTTP_BYTES, asked_wait
from orchestrator.node.staging.parts import Part
from orchestrator.node.staging.progress import HubFault, JobProgress
from orchestrator.node.system.context import Node
from orchestrator.resources import node_code
from tests.lab.hub import CHUNK_BYTES
from tests.lab.proxy import Proxy, private_authority
from tests.node.documents import release_files

CONTENT = bytes(range(256)) * 4096


def client_for(hub, tmp_path, monkeypatch, kind, stall_seconds=60, changes=""):
    """`changes` is Python that runs in the client before its `main`."""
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
    program = node_code()[CLIENT].replace('if __name__ == "__main__"', f"{changes}\nif True")
    command = [sys.executable, "-I", "-c", program]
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


def client_of_huge_files(hub, tmp_path, monkeypatch, is_mirror=False, changes="", **options):
    """A client for which 1 kB is too much for HTTP, and the stand-in is Hugging Face itself or its mirror."""
    hub.offers_xet = True
    monkeypatch.setattr("orchestrator.node.staging.hub.MAX_HTTP_BYTES", 1000)
    changes += "\nMAX_HTTP_BYTES = 1000" + ("" if is_mirror else f"\nHUGGING_FACE = {hub.url!r}")
    return closing(client_for(hub, tmp_path, monkeypatch, "huggingface", changes=changes, **options))


def asked_xet(hub):
    return any(path.startswith(("/xet", "/v2", "/xorbs")) for _, _, path in hub.requests)


@pytest.mark.slow
def test_a_huge_file_resumes_by_xet_through_the_proxy_with_a_private_authority(hub, tmp_path, monkeypatch):
    hub.use_tls(private_authority(tmp_path, "127.0.0.1"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    part = shard(hub, tmp_path, have=3 * CHUNK_BYTES + 1000)
    with Proxy([hub.name, hub.cdn.name]) as proxy, client_of_huge_files(hub, tmp_path, monkeypatch) as client:
        monkeypatch.setenv("https_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        client.fetch(part)
    assert (part.verified, part.path.read_bytes() == CONTENT, asked_xet(hub)) == (True, True, True)
    assert hub.sent[part.name] == len(CONTENT) - 3 * CHUNK_BYTES
    assert set(proxy.asked) == {hub.name, hub.cdn.name}
    assert not list(tmp_path.rglob("*.log"))


@pytest.mark.slow
def test_what_xet_damages_is_fetched_again(hub, tmp_path, monkeypatch):
    hub.fail("/xorbs/*", flip_bit=True, times=1)
    part = shard(hub, tmp_path)
    with client_of_huge_files(hub, tmp_path, monkeypatch) as client:
        client.fetch(part)
    assert (part.path.read_bytes() == CONTENT, hub.sent[part.name]) == (True, 2 * len(CONTENT))


@pytest.mark.slow
def test_a_mirrors_xet_headers_are_not_followed(hub, tmp_path, monkeypatch):
    part = shard(hub, tmp_path)
    with client_of_huge_files(hub, tmp_path, monkeypatch, is_mirror=True) as client:
        client.fetch(part)
    assert (part.verified, asked_xet(hub)) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "changes", "code"),
    [
        ({"stall_after": 0}, "", "transfer-stalled"),
        ({"status": 404, "at_cdn": True}, "", "hub-unreachable"),
        ({}, "sys.modules['hf_xet'] = None", "hub-client"),
    ],
)
def test_a_failure_of_xet_says_what_xet_needs(hub, tmp_path, monkeypatch, fault, changes, code):
    hub.fail("/xorbs/*", **fault)
    with (
        client_of_huge_files(hub, tmp_path, monkeypatch, changes=changes, stall_seconds=5) as client,
        pytest.raises(HubFault) as raised,
    ):
        client.fetch(shard(hub, tmp_path))
    finding = raised.value.finding
    assert (finding["code"], "hf_xet 1.5" in finding["fix"]) == (code, True)
    assert "Signature" not in str(finding)


@pytest.mark.slow
def test_a_refused_connection_waits_for_as_long_as_others_advance(hub, tmp_path, monkeypatch):
    hub.fail(status=503, times=3)
    part, client = (
        shard(hub, tmp_path),
        client_for(hub, tmp_path, monkeypatch, "huggingface", stall_seconds=3),
    )
    monkeypatch.setattr(
        JobProgress, "done_bytes", property(lambda _: len(hub.requests), lambda *_: None), False
    )
    with closing(client):
        client.fetch(part)
    assert part.verified


def test_the_limit_of_http_is_the_clients_own():
    assert MAX_HTTP_BYTES == constants.MAX_HTTP_DOWNLOAD_SIZE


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
