"""Talking to the gateway and the guards of this node."""

from __future__ import annotations

import json
import os
import socket
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Mapping, NamedTuple, cast

from orchestrator.node.system.context import Node
from orchestrator.spec.addresses import local_address
from orchestrator.spec.caddy.config import ADMIN_SOCKET
from orchestrator.spec.gateway import GUARD_KEY, REPLICA_HEADER
from orchestrator.spec.server import ServerSpec


class Answer(NamedTuple):
    status: int
    text: str
    replica: str | None


class _AdminConnection(HTTPConnection):
    def __init__(self, folder: Path) -> None:
        super().__init__("127.0.0.1", timeout=30)
        self.folder = folder

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        # A socket's path may be only 107 bytes long.
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            self.sock.connect(f"/proc/self/fd/{folder}/{ADMIN_SOCKET}")
        finally:
            os.close(folder)


def admin(folder: Path, path: str, body: str | None = None, force: bool = False) -> Answer | None:
    """Ask the gateway's admin socket. None if it does not run. `force` loads even unchanged settings."""
    headers = {"Content-Type": "application/json", **({"Cache-Control": "must-revalidate"} if force else {})}
    return _ask(_AdminConnection(folder), path, body, headers)


def open_requests(folder: Path) -> dict[str, int]:
    """The gateway's open requests to each upstream, its own sockets included. Empty if it does not run."""
    answer = admin(folder, "/reverse_proxy/upstreams")
    return {entry["address"]: entry["num_requests"] for entry in json.loads(answer.text)} if answer else {}


def guard_headers(node: Node) -> dict[str, str]:
    """The generated key, which guards and routers require and a gateway takes as m3deploy's own."""
    return {"Authorization": f"Bearer {(node.secret(GUARD_KEY) or '').strip()}"}


def connection(address: str, port: int | None, secure: bool, timeout_seconds: float) -> HTTPConnection:
    if not secure:
        return HTTPConnection(address, port, timeout=timeout_seconds)
    # The connection never leaves this node, and the certificate is for other names.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return HTTPSConnection(address, port, timeout=timeout_seconds, context=context)


def get(server: ServerSpec, secure: bool, path: str, headers: Mapping[str, str]) -> Answer | None:
    return _ask(connection(local_address(server["bind"]), server["port"], secure, 10), path, None, headers)


def served_certificate(server: ServerSpec) -> bytes | None:
    """What the gateway shows its clients, in DER. None if it does not answer."""
    try:
        with closing(connection(local_address(server["bind"]), server["port"], True, 10)) as secure:
            secure.connect()
            return cast(ssl.SSLSocket, secure.sock).getpeercert(binary_form=True)
    except OSError:
        return None


def _ask(
    connection: HTTPConnection, path: str, body: str | None, headers: Mapping[str, str]
) -> Answer | None:
    try:
        with closing(connection):
            connection.request("GET" if body is None else "POST", path, body, dict(headers))
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
            return Answer(response.status, text, response.getheader(REPLICA_HEADER))
    except (OSError, HTTPException):
        return None
