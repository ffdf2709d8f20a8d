"""Caddy itself, for the process runtime."""

from __future__ import annotations

import hashlib
import io
import os
import re
import tarfile
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path

from orchestrator.node.staging.way_out import without_logins
from orchestrator.node.system.commands import run
from orchestrator.node.system.context import Node
from orchestrator.spec import gateway
from orchestrator.spec.findings import Fault
from orchestrator.spec.gateway import OLDEST_CADDY, CaddyDownload
from orchestrator.spec.network import untrusted
from orchestrator.spec.staging import ARCHITECTURES

MAX_BYTES = 256 * 2**20
CODE = "gateway-program"


def install(download: CaddyDownload, path: Path) -> None:
    machine = os.uname().machine
    url = download["url"].replace("{arch}", ARCHITECTURES.get(machine, machine))
    content = _fetch(url)
    checksums = {hashlib.sha256(content).hexdigest(), hashlib.sha512(content).hexdigest()}
    if checksums.isdisjoint(download["checksums"]):
        raise Fault(
            "gateway-checksum",
            f"{url} does not have a checksum that gateway.download lists",
            f"Compare with the checksums of that release. This node is {machine}.",
            "It has " + " and ".join(sorted(checksums, key=len)),
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".caddy") as scratch:
        draft = Path(scratch, "caddy")
        draft.write_bytes(_unpacked(url, content))
        draft.chmod(0o755)
        _check_version(url, draft)
        draft.replace(path)


def _fetch(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content: bytes = response.read(MAX_BYTES + 1)
    except (OSError, HTTPException, ValueError) as error:
        if refused := untrusted(url, str(error)):
            raise Fault(*refused, str(error)) from None
        fix = "Set network.proxy, or point gateway.download.url at a mirror or a file:// path on the nodes."
        raise Fault(CODE, f"cannot fetch Caddy from {url}", fix, without_logins(str(error))) from None
    if len(content) > MAX_BYTES:
        raise Fault(
            CODE, f"{url} is larger than {MAX_BYTES // 2**20} MiB", "Give the URL of Caddy's archive."
        )
    return content


def _unpacked(url: str, content: bytes) -> bytes:
    if content.startswith(b"\x7fELF"):
        return content
    try:
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            for member in archive:
                if Path(member.name).name == "caddy" and member.isfile():
                    return (archive.extractfile(member) or io.BytesIO()).read()
    except tarfile.TarError:
        pass
    message = f"{url} is neither a Linux program nor a tar archive that holds caddy"
    raise Fault(CODE, message, "Use the release's linux .tar.gz file.")


def _check_version(url: str, program: Path) -> None:
    result = run([str(program), "version"])
    match = re.match(r"v?(\d+)\.(\d+)\.(\d+)", result.out)
    if not match:
        fix = f"Use Caddy's build for Linux on {os.uname().machine}."
        raise Fault(CODE, f"the program from {url} does not run here", fix, result.err or result.out)
    if tuple(map(int, match.groups())) < OLDEST_CADDY:
        fix = f"Use {'.'.join(map(str, OLDEST_CADDY))} or later."
        raise Fault(CODE, f"{url} is Caddy {match[0]}, which is too old", fix)


def stage_caddy(node: Node) -> None:
    settings = node.deployment["gateway"]
    if settings and (download := settings["download"]):
        install(download, node.path(gateway.caddy_path(download)))
