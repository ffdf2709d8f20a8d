"""Images, from a registry or as an archive from this node or a peer."""

from __future__ import annotations

import json
import os
import re
import shutil
import tarfile
import threading
import zlib
from contextlib import closing, suppress
from typing import IO, Any, Callable, cast
from urllib.parse import quote

from orchestrator.node import runtimes
from orchestrator.node.runtimes.interface import RATE_LIMIT, RegistryCredentials
from orchestrator.node.staging import archives, inbox, pulled
from orchestrator.node.staging.chain import Peer
from orchestrator.node.staging.peers import NETWORK_ERRORS, Peers
from orchestrator.node.staging.progress import FREE_SPACE, JobProgress, job_folder, not_at_hand
from orchestrator.node.system.context import Node
from orchestrator.spec.findings import Fault
from orchestrator.spec.hashes import sha256_of
from orchestrator.spec.staging import REGISTRY_PASSWORD
from orchestrator.spec.text import size_text

# Docker says nothing while it checks or registers a layer of many gigabytes.
QUIET_FACTOR = 5
PULL_ATTEMPTS = 3
BLOCK_BYTES = 1 << 20
MAX_CONFIGURATION_BYTES = 8 << 20
_LOGIN = "Check the name. For a private registry, set storage.registry_login, or log in to it on the node."
_CAUSES = [
    ("no space left", "disk-full", f"The disk with the images is full. {FREE_SPACE}"),
    ("toomanyrequests|429 Too Many", "image-pull", RATE_LIMIT),
    ("unauthorized|invalid username|denied|no basic auth|authentication required", "registry-auth", _LOGIN),
    (
        "no matching manifest|no image found in",
        "image-not-found",
        "Choose an image built for this node's architecture.",
    ),
    (
        "manifest unknown|not found",
        "image-not-found",
        "Check engine.image, and lock again if it was replaced.",
    ),
    (
        "x509|HTTP response to HTTPS",
        "image-pull",
        "Make the node's runtime trust the registry's certificate.",
    ),
]


def bring(node: Node, images: list[str], peers: Peers, progress: JobProgress) -> None:
    """Pull or load these images, and note for `prune` that m3deploy brought them."""
    before = runtimes.images(node.container_runtime).present()
    for image in images:
        try:
            _ensure(node, image, peers, progress)
        finally:
            if image in node.deployment["staging"]["archives"]:
                pulled.restore_tags(node, before)
        pulled.remember(node, image, before)


def _ensure(node: Node, image: str, peers: Peers, progress: JobProgress) -> None:
    archive = node.deployment["staging"]["archives"].get(image)
    if archives.is_on_disk(node, image):
        _load_from_disk(node, image, archive or image, progress)
        return
    for peer in peers.orders["archives"].get(image, []):
        if _load_from_peer(node, image, peer, peers, progress):
            return
    if archive:
        fix = "Copy the archive to that path on at least one node."
        raise Fault("image-not-found", f"neither this node nor a peer that it reaches has {archive}", fix)
    if image.startswith("sha256:"):
        runtime = node.container_runtime
        fix = f"Use `{runtime.name} load` here, or list it in storage.image_archives and lock with --update."
        raise Fault("image-not-found", f"{runtime.title} has no image with the pinned id {image}", fix)
    if peers.orders["offline"]:
        raise not_at_hand(image)
    _pull(node, image, progress)


def _load_from_disk(node: Node, image: str, name: str, progress: JobProgress) -> None:
    try:
        with archives.opened(node, image) as source:
            _load(node, image, name, source, archives.configuration(node, image), progress)
    except Fault as fault:
        # What came from a pack may be damaged, and the next `stage --from` is to send it again.
        if fault.finding["code"] != "disk-full":
            shutil.rmtree(inbox.image_folder(node, image), ignore_errors=True)
        raise


