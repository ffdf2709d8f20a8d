"""Digests: from the lab's real registry, and from a stand-in for the token dance of Docker Hub and others."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from orchestrator.pinning.listed import PinError
from orchestrator.pinning.registry import MANIFEST_TYPES, Repository, digest
from tests.lab.proxy import private_authority

MANIFEST = b'{"manifests": []}'
DIGEST = f"sha256:{hashlib.sha256(MANIFEST).hexdigest()}"


class TokenRegistry(BaseHTTPRequestHandler):
    def do_GET(self):
        server, given = self.server, self.headers.get("Authorization")
        realm = f'Bearer realm="http://{server.name}/token",service="lab",scope="repository:a/b:pull"'
        server.asked.append(self.path)
        if self.path.startswith("/token"):
            return self.reply(200 if given == server.login else 401, b'{"token": "granted"}')
        if server.outages:
            return self.reply(server.outages.pop(), headers={"Retry-After": "7"})
        if given != "Bearer granted":
            return self.reply(401, headers={"WWW-Authenticate": realm})
        named = {"Docker-Content-Digest": DIGEST} if server.names_digest else {}
        return self.reply(200, MANIFEST, {"Content-Type": MANIFEST_TYPES[0], **named})

    do_HEAD = do_GET

    def handle(self):
        """As Go's server, which Docker's registry uses, answers a TLS handshake."""
        if self.rfile.peek(1)[:1] == b"\x16":
            return self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        return super().handle()

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), TokenRegistry) as server:
        server.name, server.login, server.outages = f"127.0.0.1:{server.server_port}", None, []
        server.names_digest, server.asked = True, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("reference", "url"),
    [
        ("caddy", "https://registry-1.docker.io/v2/library/caddy/manifests/latest"),
        ("docker.io/vllm/vllm-openai:v1", "https://registry-1.docker.io/v2/vllm/vllm-openai/manifests/v1"),
        ("example.com:5000/a/b/c:d", "https://example.com:5000/v2/a/b/c/manifests/d"),
    ],
)
def test_names_are_read_as_docker_reads_them(reference, url):
    repository = Repository(reference, None, {})
    assert f"{repository.url}/manifests/{repository.tag}" == url


def test_a_mirror_is_asked_in_the_registrys_place_and_gets_none_of_its_login(registry):
    mirrors = {"docker.io": f"http://{registry.name}/cache"}
    assert digest("caddy:2", ("robot", "for-docker-hub"), mirrors) == DIGEST
    assert registry.asked[-1] == "/v2/cache/library/caddy/manifests/2"


def test_plain_http_is_used_only_where_the_profile_says_so(registry):
    registry.login = "Basic " + base64.b64encode(b"robot:secret").decode()
    image, login = f"{registry.name}/a/b:1", ("robot", "secret")
    # On loopback, HTTPS has to be asked for.
    with pytest.raises(PinError, match="does not speak HTTPS") as refusal:
        digest(image, login, {registry.name: f"https://{registry.name}"})
    assert (f'"http://{registry.name}"' in refusal.value.fix, registry.asked) == (True, [])
    assert digest(image, login, {registry.name: f"http://{registry.name}"}) == DIGEST
    inside = Repository("inside:5000/a:1", login, {"inside:5000": "http://inside:5000"})
    assert inside.url == "http://inside:5000/v2/a"


def test_no_login_goes_from_an_https_registry_to_a_token_service_without_tls(registry, tmp_path, monkeypatch):
    registry.socket = private_authority(tmp_path, "127.0.0.1").wrap_socket(registry.socket, server_side=True)
    arguments = f"{registry.name}/a/b:1", ("robot", "secret"), {registry.name: f"https://{registry.name}"}
    with pytest.raises(PinError, match=r"TLS certificate of .* is not trusted"):
        digest(*arguments)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    with pytest.raises(PinError, match="leads from HTTPS to plain HTTP"):
        digest(*arguments)


@pytest.mark.parametrize("names_digest", [True, False])
def test_an_anonymous_token(registry, names_digest):
    registry.names_digest = names_digest
    assert digest(f"{registry.name}/a/b:1", None, {}) == DIGEST


def test_a_token_for_the_login_of_a_credential_helper(registry, tmp_path, monkeypatch):
    registry.login = "Basic " + base64.b64encode(b"robot:secret").decode()
    with pytest.raises(PinError, match="with no login"):
        digest(f"{registry.name}/a/b:1", None, {})
    helper = tmp_path / "docker-credential-lab"
    helper.write_text("""#!/bin/sh\necho '{"Username": "robot", "Secret": "secret"}'\n""")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    (tmp_path / ".docker").mkdir()
    (tmp_path / ".docker/config.json").write_text(json.dumps({"credsStore": "lab"}))
    assert digest(f"{registry.name}/a/b:1", None, {}) == DIGEST


def test_outages_are_waited_out_for_a_while(registry, alone):
    registry.outages = [503, 429]
    assert digest(f"{registry.name}/a/b:1", None, {}) == DIGEST
    assert alone == [7, 7]
    registry.outages = [503] * 10
    with pytest.raises(PinError, match="answers HTTP 503"):
        digest(f"{registry.name}/a/b:1", None, {})
