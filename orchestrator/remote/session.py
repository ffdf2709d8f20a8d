"""One node's code, running at the far end of one SSH session."""

import json
import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from typing import Any

from orchestrator.findings import Finding, Refusal
from orchestrator.remote.ssh import HOST_KEY_CHANGED, login_failure
from orchestrator.spec.protocol import MARK, READY

SUDO_PROMPT = "@m3deploy-sudo"
Reply = Future[dict[str, Any]]


class Session:
    def __init__(self, host: str, argv: list[str], env: Mapping[str, str], sudo_password: str | None) -> None:
        self.host, self._sudo_password = host, sudo_password
        # Whatever is not a reply: banners, and the complaints of ssh and sudo.
        self._said: deque[str] = deque(maxlen=200)
        self._waiting: dict[int, Reply] = {}
        self._ids = count()
        self._writing = threading.Lock()
        self._greeted, self._ended = threading.Event(), threading.Event()
        try:
            # In a session of its own, so that Ctrl-C reaches only m3deploy, which picks the moment to stop.
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=env,
                start_new_session=True,
            )
        except OSError as error:
            message = f"cannot run {argv[0]}: {error.strerror}"
            raise Refusal(
                Finding("missing-tool", message, "Install it on this machine.", node=host)
            ) from None
        threading.Thread(target=self._listen, daemon=True).start()

    def log_in(self, timeout_seconds: float) -> None:
        if not self._greeted.wait(timeout_seconds):
            self._said.append(f"no answer in {timeout_seconds:g} s")
        # With StrictHostKeyChecking off, ssh only warns of a changed key.
        elif not self._ended.is_set() and not any(HOST_KEY_CHANGED in line for line in list(self._said)):
            self._said.clear()
            return
        self.kill()
        raise Refusal(login_failure(self.host, "\n".join(list(self._said))))

    def write(self, line: bytes, *attached: bytes) -> None:
        assert self._process.stdin
        # A broken pipe is reported by the listener.
        with self._writing, suppress(OSError, ValueError):
            self._process.stdin.writelines([line + b"\n", *attached])
            self._process.stdin.flush()

    def beat(self) -> None:
        if not self._writing.locked():
            self.write(b"{}")

    def ask(self, op: str, args: Mapping[str, Any]) -> Reply:
        number = next(self._ids)
        reply = self._waiting[number] = Reply()
        # An argument of bytes follows the line as it is, and the line gives its length.
        attached = {name: value for name, value in args.items() if isinstance(value, bytes)}
        lengths = {name: len(value) for name, value in attached.items()}
        request = {"id": number, "op": op, "args": {**args, **lengths}, "attached": list(attached)}
        self.write(json.dumps(request).encode(), *attached.values())
        if self._ended.is_set():
            self._fail_waiting()
        return reply

    def hang_up(self) -> None:
        assert self._process.stdin
        with self._writing, suppress(OSError):
            self._process.stdin.close()

    def finish(self, timeout_seconds: float) -> None:
        if not self._ended.wait(max(0, timeout_seconds)):
            self.kill()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGTERM)

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for raw in output:
                line = raw.decode(errors="replace").rstrip()
                if line.endswith(READY):
                    self._greeted.set()
                elif line.startswith(MARK) and line.endswith("}"):
                    reply = json.loads(line.removeprefix(MARK))
                    self._waiting.pop(reply["id"]).set_result(reply)
                elif line.endswith(SUDO_PROMPT):
                    self._answer_sudo()
                else:
                    self._said.append(line)
        self._ended.set()
        self._greeted.set()
        self._fail_waiting()
        self._process.wait()

    def _answer_sudo(self) -> None:
        """Give sudo the password, once only: further tries could lock the account."""
        password, self._sudo_password = self._sudo_password, None
        if password is None:
            self._said.append("sudo: the password was not accepted")
            self._ended.set()
            self._greeted.set()
        else:
            self.write(password.encode())

    def _fail_waiting(self) -> None:
        fault = {
            "code": "unreachable",
            "message": "the connection to this node was lost",
            "fix": "Run the command again once it is back, or add --exclude HOST.",
            "severity": "error",
            "detail": "\n".join(list(self._said)[-5:]) or None,
        }
        with suppress(KeyError):
            while True:
                self._waiting.popitem()[1].set_result({"fault": fault})
