"""Downloads from a hub, which the head of a chain makes, and `pack`."""

from __future__ import annotations

import fcntl
import json
import os
import re
import select
import subprocess
import tempfile
import time
from contextlib import suppress
from typing import Any, Callable, NamedTuple
from urllib.parse import urlsplit

from orchestrator.node import runtimes
from orchestrator.node.runtimes import virtualenv
from orchestrator.node.staging import way_out
from orchestrator.node.staging.hashing import in_parallel
from orchestrator.node.staging.hub_client import MAX_HTTP_BYTES
from orchestrator.node.staging.parts import Part
from orchestrator.node.staging.progress import HubFault, JobProgress
from orchestrator.node.staging.store import engine_for
from orchestrator.node.system.context import Node
from orchestrator.spec.findings import Fault
from orchestrator.spec.listing import Files, flaw, needed
from orchestrator.spec.network import proxy_variables, untrusted
from orchestrator.spec.staging import CheckpointSpec

CLIENT = "node/staging/hub_client.py"
START_SECONDS = 300
MAX_DAMAGED = 3
MAX_ANSWER_BYTES = 64 << 20
# The fcntl module names it only from Python 3.10.
F_SETPIPE_SZ = 1031
MAX_WAIT_SECONDS = 900
MAX_RATE_LIMITS = 8
_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError")
_RATE_LIMITED = re.compile(r"Rate limited\. Waiting ([0-9.]+)s")


class _ClientFailure(Exception):
    def __init__(
        self, text: str, status: int | None = None, kind: str = "", wait_seconds: float = 0, host: str = ""
    ) -> None:
        super().__init__(text)
        self.status, self.kind, self.wait_seconds, self.host = status, kind, wait_seconds, host


class _Client:
    """One process of hub_client.py."""

    def __init__(self, argv: list[str], progress: JobProgress) -> None:
        self._progress = progress
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log)
        assert self.process.stdin and self.process.stdout
        self._input, self._output = self.process.stdin, self.process.stdout
        self._buffer = memoryview(bytearray())
        self._poll = select.poll()
        self._poll.register(self._output, select.POLLIN)
        # The usual 64 KiB would wake this process for every few packets.
        with suppress(OSError):
            fcntl.fcntl(self._output, F_SETPIPE_SZ, 1 << 20)

    def call(self, request: object, stall_seconds: float, part: Part | None = None) -> Any:
        with suppress(BrokenPipeError):
            self._input.write(json.dumps(request).encode() + b"\n")
            self._input.flush()
        deadline, warning = time.monotonic() + stall_seconds, ""
        try:
            while not (part and part.overran):
                length = int.from_bytes(self._read(4, deadline), "big")
                if length > MAX_ANSWER_BYTES:
                    raise _ClientFailure("something else wrote to the client's standard output", kind="exit")
                answer = json.loads(bytes(self._read(length, deadline)))
                if "data" in answer and part:
                    part.write(self._read(answer["data"], time.monotonic() + stall_seconds), "hub")
                    deadline = time.monotonic() + stall_seconds
                elif "restart" in answer and part:
                    part.discard()
                elif "warning" in answer:
                    warning = answer["warning"]
                    deadline += self._heed(warning)
                elif "error" in answer:
                    text, status, kind = answer["text"], answer["status"], answer["error"]
                    raise _ClientFailure(text, status, kind, answer["wait_seconds"], answer["host"])
                else:
                    return answer["done"]
        except TimeoutError:
            raise _ClientFailure(warning, kind="stall") from None
        raise _ClientFailure("the file is longer than listed", 416)

    def _heed(self, warning: str) -> float:
        """Act on a warning. Returns the seconds that the hub has told the client to wait."""
        # The client would retry an untrusted certificate, which cannot help.
        if untrusted("", warning):
            raise _ClientFailure(warning)
        if limited := _RATE_LIMITED.search(warning):
            self._progress.note("the hub limited the rate of requests")
            return min(float(limited[1]), MAX_WAIT_SECONDS)
        return 0

    def _read(self, length: int, deadline: float) -> memoryview:
        """Read a block. It is valid until the next read: one buffer serves for all."""
        if length > len(self._buffer):
            self._buffer = memoryview(bytearray(length))
        filled = 0
        while filled < length:
            while not self._poll.poll(500):
                self._progress.pause(0)
                if time.monotonic() > deadline:
                    raise TimeoutError
            count = os.readv(self._output.fileno(), [self._buffer[filled:length]])
            if not count:
                self._log.seek(0)
                raise _ClientFailure(self._log.read().decode(errors="replace")[-2000:], kind="exit")
            filled += count
        return self._buffer[:length]

    def close(self) -> None:
        """End the script by closing its input, which is also how it notices that this process has died."""
        with suppress(OSError):
            self._input.close()
        deadline = time.monotonic() + 10
        while self._poll.poll(10_000) and time.monotonic() < deadline:
            if not os.read(self._output.fileno(), 1 << 20):
                break
        self.process.kill()
        self.process.wait()
        self._output.close()
        self._log.close()


