"""Runs beside an engine, on its Python: `python3 -m NAME SETTINGS download|key|prove|drain`."""

from __future__ import annotations

import fcntl
import hashlib
import http.client
import importlib
import io
import json
import os
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

FORMAT = 1
HEALTH_TIMEOUT_SECONDS = 25
KEY_VARIABLE = "M3_ENGINE_KEY"


def _module(name: str) -> Any:
    """One of the files of m3deploy that are put beside this one."""
    return importlib.import_module(f"{__package__}.{name}")


def download(settings: dict[str, Any]) -> None:
    # A container's first process gets only the signals that it has a handler for.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    os.environ.update(_module("hub_client").VARIABLES)
    with tempfile.TemporaryFile(buffering=0) as bundle:
        if private := settings.get("ca"):
            _module("hub_client").trust(_module("authorities").trusted_certificates(private), bundle)
        for checkpoint in settings["checkpoints"]:
            _complete(checkpoint)


def _complete(checkpoint: dict[str, Any]) -> None:
    """Fetch and verify a checkpoint. Those who share its folder take turns, and only the first has work."""
    folder = Path(checkpoint["folder"])
    folder.mkdir(parents=True, exist_ok=True)
    done = folder / ".m3deploy-complete"
    wanted = json.dumps([checkpoint[key] for key in ("repo", "revision", "files")], sort_keys=True)
    with (folder / ".m3deploy-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if done.exists() and done.read_text() == wanted:
            return
        print(f"Fetching {checkpoint['repo']} at {checkpoint['revision']} into {folder}", flush=True)
        source = {**checkpoint, "token": os.environ.get("M3_HUB_TOKEN", "").strip()}
        files = checkpoint["files"] or _listed(source)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda name: _fetch(source, name, files[name][0]), files))
        _verify(folder, files)
        done.write_text(wanted)


def _listed(source: dict[str, Any]) -> dict[str, tuple[int, str]]:
    """The sizes and hashes of the files that serving needs, from the hub, for a commit with no lock."""
    everything, listing = _module("hub_client").listing(source), _module("listing")
    files = {name: everything[name] for name in listing.needed(everything, source["include"])}
    if flaw := listing.flaw(files):
        sys.exit(f"The hub's listing of {source['repo']} cannot be used: {flaw}.")
    return files


class _ResumedFile(io.BufferedWriter):
    """A file as hub_client writes to it: from its end, or anew if the hub does not resume."""

    @property
    def position(self) -> int:
        return self.tell()

    def truncate(self, size: int | None = None) -> int:
        return super().truncate(self.seek(0))


def _fetch(source: dict[str, Any], name: str, size: int) -> None:
    path = Path(source["folder"], name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with _ResumedFile(io.FileIO(path, "a")) as file:
        if file.position < size:
            _module("hub_client").download(source, name, size, file)


def _verify(folder: Path, files: dict[str, tuple[int, str]]) -> None:
    def is_bad(name: str) -> bool:
        size, expected = files[name]
        kind, _, digest = expected.partition(":")
        hasher = hashlib.sha1(b"blob %d\0" % size) if kind == "git" else hashlib.sha256()
        if not (folder / name).is_file():
            return True
        with (folder / name).open("rb") as file:
            while block := file.read(1 << 22):
                hasher.update(block)
        return hasher.hexdigest() != digest

    with ThreadPoolExecutor(8) as pool:
        bad = [name for name, found in zip(files, pool.map(is_bad, files), strict=True) if found]
    for name in bad:
        (folder / name).unlink(missing_ok=True)
    if bad:
        sys.exit(f"These files do not match their hashes, and will be fetched again: {', '.join(bad)}")


def _api_key(settings: dict[str, Any]) -> str:
    file = settings["key_file"]
    return (Path(file).read_text() if file else os.environ.get(KEY_VARIABLE, "")).strip()


def key(settings: dict[str, Any], path: str, name: str) -> None:
    if not _api_key(settings):
        sys.exit("The Secret's api-key is empty, and the engine would ask for no key.")
    Path(path).touch(0o600)
    Path(path).write_text(json.dumps({name: _api_key(settings)}))


def _ask(
    host: str,
    settings: dict[str, Any],
    path: str,
    timeout_seconds: int,
    body: object = None,
    with_key: bool = False,
) -> str:
    """Not urllib, which would heed the pod's proxy variables."""
    headers = {"Content-Type": "application/json"}
    if (body or with_key) and _api_key(settings):
        headers["Authorization"] = f"Bearer {_api_key(settings)}"
    connection = http.client.HTTPConnection(host, settings["port"], timeout=timeout_seconds)
    connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
    reply = connection.getresponse()
    if reply.status == 401:
        raise PermissionError(f"{path} answered 401")
    if reply.status != 200:
        raise ConnectionError(f"{path} answered {reply.status}")
    return reply.read().decode(errors="replace")


def prove(settings: dict[str, Any], host: str = "127.0.0.1") -> None:
    """A server can pass its health check and still talk nonsense."""
    probe, answers = settings["probe"], _module("answers")
    task = answers.task_of(probe)
    try:
        _ask(host, settings, "/health", HEALTH_TIMEOUT_SECONDS)
        for question in answers.questions(probe):
            request = question["request"]
            reply = _ask(host, settings, task.path, probe["answer_timeout_seconds"], request)
            if complaint := task.complaint(request, json.loads(reply), question["expect"]):
                sys.exit(f"Not ready: {complaint}")
    except (OSError, http.client.HTTPException) as error:
        sys.exit(f"Not ready: {error}")


def drain(settings: dict[str, Any], delay_seconds: str, host: str = "127.0.0.1") -> None:
    """A worker waits for its leader's requests, since they need every rank."""
    if os.environ.get("LWS_WORKER_INDEX", "0") != "0":
        host = os.environ["LWS_LEADER_ADDRESS"]
    totals = _module("metrics").totals
    time.sleep(float(delay_seconds))
    deadline = time.monotonic() + settings["drain_seconds"]
    with_key = False
    while time.monotonic() < deadline:
        try:
            metrics = totals(_ask(host, settings, "/metrics", HEALTH_TIMEOUT_SECONDS, with_key=with_key))
            if not any(map(metrics.get, settings["busy_gauges"])):
                return
        except PermissionError:
            with_key = True
        except TimeoutError:
            # An engine that is too busy to count is not idle.
            continue
        except (OSError, http.client.HTTPException):
            return
        time.sleep(1)


def main(settings_file: str, step: str, *arguments: str) -> None:
    settings = json.loads(Path(settings_file).read_text())
    if settings["format"] != FORMAT:
        sys.exit("This pod's settings come from another version of m3deploy. Delete the pod.")
    steps: dict[str, Any] = {"download": download, "key": key, "prove": prove, "drain": drain}
    steps[step](settings, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
