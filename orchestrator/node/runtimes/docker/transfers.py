"""Pulling and loading images, with progress and a limit on silence."""

from __future__ import annotations

import base64
import json
import os
import pty
import re
import select
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Iterator

from orchestrator.node.runtimes.docker import images
from orchestrator.node.runtimes.interface import RegistryCredentials, TransferProgress
from orchestrator.node.system.files import read_document, write_file
from orchestrator.spec.findings import Fault
from orchestrator.spec.text import printable, size_text

_LAYER = re.compile(r"([0-9a-f]{12}): Downloading .*?([0-9.]+) ?([kMG]?)B/([0-9.]+) ?([kMG]?)B")
_UNITS = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9}


def pull(
    image: str, login: RegistryCredentials | None, progress: TransferProgress, quiet_seconds: int
) -> str | None:
    with _credentials(login) as options:
        return _docker([*options, "pull", image], progress, quiet_seconds)


def load(archive: IO[bytes], progress: TransferProgress, quiet_seconds: int) -> str | None:
    return _docker(["load"], progress, quiet_seconds, archive)


@contextmanager
def save(image: str) -> Iterator[IO[bytes]]:
    """Stream an image as an archive, by its id so that it has no tag. If Docker fails, it ends early."""
    found = images.inspect(image)
    command = ["docker", "save", "--", found.id if found else image]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            yield process.stdout
        finally:
            process.kill()


@contextmanager
def _credentials(login: RegistryCredentials | None) -> Iterator[list[str]]:
    """Docker's options for one pull. The account's own configuration stays as it is."""
    if not login:
        yield []
        return
    own = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    settings = read_document(own / "config.json") or {}
    registry = "https://index.docker.io/v1/" if login.registry == "docker.io" else login.registry
    auth = base64.b64encode(f"{login.user}:{login.password}".encode()).decode()
    config = {"auths": {registry: {"auth": auth}}, "currentContext": settings.get("currentContext", "")}
    folder = Path(tempfile.mkdtemp(prefix="login-", dir=login.scratch))
    try:
        (folder / "contexts").symlink_to(own / "contexts")
        write_file(folder / "config.json", json.dumps(config), 0o600)
        yield ["--config", str(folder)]
    finally:
        shutil.rmtree(folder)


def _docker(
    arguments: list[str], progress: TransferProgress, quiet_seconds: int, stdin: IO[bytes] | None = None
) -> str | None:
    """Run a transfer on a terminal, where alone Docker shows progress. Returns its words if it fails."""
    terminal, its_end = pty.openpty()
    layers: dict[str, tuple[float, float]] = {}
    seen: set[str] = set()
    unfinished = ""
    with tempfile.TemporaryFile() as errors, open(terminal, "rb", buffering=0) as output:
        with open(its_end, "wb") as stdout:
            process = subprocess.Popen(
                ["docker", *arguments], stdin=stdin or subprocess.DEVNULL, stdout=stdout, stderr=errors
            )
        try:
            heard, said = time.monotonic(), progress.preparing
            while time.monotonic() - heard < quiet_seconds:
                progress.pause(0)
                if progress.preparing != said:
                    heard, said = time.monotonic(), progress.preparing
                if not select.select([output], [], [], 0.5)[0]:
                    continue
                try:
                    text = unfinished + output.read(1 << 16).decode(errors="replace")
                except OSError:
                    # Linux's way to say that the terminal's other end has closed.
                    return _failure(process.wait(), errors, seen)
                *lines, unfinished = re.split("[\r\n]", text)
                # The containerd store repeats itself ten times a second, even while it is stuck.
                news = [line for line in map(printable, lines) if line not in seen]
                seen.update(news)
                heard = time.monotonic() if news else heard
                for layer, done, unit, total, total_unit in _LAYER.findall("\n".join(news)):
                    layers[layer] = (float(done) * _UNITS[unit], float(total) * _UNITS[total_unit])
                    done_text, total_text = (size_text(sum(sizes)) for sizes in zip(*layers.values()))
                    progress.show_preparing(f"pulling the image, {done_text} of {total_text}")
        finally:
            process.kill()
            process.wait()
    fix = "Check the node's route to the registry and Docker's own log, then run the command again."
    raise Fault("transfer-stalled", f"Docker made no progress for {quiet_seconds} s while {said}", fix)


def _failure(status: int, errors: IO[bytes], printed: set[str]) -> str | None:
    if status:
        errors.seek(0)
        return errors.read().decode(errors="replace").strip()[-2000:]
    # The containerd store calls a load that it could not unpack a success.
    return next((line for line in printed if line.startswith("Error unpacking image")), None)