class HubAccess(NamedTuple):
    """How a machine runs the hub's client."""

    # For messages: the machine, and where on it the client runs.
    who: str
    place: str
    # The client's command line. It may wait for the image that holds the client.
    command: Callable[[], list[str]]
    # The proxy's variables, and the certificates to trust.
    route: Callable[[], tuple[dict[str, str], str | None]]
    token: str
    stall_seconds: int


def node_access(node: Node, checkpoint: CheckpointSpec, await_runtime: Callable[[], object]) -> HubAccess:
    """How the hub's client runs here: in the engine's image or environment, going out as the node would."""
    server = engine_for(node, checkpoint)

    def command() -> list[str]:
        await_runtime()
        container, environment = server["container"], server["virtualenv"]
        if container:
            python = runtimes.containers(node.container_runtime).run_python_command(
                container["image"], f"m3deploy.download={node.name}"
            )
        else:
            assert environment
            python = [str(virtualenv.folder(node, environment) / "bin/python"), "-I"]
        return [*python, "-c", node.code[CLIENT]]

    def route() -> tuple[dict[str, str], str | None]:
        proxies = way_out.hub_proxies(node, checkpoint, way_out.secrets(node))
        # With none, those that Docker's client gives to every container stay.
        variables = proxy_variables(proxies) if proxies["http"] or proxies["https"] else {}
        return variables, way_out.certificates(node)

    return HubAccess(
        who="the node",
        place=f"the engine's {'image' if server['container'] else 'virtual environment'}",
        command=command,
        route=route,
        token=way_out.secrets(node).get(checkpoint["token"] or "", ""),
        stall_seconds=node.deployment["staging"]["stall_seconds"],
    )


