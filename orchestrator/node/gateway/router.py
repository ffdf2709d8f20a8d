"""Telling a router of this node its prefillers and decoders, and asking which of them it uses."""

from __future__ import annotations

import json
from typing import Any, Mapping
from urllib.parse import urlsplit

from orchestrator.node.gateway.client import guard_headers
from orchestrator.node.gateway.waiting import wait_for
from orchestrator.node.system import web
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import read_json, write_json
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.router import (
    ROUTER,
    WORKERS_FILE,
    WorkerEntry,
    guard_url,
    router_folder,
    router_ports,
    worker_entries,
    workers_document,
)

# SMG reads its file within a fraction of this.
LEAVE_SECONDS = 10
# SMG stops counting the requests of a worker that has left its file. So until those have ended, a replica
# stays in the file as the worker of this model, which nobody asks for.
LEAVING = "m3deploy: leaving"


class Router:
    def __init__(self, node: Node, name: str = ROUTER) -> None:
        self.node, self.name = node, name
        self.file = node.path(router_folder(node.name, name)) / WORKERS_FILE

    def prepare(self) -> None:
        """Give a router that is about to start its file."""
        if not self.file.exists():
            write_json(self.file, workers_document([]))

    def listed(self) -> dict[str, Upstream]:
        """The address of each replica that is routed to."""
        urls = {entry["id"]: urlsplit(entry["url"]) for entry in self._entries() if _is_routed(entry)}
        return {name: Upstream(address=url.hostname or "", port=url.port or 0) for name, url in urls.items()}

    def route(self, upstreams: Mapping[str, Upstream]) -> None:
        """Route to the prefillers and decoders among these, and wait until no other gets new requests."""
        entries = worker_entries(upstreams)
        urls, names = {entry["url"] for entry in entries}, {entry["id"] for entry in entries}
        leaving = [
            {**entry, "model_id": LEAVING}
            for entry in self._entries()
            if entry["url"] not in urls and entry["id"] not in names
        ]
        self._write([*entries, *leaving])
        if leaving:
            wait_for(lambda: self.in_use() <= urls, LEAVE_SECONDS)
            self._forget_those_that_left()

    def reaches(self, replica: str) -> bool:
        upstream = self.listed().get(replica)
        return upstream is not None and guard_url(upstream) in self.in_use()

    def in_flight(self, replica: str) -> int:
        """The requests that a replica has or is chosen for. A decoder is chosen before the prefill begins."""
        urls = [entry["url"] for entry in self._entries() if entry["id"] == replica]
        if not urls:
            return 0
        count = sum(worker["load"] for worker in self._workers() if worker["url"] in urls)
        self._forget_those_that_left()
        return int(count)

    def in_use(self) -> set[str]:
        """The URLs of the guards to which it sends new requests."""
        return {worker["url"] for worker in self._workers() if worker["is_healthy"] and _is_routed(worker)}

    def request(self, path: str, body: Any = None, timeout_seconds: float = 10) -> web.Reply:
        if not (ports := self._ports()):
            return web.Reply(0, "this gateway has no router")
        url = f"http://127.0.0.1:{ports[0]}{path}"
        return web.request(url, body, guard_headers(self.node), timeout_seconds)

    @property
    def metrics_url(self) -> str:
        return f"http://127.0.0.1:{self._ports()[1]}/metrics"

    def _workers(self) -> list[WorkerEntry]:
        """What the router itself says of each replica. Nothing if it does not run."""
        reply = self.request("/workers")
        return list(json.loads(reply.text)["workers"]) if reply.status == 200 else []

    def _entries(self) -> list[WorkerEntry]:
        return list((read_json(self.file) or workers_document([]))["workers"])

    def _write(self, entries: list[WorkerEntry]) -> None:
        if entries != self._entries():
            write_json(self.file, workers_document(entries))

    def _forget_those_that_left(self) -> None:
        busy = {worker["url"] for worker in self._workers() if worker["load"]}
        self._write([entry for entry in self._entries() if _is_routed(entry) or entry["url"] in busy])

    def _ports(self) -> list[int]:
        settings = self.node.deployment["gateway"]
        if settings and "router_port" in settings:
            return router_ports(settings["router_port"], self.name)
        return []


def _is_routed(worker: WorkerEntry) -> bool:
    return bool(worker.get("model_id") != LEAVING)
