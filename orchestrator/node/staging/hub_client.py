"""The program that drives the hub's own client, inside the engine's image or virtual environment.

It reads its settings and requests from standard input and answers on standard output. So the token is in no
command line or container setting, the container needs no mount, and no file ends up owned by root.

An answer is its length in four bytes, then JSON; {"data": N} is followed by N bytes. It calls http_get
and Xet's stream, because hf_hub_download throws a partial file away, which at 14 GB a shard is a lot.
"""

from __future__ import annotations

import json
import logging
import os
import queue
import re
import sys
import tempfile
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import IO, Any
from urllib.parse import urlencode, urlsplit

BLOCK_BYTES = 256 << 10
# These hold whatever the image says.
VARIABLES = {
    # With telemetry, the client calls Hugging Face even where a mirror is named.
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    # hf_transfer writes to a file by itself.
    "HF_HUB_ENABLE_HF_TRANSFER": "0",
    "HF_HUB_OFFLINE": "0",
    "TRANSFORMERS_OFFLINE": "0",
    "HF_XET_TELEMETRY_ENABLED": "0",
    # Its log would stay in the home folder.
    "HF_XET_LOG_DEST": os.devnull,
}
HUGGING_FACE = "https://huggingface.co"
# huggingface_hub's MAX_HTTP_DOWNLOAD_SIZE.
MAX_HTTP_BYTES = 50 * 10**9


class Answers(logging.Handler):
    """Standard output, kept from whatever the hub's client prints. Its warnings become answers too."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.out = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    def send(self, message: dict[str, Any], data: bytes = b"") -> None:
        text = json.dumps(message).encode()
        self.out.write(len(text).to_bytes(4, "big") + text)
        self.out.write(data)
        self.out.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self.send({"warning": record.getMessage()})

    def fail(self, kind: type[BaseException], error: BaseException, trace: object) -> None:
        response = getattr(error, "response", None)
        status = getattr(response, "status_code", None) or getattr(error, "status_code", None)
        failure = {"error": kind.__name__, "text": str(error), "status": status, "host": host_of(error)}
        self.send({**failure, "wait_seconds": asked_wait(getattr(response, "headers", {}))})
        os._exit(1)


def host_of(error: Any) -> str:
    """Which host failed, after any redirect. Each client's errors hold the address somewhere else."""
    for holder in ("response", "request", None):
        # httpx raises a RuntimeError for a request that it does not know.
        with suppress(AttributeError, RuntimeError):
            if url := (getattr(error, holder) if holder else error).url:
                return urlsplit(str(url)).netloc
    return ""


def asked_wait(headers: Any) -> int:
    """How long the hub asks to wait. Hugging Face says so in RateLimit, which clients before 1.0 ignore."""
    window = re.search(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)", headers.get("RateLimit", ""))
    seconds = window[1] if window else headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() else 0


class ForwardedFile:
    """As much of a file as http_get needs. What is written to it is sent as answers."""

    def __init__(self, answers: Answers, position: int) -> None:
        self.answers, self.position = answers, position

    def write(self, data: bytes) -> None:
        self.answers.send({"data": len(data)}, data)
        self.position += len(data)

    def tell(self) -> int:
        return self.position

    def seek(self, position: int) -> None:
        self.position = position

    def truncate(self) -> None:
        self.answers.send({"restart": True})


def read_requests(requests: queue.Queue[dict[str, Any]]) -> None:
    """Queue each request, and end the program when its input closes, even within a download."""
    for line in sys.stdin:
        requests.put(json.loads(line))
    os._exit(0)


def trust(certificates: str, bundle: IO[bytes]) -> None:
    bundle.write(certificates.encode())
    os.environ["SSL_CERT_FILE"] = os.environ["REQUESTS_CA_BUNDLE"] = f"/proc/self/fd/{bundle.fileno()}"


