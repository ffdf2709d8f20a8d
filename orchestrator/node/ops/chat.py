"""A client for one replica, through the gateway where there is one."""

from __future__ import annotations

import json
import socket
from contextlib import closing, contextmanager
from http.client import HTTPException, HTTPResponse
from typing import Any, Iterator, Sequence

from orchestrator.node.gateway import client, ops
from orchestrator.node.ops.listeners import Listener
from orchestrator.node.servers.engine import EngineClient
from orchestrator.node.system.context import Node
from orchestrator.spec import gateway


class CheckFailure(Exception):
    """Why a check has failed."""


class Chat:
    def __init__(
        self,
        node: Node,
        listener: Listener,
        replica: str,
        timeout_seconds: float,
        answerers: Sequence[str] = (),
    ) -> None:
        """`answerers` are the replicas that may answer instead, if a router chooses among them."""
        self.listener, self.timeout_seconds = listener, timeout_seconds
        self.through_gateway = listener["role"] == "gateway"
        self.answerers = answerers or [replica]
        # What every request carries, and what a client's key adds.
        self.headers = {"Content-Type": "application/json"}
        if self.through_gateway:
            self.headers.update(ops.pinned_to(node, replica))
            files = filter(gateway.holds_client_keys, node.deployment["secrets"])
            keys = [key for file in files for key in gateway.listed_keys(node.secret(file) or "")]
            self.key = {"X-Api-Key": keys[0]} if keys else {}
        else:
            self.key = EngineClient(node, listener["server"]).headers

    @contextmanager
    def open(self, path: str, body: Any = None, with_key: bool = True) -> Iterator[HTTPResponse]:
        place = self.listener
        connection = client.connection(place["address"], place["port"], place["secure"], self.timeout_seconds)
        headers = {**self.headers, **(self.key if with_key else {})}
        try:
            with closing(connection):
                connection.request(
                    "POST" if body else "GET", path, body and json.dumps(body).encode(), headers
                )
                yield connection.getresponse()
        except socket.timeout:
            raise CheckFailure(f"no answer in {self.timeout_seconds:g} s") from None
        except (OSError, HTTPException) as error:
            raise CheckFailure(f"the connection failed: {error!r}") from None

    @contextmanager
    def answer(self, path: str, body: Any = None) -> Iterator[HTTPResponse]:
        with self.open(path, body) as response:
            if response.status != 200:
                raise CheckFailure(f"HTTP {response.status}: {response.read(300).decode(errors='replace')}")
            if self.through_gateway and response.getheader(gateway.REPLICA_HEADER) not in self.answerers:
                raise CheckFailure("the gateway does not route to this replica")
            yield response

    def complete(self, path: str, request: dict[str, Any] | None = None) -> Any:
        with self.answer(path, request) as response:
            return json.load(response)