def _load_from_peer(node: Node, image: str, peer: Peer, peers: Peers, progress: JobProgress) -> bool:
    """Load an image from a peer. Returns False if the peer does not give it."""
    progress.show_preparing(f"waiting for the image from {peer['host']}")
    name = quote(image, safe="")
    configuration = peers.signed(peer, f"/configurations/{name}")
    # Docker may take minutes to save an image before it gives the first byte.
    response = peers.ask(peer, f"/archives/{name}", quiet_seconds=_quiet_seconds(node))
    if response is None:
        return False
    with closing(response):
        _load(node, image, f"the image from {peer['host']}", response, configuration or {}, progress)
    return True


def _load(
    node: Node,
    image: str,
    archive: str,
    source: IO[bytes],
    configuration: dict[str, Any],
    progress: JobProgress,
) -> None:
    """Load an archive. An image pinned by its id needs no `configuration`: the archive holds it."""
    reader, writer = os.pipe()
    progress.show_preparing(f"loading {archive}")

    def report(sent_bytes: int) -> None:
        progress.show_preparing(f"loading {archive}, {size_text(sent_bytes)}")

    def feed() -> None:
        with suppress(*NETWORK_ERRORS), open(writer, "wb") as pipe:
            passing = _Passing(source, pipe, report)
            if not configuration:
                configuration.update(_configuration(passing, image))
            while passing.read(BLOCK_BYTES):
                pass

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    with open(reader, "rb") as stdin:
        output = runtimes.transfers(node.container_runtime).load(stdin, progress, _quiet_seconds(node))
    if output is not None:
        raise _fault(
            f"{node.container_runtime.title} cannot load {archive}", output, "Copy the archive again."
        )
    feeder.join()
    local = runtimes.images(node.container_runtime)
    # Podman may find it by its digest already, but only an adopted image is passed on to peers.
    if configuration and not local.was_loaded(image):
        local.adopt(image, configuration)
    if not local.inspect(image):
        fix = "Run this again. If an archive of yours was replaced, run `m3deploy lock --offline --update`."
        raise Fault("image-not-found", f"{archive} was loaded, but it is not the pinned {image}", fix)


class _Passing:
    """A stream that passes on whatever is read from it."""

    def __init__(self, source: IO[bytes], pipe: IO[bytes], report: Callable[[int], None]) -> None:
        self.source = source
        self.pipe = pipe
        self.report = report
        self.sent_bytes = 0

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
                if sha256_of(content) == image_id:
                    return dict(json.loads(content))
    return {}


def _pull(node: Node, image: str, progress: JobProgress) -> None:
    for attempt in range(1, PULL_ATTEMPTS + 1):
        progress.show_preparing("pulling the image")
        output = runtimes.transfers(node.container_runtime).pull(
            image, _login(node), progress, _quiet_seconds(node)
        )
        if output is None:
            return
        fix = (
            "Check the node's route to the registry, and the runtime's own proxy settings; or use an archive."
        )
        is_transient = re.search("EOF|reset by peer|timeout|50[0234]|toomanyrequests", output)
        if attempt == PULL_ATTEMPTS or not is_transient:
            raise _fault(f"{node.container_runtime.title} cannot pull {image}", output, fix)
        progress.pause(2 * attempt)


def _fault(message: str, output: str, fix: str) -> Fault:
    """The fault for a runtime's output. `fix` is for a cause that is not known."""
    for pattern, code, known_fix in _CAUSES:
        if re.search(pattern, output):
            return Fault(code, message, known_fix, output)
    return Fault("image-pull", message, fix, output)


def _login(node: Node) -> RegistryCredentials | None:
    login, password = node.deployment["staging"]["registry_login"], node.secret(REGISTRY_PASSWORD)
    if not login or password is None:
        return None
    return RegistryCredentials(login["registry"], login["user"], password, job_folder(node))


def _quiet_seconds(node: Node) -> int:
    return QUIET_FACTOR * node.deployment["staging"]["stall_seconds"]
