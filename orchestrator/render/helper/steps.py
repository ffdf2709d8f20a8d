"""Runs beside an engine, on its Python: `python3 -m NAME SETTINGS download|key|prove|drain`."""

from __future__ import annotations

import fcntl
import hashlib
import http.client
import importlib
import json
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

FORMAT = 1
HEALTH_TIMEOUT_SECONDS = 25


def download(settings: dict[str, Any]) -> None:
    for checkpoint in settings["checkpoints"]:
        folder = Path(checkpoint["folder"])
        folder.mkdir(parents=True, exist_ok=True)
        done = folder / ".m3deploy-complete"
        wanted = json.dumps([checkpoint[key] for key in ("repo", "revision", "files")], sort_keys=True)
        # Pods that share the volume take turns, and all but the first find the work done.
        with (folder / ".m3deploy-lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if done.exists() and done.read_text() == wanted:
                continue
            print(f"Fetching {checkpoint['repo']} at {checkpoint['revision']} into {folder}", flush=True)
            (_from_modelscope if checkpoint["hub"] == "modelscope" else _from_hugging_face)(checkpoint)
            _verify(folder, checkpoint["files"] or {})
            done.write_text(wanted)


def _hub_token() -> str | None:
    return os.environ.get("M3_HUB_TOKEN", "").strip() or None


def _from_hugging_face(checkpoint: dict[str, Any]) -> None:
    from huggingface_hub import HfApi

    hub = HfApi(endpoint=checkpoint["endpoint"], token=_hub_token())
    repo, revision, names = checkpoint["repo"], checkpoint["revision"], checkpoint["files"]
    if not names:
        # m3deploy's own choice of files, which the ConfigMap puts beside this one.
        listing = importlib.import_module(f"{__package__}.listing")
        names = listing.needed(hub.list_repo_files(repo, revision=revision), checkpoint["include"])

    def fetch(name: str) -> None:
        hub.hf_hub_download(repo, name, revision=revision, local_dir=checkpoint["folder"])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fetch, names))


def _from_modelscope(checkpoint: dict[str, Any]) -> None:
    # Releases differ in which of these they read.
    endpoint = checkpoint["endpoint"]
    os.environ.update(MODELSCOPE_ENDPOINT=endpoint, MODELSCOPE_DOMAIN=endpoint.partition("://")[2])
    if token := _hub_token():
        importlib.import_module("modelscope.hub.api").HubApi().login(token)
    importlib.import_module("modelscope").snapshot_download(
        checkpoint["repo"],
        revision=checkpoint["revision"],
        local_dir=checkpoint["folder"],
        allow_patterns=[re.sub(r"[*?[]", r"[\g<0>]", name) for name in checkpoint["files"] or ()] or None,
    )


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
        sys.exit(f"These files do not match the lock, and will be fetched again: {', '.join(bad)}")


def _api_key(settings: dict[str, Any]) -> str:
    return Path(settings["key_file"]).read_text().strip()


def key(settings: dict[str, Any], path: str, name: str) -> None:
    if not _api_key(settings):
        sys.exit("The Secret's api-key is empty, and the engine would ask for no key.")
    Path(path).touch(0o600)
    Path(path).write_text(json.dumps({name: _api_key(settings)}))


def _ask(host: str, settings: dict[str, Any], path: str, timeout_seconds: int, body: object = None) -> str:
    """Not urllib, which would heed the pod's proxy variables."""
    headers = {"Content-Type": "application/json"}
    if body and settings["key_file"]:
        headers["Authorization"] = f"Bearer {_api_key(settings)}"
    connection = http.client.HTTPConnection(host, settings["port"], timeout=timeout_seconds)
    connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
    reply = connection.getresponse()
    if reply.status == 401:
        raise PermissionError(f"{path} answered 401")
    if reply.status != 200:
        raise ConnectionError(f"{path} answered {reply.status}")
    return reply.read().decode(errors="replace")


def prove(settings: dict[str, Any]) -> None:
    """A server can pass its health check and still talk nonsense."""
    probe, answers = settings["probe"], importlib.import_module(f"{__package__}.answers")
    task = answers.task_of(probe)
    try:
        _ask("127.0.0.1", settings, "/health", HEALTH_TIMEOUT_SECONDS)
        for question in answers.questions(probe):
            request = question["request"]
            reply = _ask("127.0.0.1", settings, task.path, probe["answer_timeout_seconds"], request)
            if complaint := task.complaint(request, json.loads(reply), question["expect"]):
                sys.exit(f"Not ready: {complaint}")
    except (OSError, http.client.HTTPException) as error:
        sys.exit(f"Not ready: {error}")


def drain(settings: dict[str, Any], delay_seconds: str) -> None:
    """A worker waits for its leader's requests, since they need every rank."""
    is_worker = os.environ.get("LWS_WORKER_INDEX", "0") != "0"
    host = os.environ["LWS_LEADER_ADDRESS"] if is_worker else "127.0.0.1"
    totals = importlib.import_module(f"{__package__}.metrics").totals
    time.sleep(float(delay_seconds))
    deadline = time.monotonic() + settings["drain_seconds"]
    while time.monotonic() < deadline:
        try:
            metrics = _ask(host, settings, "/metrics", HEALTH_TIMEOUT_SECONDS)
        except PermissionError:
            # From a public address the metrics need the key. With no count to go by, wait the whole time.
            time.sleep(1)
            continue
        except (OSError, http.client.HTTPException):
            return
        if not any(map(totals(metrics).get, settings["busy_gauges"])):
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
