"""The read-only HTTP server from which peers copy. It is a thread of the job, so it cannot outlive a crash.

It maps no path to a file: a peer names a hash or an image that this job stages, and signs the request.

    200  here it is         202  not yet: ask again      401  wrong password
    410  not from here      502  the hub failed; the body says how
"""

from __future__ import annotations

import hashlib
import hmac
import json
import re
import shutil
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Callable
from urllib.parse import unquote

from orchestrator.node.staging import archives
from orchestrator.node.staging.chain import Peer
from orchestrator.node.staging.parts import Part
from orchestrator.node.staging.progress import HubFault
from orchestrator.node.system.context import Node
from orchestrator.spec.findings import NodeFinding
from orchestrator.spec.listing import Files

# A waiting peer hears something this often, and so can tell a slow node from a lost one.
HOLD_SECONDS = 2
TIMEOUT_SECONDS = 120
MAX_CONNECTIONS = 256


def signature(password: str, text: str) -> str:
    return hmac.new(password.encode(), text.encode(errors="replace"), hashlib.sha256).hexdigest()


class ServedCheckpoint:
    """What this node has to give of one checkpoint."""

    def __init__(self) -> None:
        self.files: Files | None = None
        self.parts: dict[str, Part] = {}
        # Set once there are parts, or the certainty that there will be none for now.
        self.decided = threading.Event()
        # Set once everything that the node already had is among the verified parts.
        self.searched = threading.Event()

    def stock(self, files: Files | None, parts: dict[str, Part]) -> None:
        self.files, self.parts = files, parts
        self.decided.set()


class PeerServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(
        self, node: Node, own: Peer, password: Callable[[], str], checkpoints: dict[str, ServedCheckpoint]
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in own["address"] else socket.AF_INET
        super().__init__((own["address"], own["port"]), _Handler)
        self.node, self.password, self.checkpoints = node, password, checkpoints
        self.images = archives.stock(node)["images"]
        # Docker first writes a whole archive to its disk, so it saves one at a time.
        self.saving = threading.Lock()
        self.failed = False
        self.hub_failure: NodeFinding | None = None
        self.last_asked = time.monotonic()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def verify_request(self, request: object, client_address: object) -> bool:
        return threading.active_count() < MAX_CONNECTIONS

    def note_request(self) -> None:
        self.last_asked = time.monotonic()

    def fail(self, failure: BaseException) -> None:
        """Tell peers from now on that nothing more will come, and why if the hub is the cause."""
        self.hub_failure = failure.finding if isinstance(failure, HubFault) else None
        self.failed = True


class _Handler(BaseHTTPRequestHandler):
    server: PeerServer
    timeout = TIMEOUT_SECONDS
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: object) -> None:
        pass

    def handle(self) -> None:
        try:
            super().handle()
        except OSError:
            # The peer has gone or the file cannot be read; either way it asks again, or elsewhere.
            self.close_connection = True

    def do_GET(self) -> None:
        expected = f"Bearer {signature(self.server.password(), self.path)}"
        given = self.headers.get("Authorization", "")
        if not hmac.compare_digest(given.encode(errors="replace"), expected.encode()):
            return self.reply(401)
        self.server.note_request()
        _, kind, name, checksum = [*self.path.split("/"), "", "", ""][:4]
        if kind == "archives" and unquote(name) in self.server.images:
            return self.send_archive(unquote(name))
        if kind == "configurations" and unquote(name) in self.server.images:
            return self.send_signed(archives.configuration(self.server.node, unquote(name)))
        served = self.server.checkpoints.get(name)
        if served is None:
            return self.reply(410)
        ready = served.searched if kind == "finished" else served.decided
        if not ready.wait(0 if self.server.failed else HOLD_SECONDS):
            return self.not_yet()
        if kind == "listings" and served.files:
            return self.send_signed(served.files)
        part = served.parts.get(checksum)
        if part is None or (kind == "finished" and not part.verified):
            return self.reply(410)
        wanted = re.fullmatch(r"bytes=([0-9]{1,18})-", self.headers.get("Range", ""))
        return self.send_part(part, int(wanted[1]) if wanted else 0)

    def send_part(self, part: Part, offset: int) -> None:
        if offset >= part.size:
            return self.reply(416)
        with part.changed:
            if not part.wait_past(offset, part.attempt, HOLD_SECONDS):
                return self.not_yet()
            try:
                file, attempt = part.path.open("rb"), part.attempt
            except OSError:
                return self.reply(410)
        with file:
            self.send_response(206 if offset else 200)
            self.send_header("Content-Length", str(part.size - offset))
            if offset:
                self.send_header("Content-Range", f"bytes {offset}-{part.size - 1}/{part.size}")
            self.end_headers()
            while offset < part.size:
                length = part.wait_past(offset, attempt, HOLD_SECONDS)
                if not length or self.connection.sendfile(file, offset, length) < length:
                    break
                offset += length
        return None

    def send_archive(self, image: str) -> None:
        node = self.server.node
        turn = threading.Lock() if archives.is_on_disk(node, image) else self.server.saving
        if not turn.acquire(timeout=HOLD_SECONDS):
            return self.reply(202)
        try:
            with archives.opened(node, image) as archive:
                self.send_response(200)
                self.end_headers()
                return shutil.copyfileobj(archive, self.wfile, archives.BLOCK_BYTES)
        finally:
            turn.release()

    def send_signed(self, document: object) -> None:
        body = json.dumps(document)
        self.reply(200, body, signature(self.server.password(), body))

    def not_yet(self) -> None:
        if self.server.hub_failure:
            return self.reply(502, json.dumps(self.server.hub_failure))
        return self.reply(410 if self.server.failed else 202)

    def reply(self, status: int, body: str = "", signed: str | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if signed:
            self.send_header("Signature", signed)
        self.end_headers()
        self.wfile.write(body.encode())