class Hub:
    def __init__(self, checkpoint: CheckpointSpec, access: HubAccess, progress: JobProgress) -> None:
        self._checkpoint, self._access, self._progress = checkpoint, access, progress
        self._token, self._stall_seconds = access.token, access.stall_seconds
        self._idle: list[_Client] = []

    def listing(self) -> Files:
        listed = self._with_retries("the list of files", lambda client: client.call({}, self._stall_seconds))
        files = {path: listed[path] for path in needed(listed, self._checkpoint["include"])}
        # The hub masks the hashes of a gated repository.
        if any("*" in checksum for _, checksum in files.values()):
            raise self._refusal(
                "the list of files", _ClientFailure("", 403 if self._token else 401, "GatedRepoError")
            )
        if reason := flaw(files):
            message = f"the hub's listing of {self._checkpoint['repo']} cannot be used: {reason}"
            raise HubFault("bad-listing", message, "Check model.repo, model.revision and model.endpoint.")
        return files

    def fetch(self, part: Part) -> None:
        def request(client: _Client) -> None:
            self._progress.show("downloading")
            client.call(
                {"path": part.name, "size": part.size, "offset": part.have}, self._stall_seconds, part
            )

        for _ in range(MAX_DAMAGED):
            self._with_retries(part.name, request, part)
            if part.settle():
                return
            self._progress.note(f"{part.name} arrived damaged, and was fetched again")
        raise HubFault(
            "corrupt-download",
            f"{self._checkpoint['endpoint']} sent {part.name} {MAX_DAMAGED} times with the wrong hash",
            "If the repository has changed, run `m3deploy lock --update`. Else suspect a mirror or proxy.",
        )

    def close(self) -> None:
        idle, self._idle = self._idle, []
        in_parallel(_Client.close, idle, len(idle))

    def _with_retries(self, what: str, request: Callable[[_Client], Any], part: Part | None = None) -> Any:
        """Make a request, and retry it until no new byte has come for storage.stall_seconds."""
        deadline = None
        furthest = part.have if part else 0
        furthest_of_all = self._progress.done_bytes
        delay = 0.5
        limits = 0
        while True:
            client = self._client()
            deadline = deadline or time.monotonic() + self._stall_seconds
            is_sound = False
            try:
                answer = request(client)
                is_sound = True
                return answer
            except _ClientFailure as failure:
                if part and (part.is_full or failure.status == 416):
                    return None
                if part and part.have > furthest:
                    furthest, delay = part.have, 0.5
                    deadline = time.monotonic() + self._stall_seconds
                # A mirror that takes only so many connections will take this one when another ends.
                if failure.status in (429, 503) and self._progress.done_bytes > furthest_of_all:
                    furthest_of_all = self._progress.done_bytes
                    deadline = time.monotonic() + self._stall_seconds
                if failure.status == 429 and limits < MAX_RATE_LIMITS:
                    limits += 1
                    delay = min(max(delay, failure.wait_seconds), MAX_WAIT_SECONDS)
                    if failure.wait_seconds:
                        # A wait that the hub asks for is no stall.
                        deadline += delay
                if self._is_final(failure) or failure.kind == "stall" or time.monotonic() + delay > deadline:
                    raise self._refusal(what, failure, part.size if part else 0) from None
            finally:
                if is_sound:
                    self._idle.append(client)
                else:
                    client.close()
            self._progress.pause(delay)
            delay = min(2 * delay, 30)

    def _is_final(self, failure: _ClientFailure) -> bool:
        if untrusted("", str(failure)) or failure.kind in _IMPORT_ERRORS:
            return True
        # A CDN may refuse an address that the hub has signed, and the next try gets a new one.
        transient = (403, 408, 429) if self._cdn(failure) else (408, 429)
        return 400 <= (failure.status or 0) < 500 and failure.status not in transient

    def _cdn(self, failure: _ClientFailure) -> str:
        """The host that failed, if it is not the hub but one that the hub redirects to."""
        hub = urlsplit(self._checkpoint["endpoint"] or "").netloc.lower()
        # httpx leaves out a default port.
        return "" if failure.host in (hub, re.sub(":(80|443)$", "", hub)) else failure.host

    def _client(self) -> _Client:
        with suppress(IndexError):
            return self._idle.pop()
        client = _Client(self._access.command(), self._progress)
        try:
            client.call(self._settings(), START_SECONDS)
        except _ClientFailure as failure:
            client.close()
            raise Fault(
                "hub-client",
                f"the hub's client does not start in {self._access.place}",
                "It needs python3 with huggingface_hub. Add those, or use model.source or model.path.",
                self._redacted(str(failure)),
            ) from None
        return client

    def _settings(self) -> dict[str, Any]:
        env, certificates = self._access.route()
        env["HF_HUB_DOWNLOAD_TIMEOUT"] = str(max(1, self._stall_seconds // 4))
        return {
            **{key: self._checkpoint.get(key) for key in ("hub", "repo", "revision", "endpoint")},
            "token": self._token,
            "env": env,
            "certificates": certificates,
        }

    def _refusal(self, what: str, failure: _ClientFailure, size: int = 0) -> HubFault:
        repo, endpoint = self._checkpoint["repo"], self._checkpoint["endpoint"]
        again = "Run the command again later: it resumes where it stopped."
        cdn = self._cdn(failure)
        answer = f"answers HTTP {failure.status}" if failure.status else "cannot be reached"
        if refused := untrusted(failure.host or f"{endpoint} or its CDN", str(failure)):
            code, message, fix = refused
        elif failure.kind in _IMPORT_ERRORS:
            code, message = "hub-client", f"the hub's client in {self._access.place} cannot fetch {what}"
            fix = "Add the package that it lacks, or use model.source or model.path."
        elif cdn and failure.kind != "ReadTimeout":
            code, message = "hub-unreachable", f"{endpoint} redirects {what} to {cdn}, which {answer}"
            fix = f"Let {self._access.who} reach that host too, in the firewall or the proxy. {again}"
        elif failure.status in (401, 403):
            code, message = "gated-repo", f"{endpoint} refuses {repo} (HTTP {failure.status})"
            fix = "Check the name. If it is gated or private, accept its licence and set model.token."
            if self._token:
                fix = (
                    "Check the name, that model.token is valid, and that its account has been granted access."
                )
        elif failure.status == 404:
            code = "model-not-found"
            message = f"{endpoint} lacks {what} of {repo} at {self._checkpoint['revision']}"
            fix = "Check model.repo, model.revision and model.endpoint."
        elif failure.kind in ("stall", "ReadTimeout"):
            code = "transfer-stalled"
            message = f"{endpoint} sent nothing of {what} for {self._stall_seconds} s"
            fix = f"{again} storage.stall_seconds sets the limit."
        else:
            code, message = "hub-unreachable", f"{endpoint} {answer} for {what}"
            fix = f"Check network.proxy and {self._access.who}'s route, or name a model.endpoint. {again}"
        if size > MAX_HTTP_BYTES and self._checkpoint["hub"] == "huggingface":
            fix += (
                " Hugging Face gives a file of over 50 GB only through Xet, which needs hf_xet 1.5 or later"
                " and the hosts under xethub.hf.co. A mirror has to serve such a file itself."
            )
        return HubFault(code, message, fix, self._redacted(str(failure)))

    def _redacted(self, text: str) -> str | None:
        """Text without the token, a proxy's password, or the signature in a download's address."""
        text = text.replace(self._token, "***") if self._token else text
        return way_out.without_logins(text).strip() or None
