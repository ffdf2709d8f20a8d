"""Asking Docker over its socket, which takes a fraction of the time that its command needs to start."""

from __future__ import annotations

import json
import os
import socket
from functools import partial
from typing import Any
from urllib.parse import quote

from orchestrator.node.system.tools import ask, text_of

INSPECT_SECONDS = 20


def client_settings() -> Any:
    folder = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    return json.loads(text_of(f"{folder}/config.json").strip() or "{}")


def endpoint(timeout_seconds: float) -> str:
    if os.environ.get("DOCKER_CONTEXT") or client_settings().get("currentContext", "default") != "default":
        return ask("docker context inspect --format {{.Endpoints.docker.Host}}", timeout_seconds).out.strip()
    return os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"


def get(address: str, path: str, timeout_seconds: float) -> tuple[int, Any]:
    """Ask Docker's socket, in HTTP/1.0, whose answer is never in chunks."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout_seconds)
        connection.connect(address[len("unix://") :])
        connection.sendall(f"GET {path} HTTP/1.0\r\nHost: docker\r\n\r\n".encode())
        head, _, body = b"".join(iter(partial(connection.recv, 1 << 16), b"")).partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)


def inspect(kind: str, names: list[str]) -> list[dict[str, Any]]:
    """What `docker KIND inspect` prints. Empty if the socket cannot tell: the command then says why."""
    try:
        address = endpoint(INSPECT_SECONDS)
        paths = [f"/{kind}s/{quote(name, safe='/:@')}/json" for name in names]
        answers = [get(address, path, INSPECT_SECONDS) for path in paths if address.startswith("unix://")]
    except (OSError, ValueError, IndexError):
        return []
    is_clear = all(status in (200, 404) for status, _ in answers)
    return [found for status, found in answers if is_clear and status == 200]
