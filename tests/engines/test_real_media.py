"""Real vLLM with a vision model fetches an image only from a host that the profile lists."""

import base64
import json
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator.node.system import web
from tests.engines.servers import running
from tests.lab import real

pytestmark = [pytest.mark.engine, pytest.mark.slow]
# Three tiles, the fewest that vLLM 0.27.1 can run: it counts none in an image that is not split, and dies.
TILES = {"mm-processor-kwargs": {"size": {"longest_edge": 1024}}}
RED, BLUE = b"\xff\0\0", b"\0\0\xff"


def png(colour, width=64, height=32):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + colour * width) * height))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


class Images(BaseHTTPRequestHandler):
    """Serves a blue image. /moved redirects to it, under the server's other name."""

    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(302 if self.path == "/moved" else 200)
        self.send_header("Location", f"http://localhost:{self.server.server_port}/target.png")
        self.end_headers()
        self.wfile.write(b"" if self.path == "/moved" else png(BLUE))


@pytest.fixture
def images():
    with ThreadingHTTPServer(("127.0.0.1", 0), Images) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def vision_server(folder, **serving):
    return running("vllm", folder, real.vision_model_folder(), {"max_images": 1, **serving}, TILES)


def colour_of(server, url, kind="image_url"):
    content = [{"type": kind, kind: {"url": url}}, {"type": "text", "text": "What color is this image?"}]
    messages = [{"role": "user", "content": content}]
    question = {"model": "small", "messages": messages, "max_tokens": 12, "temperature": 0}
    reply = web.request(f"{server}/v1/chat/completions", question, timeout_seconds=600)
    if reply.status != 200:
        return f"{reply.status} {reply.text}"
    return json.loads(reply.text)["choices"][0]["message"]["content"].lower()


def test_by_default_only_an_image_in_the_request_is_read(tmp_path, images):
    (tmp_path / "blue.png").write_bytes(png(BLUE))
    url = f"http://127.0.0.1:{images.server_port}/blue.png"
    with vision_server(tmp_path) as server:
        assert "red" in colour_of(server, f"data:image/png;base64,{base64.b64encode(png(RED)).decode()}")
        assert "must be from one of the allowed domains" in colour_of(server, url)
        for kind in ("video_url", "audio_url"):
            assert colour_of(server, url, kind).startswith("400 ")
        assert "Cannot load local files" in colour_of(server, (tmp_path / "blue.png").as_uri())
    assert images.asked == []


def test_a_listed_host_is_asked_and_cannot_redirect(tmp_path, images):
    listed, unlisted = (f"http://{host}:{images.server_port}" for host in ("127.0.0.1", "localhost"))
    with vision_server(tmp_path, media_hosts=["127.0.0.1"]) as server:
        assert "blue" in colour_of(server, f"{listed}/blue.png")
        assert "allowed domains" in colour_of(server, f"{unlisted}/other.png")
        assert colour_of(server, f"{listed}/moved").startswith("4")
    assert images.asked == ["/blue.png", "/moved"]
