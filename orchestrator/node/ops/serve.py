"""Running operations: one and done for a playbook or a job, or many over a session."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from importlib import import_module
from typing import Any

from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import NAME_PREFIX, Operation
from orchestrator.node.system.session import SILENCE_SECONDS, on_exit, on_heartbeat
from orchestrator.node.system.tools import FOLDERS
from orchestrator.spec.findings import Fault
from orchestrator.spec.protocol import MARK

# Python 3.8 can deadlock or see half a module when threads import at once.
_importing = threading.Lock()


def main(order: dict[str, Any]) -> None:
    # Ansible's sudo and a login shell leave any umask, and the engine's account must read what we write.
    os.umask(0o022)
    os.chdir("/")
    # What preflight finds, such as a docker that sudo's own PATH leaves out, every later step must find too.
    os.environ["PATH"] = os.pathsep.join(dict.fromkeys([*os.get_exec_path(), *FOLDERS]))
    node = Node(order["name"], order["files"], order.get("token"), order["code"])
    if "op" not in order:
        SessionServer(node).serve()
    reply = perform(node, order["op"], order.get("args") or {})
    print(MARK + json.dumps(reply), flush=True)
    fault = reply.get("fault")
    sys.exit(fault and "\n".join(filter(None, [fault["message"], fault["detail"], f"fix: {fault['fix']}"])))


def perform(node: Node, op: str, args: dict[str, Any]) -> dict[str, Any]:
    try:
        module, _, function = op.rpartition(".")
        with _importing:
            operation = getattr(import_module(NAME_PREFIX + module), function)
        if not isinstance(operation, Operation):
            raise TypeError(f"{op} is not declared as an operation")
        return {"result": operation(node, **args)}
    except Fault as fault:
        finding = fault.finding
    except OSError as error:
        fix = "Check that this account may do that (ssh.become), and that the disk is not full."
        finding = Fault("node-error", str(error), fix).finding
    except Exception:  # noqa: BLE001 - a bug here must reach the laptop, which would otherwise wait for ever
        import traceback

        finding = Fault(
            "internal-error", f"{op} failed", "Please report this.", traceback.format_exc()
        ).finding
    from orchestrator.node.state.secrets import masker

    mask = masker(node)
    return {"fault": {key: value and mask(str(value)) for key, value in finding.items()}}


class SessionServer:
    """Ends when the laptop closes it or falls silent, and takes any lock with it."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.heard_at = time.monotonic()
        self.closed = threading.Event()
        self.writing = threading.Lock()
        # Nothing that a child prints may land in the middle of a reply.
        self.replies = os.fdopen(os.dup(1), "w")
        quiet = os.open(os.devnull, os.O_WRONLY)
        os.dup2(quiet, 1)
        os.dup2(quiet, 2)

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        while not self.closed.wait(1) and time.monotonic() - self.heard_at < SILENCE_SECONDS:
            pass
        try:
            for cleanup in on_exit:
                cleanup()
        finally:
            os._exit(0)

    def _listen(self) -> None:
        try:
            for line in sys.stdin.buffer:
                self.heard_at = time.monotonic()
                for callback in on_heartbeat:
                    callback()
                request = json.loads(line)
                if "files" in request:
                    self.node = self.node.with_files(request["files"])
                if "op" in request:
                    for name in request["attached"]:
                        length = request["args"][name]
                        request["args"][name] = sys.stdin.buffer.read(length)
                        if len(request["args"][name]) < length:
                            return
                    threading.Thread(target=self._answer, args=(self.node, request), daemon=True).start()
        finally:
            self.closed.set()

    def _answer(self, node: Node, request: dict[str, Any]) -> None:
        reply = json.dumps({"id": request["id"], **perform(node, request["op"], request["args"])})
        with self.writing:
            print(MARK + reply, file=self.replies, flush=True)
