"""Pulling and loading images, with progress and a limit on silence."""

from __future__ import annotations

import base64
import fcntl
import itertools
import json
import os
import pty
import re
import select
import shutil
import struct
import subprocess
import tempfile
import termios
import time
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Iterator

from orchestrator.node.runtimes.container.images import Images, names, with_registry
from orchestrator.node.runtimes.interface import RegistryCredentials, TransferProgress
from orchestrator.node.system.files import read_document, write_file
from orchestrator.spec.containers import ContainerRuntime
from orchestrator.spec.findings import Fault
from orchestrator.spec.text import printable, size_text

# A layer, and how much of it has come: in Docker's words, or in Podman's.
_SIZE = r"([0-9.]+) ?([kKMG]?i?)[Bb]"
_LAYER = re.compile(rf"([0-9a-f]{{12}})(?:: Downloading | \[).*?{_SIZE} ?/ ?{_SIZE}")
_UNITS = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
# Podman fits its progress to the terminal.
_ROWS_AND_COLUMNS = struct.pack("4H", 200, 200, 0, 0)


class Transfers:
    """Each returns None, or the runtime's words if it fails. Silence for `quiet_seconds` is a Fault."""

    def __init__(self, runtime: ContainerRuntime) -> None:
        self.runtime = runtime

    def pull(
        self, image: str, login: RegistryCredentials | None, progress: TransferProgress, quiet_seconds: int
    ) -> str | None:
        if not login:
            return self._follow(["pull", with_registry(image)], progress, quiet_seconds)
        with _credentials(login) as folder:
            pull = [word.format(folder=folder) for word in self.runtime.pull_with_login]
            return self._follow([*pull, with_registry(image)], progress, quiet_seconds)

    def load(self, archive: IO[bytes], progress: TransferProgress, quiet_seconds: int) -> str | None:
        return self._follow(["load"], progress, quiet_seconds, archive)

    @contextmanager
    def save(self, image: str) -> Iterator[IO[bytes]]:
        """Stream an image as an archive, by its id so that it has no tag. If that fails, it ends early."""
        found = next(iter(Images(self.runtime).described(names(image))), {})
        options = self.runtime.save_as_oci if ".oci." in found.get("ManifestType", "") else ()
        command = [self.runtime.name, "save", *options, "--", found.get("Id", image)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
            assert process.stdout
            try:
                yield process.stdout
            finally:
                process.kill()

    def _follow(
        self,
        arguments: list[str],
        progress: TransferProgress,
        quiet_seconds: int,
        stdin: IO[bytes] | None = None,
    ) -> str | None:
        """Run a transfer on a terminal, where alone it shows progress. Returns its words if it fails."""
        terminal, its_end = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, _ROWS_AND_COLUMNS)
        with tempfile.TemporaryFile() as errors, open(terminal, "rb", buffering=0) as output:
            with open(its_end, "wb") as stdout:
                process = subprocess.Popen(
                    [self.runtime.name, *arguments],
                    stdin=stdin or subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stdout if self.runtime.shows_progress_on_stderr else errors,
                )
            try:
                doing = "unpacking" if stdin else "pulling"
                if (printed := _read_until_closed(output, doing, progress, quiet_seconds)) is not None:
                    return _failure(process.wait(), errors, printed)
            finally:
                process.kill()
                process.wait()
        title = self.runtime.title
        message = f"{title} made no progress for {quiet_seconds} s while {progress.preparing}"
        fix = f"Check the node's route to the registry and {title}'s own log, then run the command again."
        raise Fault("transfer-stalled", message, fix)


@contextmanager
def _credentials(login: RegistryCredentials) -> Iterator[Path]:
    """A folder with the config.json for one pull. The account's own configuration stays as it is."""
    own = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    settings = read_document(own / "config.json") or {}
    registry = "https://index.docker.io/v1/" if login.registry == "docker.io" else login.registry
    auth = base64.b64encode(f"{login.user}:{login.password}".encode()).decode()
    config = {"auths": {registry: {"auth": auth}}, "currentContext": settings.get("currentContext", "")}
    folder = Path(tempfile.mkdtemp(prefix="login-", dir=login.scratch))
    try:
        (folder / "contexts").symlink_to(own / "contexts")
        write_file(folder / "config.json", json.dumps(config), 0o600)
        yield folder
    finally:
        shutil.rmtree(folder)


def _read_until_closed(
    output: IO[bytes], doing: str, progress: TransferProgress, quiet_seconds: int
) -> list[str] | None:
    """Pass on a terminal's progress. Returns its distinct lines, or None if it stays quiet for too long."""
    layers: dict[str, tuple[float, float]] = {}
    seen: dict[str, None] = {}
    unfinished = ""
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
            return list(seen)
        *lines, unfinished = re.split("[\r\n]", text)
        # Podman and the containerd store repeat themselves ten times a second, even while they are stuck.
        news = [line for line in map(printable, lines) if line not in seen]
        seen.update(dict.fromkeys(news))
        heard = time.monotonic() if news else heard
        for layer, done, unit, total, total_unit in _LAYER.findall("\n".join(news)):
            layers[layer] = (float(done) * _UNITS[unit], float(total) * _UNITS[total_unit])
            done_text, total_text = (size_text(sum(sizes)) for sizes in zip(*layers.values()))
            progress.show_preparing(f"{doing} the image, {done_text} of {total_text}")
    return None


def _failure(status: int, errors: IO[bytes], printed: list[str]) -> str | None:
    if status:
        errors.seek(0)
        # Podman's error is among its progress.
        on_terminal = "\n".join(itertools.dropwhile(lambda line: not line.startswith("Error"), printed))
        return (errors.read().decode(errors="replace").strip() or on_terminal)[-2000:]
    # The containerd store calls a load that it could not unpack a success.
    return next((line for line in printed if line.startswith("Error unpacking image")), None)