def load_client(answers: Answers) -> None:
    """Import huggingface_hub, which reads the environment as it loads."""
    from huggingface_hub import constants, file_download

    # Versions differ in which of the two they read.
    for module in (constants, file_download):
        vars(module)["DOWNLOAD_CHUNK_SIZE"] = BLOCK_BYTES
    logging.getLogger("huggingface_hub").handlers = [answers]


def listing(settings: dict[str, Any]) -> dict[str, tuple[int, str]]:
    from huggingface_hub import HfApi

    hub = HfApi(settings["endpoint"], token=settings["token"] or False)
    entries: Any = hub.list_repo_tree(settings["repo"], revision=settings["revision"], recursive=True)
    return {
        entry.path: (entry.size, f"sha256:{entry.lfs.sha256}" if entry.lfs else f"git:{entry.blob_id}")
        for entry in entries
        if hasattr(entry, "blob_id")
    }


def download(settings: dict[str, Any], path: str, size: int, output: Any) -> None:
    from huggingface_hub import file_download, utils

    repo, revision, endpoint, token = (settings[key] for key in ("repo", "revision", "endpoint", "token"))
    headers = utils.build_hf_headers(token=token or False)  # type: ignore[attr-defined]
    if settings["hub"] == "huggingface":
        url = file_download.hf_hub_url(repo, path, revision=revision, endpoint=endpoint)
        # A mirror may pass on the hub's Xet headers, which lead to hosts that its user has not named.
        if size > MAX_HTTP_BYTES and endpoint == HUGGING_FACE:
            download_with_xet(url, token, size, output)
            return
    elif find_spec("modelscope_hub"):
        download_with_modelscope(settings, path, output)
        return
    else:
        query = urlencode({"Revision": revision, "FilePath": path})
        url = f"{endpoint}/api/v1/models/{repo}/repo?{query}"
        headers.update({"Cookie": f"m_session_id={token}"} if token else {})
    headers["Accept-Encoding"] = "identity"
    file_download.http_get(url, output, resume_size=output.position, headers=headers)


def download_with_xet(url: str, token: str, size: int, output: ForwardedFile) -> None:
    from hf_xet import XetFileInfo, XetSession
    from huggingface_hub import get_hf_file_metadata

    file = get_hf_file_metadata(url, token=token or False).xet_file_data
    if file is None:
        raise ValueError("the hub does not offer this file through Xet")
    login = {"Authorization": f"Bearer {token}"} if token else {}
    group = XetSession().new_download_stream_group(
        token_refresh_url=file.refresh_route, token_refresh_headers=login
    )
    for block in group.download_stream(XetFileInfo(file.file_hash, size), start=output.position):
        output.write(block)


def download_with_modelscope(settings: dict[str, Any], path: str, output: ForwardedFile) -> None:
    from modelscope_hub import HubApi

    headers = {"Range": f"bytes={output.position}-"} if output.position else None
    client = HubApi(token=settings["token"] or "", endpoint=settings["endpoint"]).legacy
    with client.download_stream(settings["repo"], "model", path, settings["revision"], headers) as response:
        if output.position and response.status_code == 200:
            output.truncate()
        for block in response.iter_content(BLOCK_BYTES):
            output.write(block)


def main() -> None:
    answers = Answers()
    settings = json.loads(sys.stdin.readline())
    os.environ.update(settings["env"], **VARIABLES)
    sys.excepthook = answers.fail
    requests: queue.Queue[dict[str, Any]] = queue.Queue()
    threading.Thread(target=read_requests, args=(requests,), daemon=True).start()
    if settings["certificates"]:
        bundle = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it lasts as long as the program
        trust(settings["certificates"], bundle)
    load_client(answers)
    answers.send({"done": True})
    while True:
        if request := requests.get():
            download(settings, request["path"], request["size"], ForwardedFile(answers, request["offset"]))
            answers.send({"done": None})
        else:
            answers.send({"done": listing(settings)})


if __name__ == "__main__":
    main()
