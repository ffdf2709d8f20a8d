"""Operations that go on after the session that began them."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, Mapping

from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import Call
from orchestrator.spec.protocol import ENTRY, PYTHON_OPTIONS


def spawn(node: Node, call: Call[object], log: Path, env: Mapping[str, str] | None = None) -> int:
    """Start a job that goes on after this session. It holds no token, since it may outlive the lock."""
    order: dict[str, Any] = {"name": node.name, "files": dict(node.files), "code": dict(node.code)}
    order.update(op=call.op, args=call.args)
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        job = subprocess.Popen(
            [sys.executable, *PYTHON_OPTIONS, ENTRY],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=env,
            start_new_session=True,
        )
    assert job.stdin
    with job.stdin:
        job.stdin.write(json.dumps(order).encode() + b"\n")
    return job.pid
