"""What the checks of one pool on one node are given, and where they leave their results."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Iterable, Literal

from orchestrator.spec.deployment import DeploymentSpec, HostSpec, pool_of
from orchestrator.spec.findings import NodeFinding
from orchestrator.spec.server import common_runtime

if TYPE_CHECKING:
    from orchestrator.spec.facts import Facts, HoldingProcess

UNKNOWN = "check-unknown"
TIMEOUT = "tool-timeout"


class Verdict:
    """Messages and fixes do not name their own node, so that equal ones can be shown once."""

    def __init__(self, deployment: DeploymentSpec, host: HostSpec, facts: Facts) -> None:
        self.deployment, self.host, self.facts = deployment, host, facts
        self.pool = pool_of(deployment, host["servers"][0]["replica"])
        self.needs = self.pool["requirements"]
        self.vendor = self.needs["vendor"]
        self.runtime = common_runtime(host["servers"])
        self.engines = [server for server in host["servers"] if server["role"] == "engine"]
        self.indexes = sorted({index for server in self.engines for index in server["devices"]})
        self.spans_nodes = any(server["group"] for server in self.engines)
        # Each check that applies here, and whether it could tell.
        self.decided: dict[str, bool] = {}
        self.findings: list[tuple[str, NodeFinding]] = []

    def begin(self, check: str, *parts: str) -> bool:
        """Note that a check applies. False, and unknown, if facts that it needs were not read."""
        self.decided.setdefault(check, True)
        unread = self.facts["unread"]
        for part in parts:
            if part in unread:
                self.unknown(check, f"the node's {part} could not be read: {unread[part]}")
        return not any(part in unread for part in parts)

    def add(
        self,
        check: str,
        code: str,
        message: str,
        fix: str,
        severity: Literal["error", "warning", "note"] = "error",
        detail: str | None = None,
    ) -> None:
        finding = NodeFinding(code=code, message=message, fix=fix, severity=severity, detail=detail)
        if (check, finding) not in self.findings:
            self.findings.append((check, finding))

    def include(self, check: str, findings: Iterable[NodeFinding]) -> None:
        """Take findings that were made elsewhere."""
        self.findings += [(check, finding) for finding in findings]

    def mark(self, *checks: str, decided: bool) -> None:
        """Say whether checks could tell, where another finding has the reason why not."""
        self.decided.update(dict.fromkeys(checks, decided))

    def unknown(self, check: str, reason: str, fix: str = "Check it on the node by hand.") -> None:
        self.decided[check] = False
        self.add(check, UNKNOWN, f"{check} is unknown: {reason}", fix, "warning")


def version(text: str) -> tuple[int, ...]:
    """The leading numbers: 24.1.rc2 is (24, 1)."""
    match = re.match(r"\d+(\.\d+)*", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def listed(noun: str, items: Iterable[object]) -> str:
    words = [str(item) for item in items]
    return f"{noun}{'s' if len(words) > 1 else ''} {', '.join(words)}"


def named(holder: HoldingProcess) -> str:
    process = f"{holder['name']}, pid {holder['pid']}" if holder["name"] else f"pid {holder['pid']}"
    return f"container {holder['container']} ({process})" if holder["container"] else f"process {process}"
