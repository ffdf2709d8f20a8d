"""Images, from a registry or from an archive on this node or a peer."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import tarfile
import threading
import zlib
from contextlib import closing, suppress
from typing import IO, Any, Callable, cast

from orchestrator.node import runtimes
from orchestrator.node.runtimes.interface import RATE_LIMIT, RegistryCredentials
from orchestrator.node.staging import pulled
from orchestrator.node.staging.peers import NETWORK_ERRORS, Peers
from orchestrator.node.staging.progress import FREE_SPACE, JobProgress, job_folder
from orchestrator.node.system.context import Node
from orchestrator.spec.findings import Fault
from orchestrator.spec.staging import REGISTRY_PASSWORD
from orchestrator.spec.text import size_text

# Docker says nothing while it checks or registers a layer of many gigabytes.
QUIET_FACTOR = 5
PULL_ATTEMPTS = 3
BLOCK_BYTES = 1 << 20
MAX_CONFIGURATION_BYTES = 8 << 20
_LOGIN = "Check the name. For a private registry, set storage.registry_login, or `docker login` on the node."
_CAUSES = [
    ("no space left", "disk-full", f"The disk with Docker's images is full. {FREE_SPACE}"),
    ("toomanyrequests|429 Too Many", "image-pull", RATE_LIMIT),
    ("unauthorized|denied|no basic auth|authentication required", "registry-auth", _LOGIN),
    ("no matching manifest", "image-not-found", "Choose an image built for this node's architecture."),
    (
        "manifest unknown|not found",
        "image-not-found",
        "Check engine.image, and lock again if it was replaced.",
    ),
    ("x509|HTTP response to HTTPS", "image-pull", "Make the node's Docker trust the registry's certificate."),
]


def bring(node: Node, images: list[str], peers: Peers, progress: JobProgress) -> None:
    """Pull or load these, and note them for `prune`."""
    before = runtimes.images().present()
    for image in images:
        try:
            _ensure(node, image, peers, progress)
        finally:
            if image in node.deployment["staging"]["archives"]:
                pulled.restore_tags(node, before)
        pulled.remember(node, image, before)


def _ensure(node: Node, image: str, peers: Peers, progress: JobProgress) -> None:
    archive = node.deployment["staging"]["archives"].get(image)
    if archive is None and image.startswith("sha256:"):
        fix = "Load it here with `docker load`, or list it in storage.image_archives and lock with --update."
        raise Fault("image-not-found", f"Docker has no image with the pinned id {image}", fix)
    if archive is None:
        _pull(node, image, progress)
        return
    progress.preparing = f"loading {archive}"
    if os.path.isfile(archive):
        with open(archive, "rb") as file:
            _load(node, image, archive, file, progress)
    else:
        offered = (peers.ask(peer, f"/archives/{image}") for peer in peers.orders["archives"].get(image, []))
        response = next(filter(None, offered), None)
        if response is None:
            fix = "Copy the archive to that path on at least one node."
            raise Fault("image-not-found", f"neither this node nor a peer that it reaches has {archive}", fix)
        with closing(response):
            _load(node, image, archive, response, progress)
    if not runtimes.images().inspect(image):
        raise Fault(
            "image-not-found",
            f"{archive} was loaded, but Docker has no image with the pinned id {image}",
            "If the archive was replaced, run `m3deploy lock --offline --update`.",
        )


def _load(node: Node, image: str, archive: str, source: io.BufferedIOBase, progress: JobProgress) -> None:
    reader, writer = os.pipe()
    configuration: dict[str, Any] = {}

    def report(sent_bytes: int) -> None:
        progress.preparing = f"loading {archive}, {size_text(sent_bytes)}"

    def feed() -> None:
        with suppress(*NETWORK_ERRORS), open(writer, "wb") as pipe:
            passing = _Passing(source, pipe, report)
            configuration.update(_configuration(passing, image))
            while passing.read(BLOCK_BYTES):
                pass

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    with open(reader, "rb") as stdin:
        output = runtimes.transfers().load(stdin, progress, _quiet_seconds(node))
    if output is not None:
        raise _fault(f"Docker cannot load {archive}", output, "Copy the archive again.")
    feeder.join()
    if configuration and not runtimes.images().inspect(image):
        runtimes.images().adopt(image, configuration)


class _Passing:
    """A stream that passes on whatever is read from it."""

    def __init__(self, source: io.BufferedIOBase, pipe: IO[bytes], report: Callable[[int], None]) -> None:
        self.source, self.pipe, self.report, self.sent_bytes = source, pipe, report, 0

    def read(self, size: int) -> bytes:
        block = self.source.read(size)
        self.sent_bytes += self.pipe.write(block)
        self.report(self.sent_bytes)
        return block


def _configuration(stream: _Passing, image_id: str) -> dict[str, Any]:
    """Read an archive as far as the configuration with this digest. Docker judges one that is damaged."""
    with suppress(tarfile.TarError, EOFError, zlib.error, ValueError):  # noqa: SIM117 - opening reads too
        with tarfile.open(fileobj=cast("IO[bytes]", stream), mode="r|*", bufsize=1 << 16) as tar:
            for member in tar:
                is_candidate = member.isfile() and member.size <= MAX_CONFIGURATION_BYTES
                file = tar.extractfile(member) if is_candidate else None
                content = file.read() if file else b""
                if f"sha256:{hashlib.sha256(content).hexdigest()}" == image_id:
                    return dict(json.loads(content))
    return {}


def _pull(node: Node, image: str, progress: JobProgress) -> None:
    for attempt in range(1, PULL_ATTEMPTS + 1):
        progress.preparing = "pulling the image"
        output = runtimes.transfers().pull(image, _login(node), progress, _quiet_seconds(node))
        if output is None:
            return
        fix = "Check the node's route to the registry, and Docker's own proxy settings; or use an archive."
        if attempt == PULL_ATTEMPTS or not re.search(
            "EOF|reset by peer|timeout|50[0234]|toomanyrequests", output
        ):
            raise _fault(f"Docker cannot pull {image}", output, fix)
        progress.pause(2 * attempt)


def _fault(message: str, output: str, fix: str) -> Fault:
    code, fix = next(((c, f) for pattern, c, f in _CAUSES if re.search(pattern, output)), ("image-pull", fix))
    return Fault(code, message, fix, output)


def _login(node: Node) -> RegistryCredentials | None:
    login, password = node.deployment["staging"]["registry_login"], node.secret(REGISTRY_PASSWORD)
    if not login or password is None:
        return None
    return RegistryCredentials(login["registry"], login["user"], password, job_folder(node))


def _quiet_seconds(node: Node) -> int:
    return QUIET_FACTOR * node.deployment["staging"]["stall_seconds"]
