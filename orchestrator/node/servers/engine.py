"""Talking to an engine on this node."""

from __future__ import annotations

import json
import re
from typing import Any, Iterable, Mapping

from orchestrator.node.state import record, secrets, stored
from orchestrator.node.system import web
from orchestrator.node.system.context import Node
from orchestrator.node.system.web import Reply
from orchestrator.spec import answers
from orchestrator.spec.addresses import host_port
from orchestrator.spec.deployment import is_paired
from orchestrator.spec.findings import Fault
from orchestrator.spec.metrics import totals
from orchestrator.spec.server import own_address

# SGLang's "GB" are GiB too.
_GIB = re.compile(r"(\d+\.\d+) ?Gi?B")
_SEE_LOG = "Read the server's log with `m3deploy logs`."


class Silence(Fault):
    """No answer in time, as from an engine that hangs or has a long queue."""


class EngineClient:
    def __init__(self, node: Node, name: str) -> None:
        entry = record.started(node)[name]
        self.node = stored.at(node, entry["release"])
        server = self.node.server(name)
        assert server["port"]
        self.pool = self.node.pool_of(name)
        self.probe = self.pool["probe"]
        self.url = "http://" + host_port(own_address(server, entry["facts"]), server["port"])
        keys = secrets.api_keys(self.node, self.probe["api_key"], entry)
        self.keys = [{"Authorization": f"Bearer {key}"} for key in keys] or [{}]
        # With the key that it last accepted.
        self.headers = self.keys[0]

    def request(self, path: str, body: Any = None, timeout_seconds: float = 10) -> Reply:
        for headers in self.keys:
            reply = web.request(self.url + path, body, headers, timeout_seconds)
            if reply.status != 401:
                self.headers = headers
                break
        return reply

    def is_healthy(self) -> bool:
        # SGLang generates a token for this, and gives itself 20 s.
        return self.request("/health", timeout_seconds=25).status == 200

    def metrics_text(self) -> str:
        reply = self.request("/metrics", timeout_seconds=5)
        return reply.text if reply.status == 200 else ""

    def metrics(self) -> dict[str, float]:
        """Each metric, added up over its labels."""
        return totals(self.metrics_text())

    def load(self, metrics: dict[str, float]) -> list[int | None]:
        """Requests running, and waiting."""
        gauges = self.pool["rollout"]["busy_gauges"]
        return [int(metrics[gauge]) if gauge in metrics else None for gauge in gauges]

    def check_name(self) -> None:
        reply = self.request("/v1/models", timeout_seconds=self.probe["answer_timeout_seconds"])
        try:
            names = [model["id"] for model in json.loads(reply.text)["data"]]
        except (ValueError, KeyError, TypeError):
            raise _failed("/v1/models", reply) from None
        for wanted in (self.probe["model_name"], *self.probe.get("adapters", ())):
            if wanted not in names:
                message = f"the server offers {', '.join(names) or 'no model'}, not {wanted}"
                raise Fault("wrong-model", message, "Check that nothing else listens on this port.")

    def check_adapters(self, timeout_seconds: float) -> None:
        for name, question in self.probe.get("adapters", {}).items():
            if complaint := self._complaint(question, timeout_seconds):
                fix = "Check that it was trained on this model, or give it its own `prompt` and `expect`."
                raise Fault("wrong-answer", f"with the adapter {name}, {complaint}", fix)

    def check_answer(self, timeout_seconds: float) -> None:
        if is_paired(self.pool) and not self.pool["transfer"]["answers_alone"]:
            self._check_token(timeout_seconds)
        elif complaint := self._complaint(self.probe, timeout_seconds):
            fix = "Check the checkpoint against this engine and hardware, or set health's question."
            raise Fault("wrong-answer", complaint, fix)

    def _check_token(self, timeout_seconds: float) -> None:
        """Have an engine that takes questions only from a router make one token, as its /health does."""
        reply = self.request("/health", timeout_seconds=timeout_seconds)
        if reply.status != 200:
            # It gives itself 20 s, which a long prompt of a client's can take.
            raise Silence("no-answer", "the server fails /health, for which it makes one token", _SEE_LOG)

    def _complaint(self, question: Mapping[str, Any], timeout_seconds: float) -> str | None:
        """What is wrong with the answer to a question. Raises a Fault if there is no answer."""
        task = answers.task_of(self.probe)
        reply = self.request(task.path, question["request"], timeout_seconds)
        if reply.text == web.TIMED_OUT:
            fix = f"{_SEE_LOG} If it is only slow, raise health.answer_timeout_seconds."
            raise Silence(
                "no-answer", f"the server passes /health, but gave no answer in {timeout_seconds:g} s", fix
            )
        try:
            document = json.loads(reply.text)
            complaint = task.complaint(question["request"], document, question["expect"])
        except answers.MALFORMED:
            raise _failed("the known-answer request", reply) from None
        if complaint and task.ran_out_thinking(document):
            fix = "Raise health.max_tokens, or set serving.thinking: disabled."
            raise Fault("no-answer", "the model was still thinking when its tokens ran out", fix)
        return complaint


def cache_tokens(log: Iterable[str], pattern: str) -> int | None:
    """The pool of one data-parallel group, as the engine logged it."""
    sizes = [int(match[1].replace(",", "")) for line in log if (match := re.search(pattern, line))]
    return min(sizes, default=None)


def cache_gib(log: Iterable[str], pattern: str) -> float | None:
    """The cache of the rank that has least, as the engine logged it. It may come in several parts."""
    ranks: dict[str, dict[str, float]] = {}
    for line in log:
        if match := re.search(pattern, line):
            rank, message = " ".join(re.findall(r"[DPT]P\d+", line[: match.start()])), line[match.start() :]
            # A message that is logged again replaces the earlier one.
            ranks.setdefault(rank, {})[_GIB.sub("", message)] = sum(map(float, _GIB.findall(message)))
    return min((round(sum(parts.values()), 2) for parts in ranks.values()), default=None)


def _failed(what: str, reply: Reply) -> Fault:
    status = f"HTTP {reply.status}" if reply.status else "no reply"
    return Fault("no-answer", f"{what} got {status}: {reply.text[:300]}", _SEE_LOG)
