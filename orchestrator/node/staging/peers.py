"""Copying from other nodes' jobs."""

from __future__ import annotations

import hmac
import json
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any, cast

from orchestrator.node.staging.chain import Link, Orders, Peer, peers_in
from orchestrator.node.staging.parts import Part
from orchestrator.node.staging.progress import HubFault, JobProgress
from orchestrator.node.staging.serving import HOLD_SECONDS, signature
from orchestrator.node.system.files import read_document
from orchestrator.spec.digest import digest
from orchestrator.spec.listing import Files, flaw

BLOCK_BYTES = 256 << 10
# A peer that has answered before is given up after this long; its job may only be restarting.
LOST_SECONDS = 15
MAX_LISTING_BYTES = 16 << 20
MAX_SETBACKS = 4
NETWORK_ERRORS = (OSError, HTTPException)


class Peers:
    def __init__(self, orders_path: Path, weights_id: str, progress: JobProgress, stall_seconds: int) -> None:
        self._path, self._weights_id, self._progress = orders_path, weights_id, progress
        self._lost_seconds = max(HOLD_SECONDS + 2, min(stall_seconds, LOST_SECONDS))
        self._document: dict[str, Any] = {}
        self.refresh()

    def refresh(self) -> None:
        """Take the new orders and password of a run that attaches, and give every peer a new chance."""
        document = read_document(self._path)
        if document and document != self._document:
            self._heard: set[str] = set()
            self._lost: set[str] = set()
            self.since = time.monotonic()
            self._document = document

    @property
    def orders(self) -> Orders:
        return cast(Orders, self._document["orders"])

    @property
    def run(self) -> str:
        """Names this run on every node of it."""
        return digest(self._document["password"])

    def password(self) -> str:
        return f"{self._document['password']} {self._weights_id}"

    def remind(self) -> None:
        """Keep the peers that may yet be needed from going idle."""
        for peer in peers_in(self.orders):
            if peer["host"] not in self._lost:
                threading.Thread(target=self._greet, args=(peer,), daemon=True).start()

    def _greet(self, peer: Peer) -> None:
        with suppress(*NETWORK_ERRORS), closing(self._request(peer, "/alive", 0, HOLD_SECONDS)) as response:
            if response.status != 401:
                self._heard.add(peer["host"])

    def _link(self, key: str) -> Link:
        return self.orders["links"].get(key) or Link(place=0, upstream=[], others=[])

    def listing(self, key: str) -> Files | None:
        for peer in self._link(key)["upstream"]:
            if (files := self.signed(peer, f"/listings/{key}")) and not flaw(files):
                return cast(Files, files)
        return None

    def signed(self, peer: Peer, path: str) -> dict[str, Any] | None:
        """A peer's document, if it is signed with this run's password."""
        if response := self.ask(peer, path):
            with suppress(ValueError, *NETWORK_ERRORS), closing(response):
                body = response.read(MAX_LISTING_BYTES).decode()
                signed = response.headers.get("Signature", "").encode(errors="replace")
                if hmac.compare_digest(signed, signature(self.password(), body).encode()):
                    return dict(json.loads(body))
        return None

    def fetch(self, key: str, part: Part) -> bool:
        """Whether some peer gave the whole file."""
        routes = [(peer, "files") for peer in self._link(key)["upstream"]]
        routes += [(peer, "finished") for peer in self._link(key)["others"]]
        return any(self._fetch_from(peer, f"/{kind}/{key}/{part.checksum}", part) for peer, kind in routes)

    def _fetch_from(self, peer: Peer, path: str, part: Part) -> bool:
        setbacks, buffer = 0, memoryview(bytearray(BLOCK_BYTES))
        while setbacks < MAX_SETBACKS and (response := self.ask(peer, path, part.have)):
            start = part.have
            self._progress.show(f"copying from {peer['host']}")
            with suppress(*NETWORK_ERRORS), closing(response):
                while length := response.readinto(buffer):
                    part.write(buffer[:length], "peers")
            if not part.is_full:
                setbacks += 1 if part.have == start else 0
            elif part.settle():
                return True
            elif start == 0:
                # It sends the last byte only of a file that it has verified, so its disk has changed since.
                self._progress.note(f"{peer['host']} sent a damaged {part.name}")
                self._progress.suspect(peer["host"])
                break
            else:
                setbacks += 1
        return False

    def ask(self, peer: Peer, path: str, offset: int = 0, quiet_seconds: float = 0) -> HTTPResponse | None:
        """Ask a peer, and wait for as long as it says "not yet". None if it has nothing or is lost."""
        host, heard_at = peer["host"], time.monotonic()
        while host not in self._lost:
            self._progress.pause(0)
            try:
                response = self._request(peer, path, offset, quiet_seconds or self._lost_seconds)
                if response.status in (200, 206):
                    self._heard.add(host)
                    return response
                with closing(response):
                    body = response.read(MAX_LISTING_BYTES)
                status, reason = response.status, f"HTTP {response.status}"
            except NETWORK_ERRORS as error:
                status, reason = 0, getattr(error, "strerror", None) or str(error)
            if status == 502 and not path.startswith("/finished/"):
                finding = json.loads(body)
                raise HubFault(finding["code"], finding["message"], finding["fix"], finding["detail"])
            if status in (410, 416, 502):
                self._heard.add(host)
                return None
            if status == 202:
                self._heard.add(host)
                heard_at = time.monotonic()
                continue
            if time.monotonic() >= self._deadline(host, heard_at, status):
                self._lost.add(host)
                self._progress.note(f"did without {host}, at {peer['address']} port {peer['port']}: {reason}")
            self._progress.pause(0.1)
        return None

    def _deadline(self, host: str, silent_since: float, status: int) -> float:
        patience = self.orders["patience_seconds"]
        if host not in self._heard:
            return self.since + patience
        # A refused password means that a new run has reached only one of the two so far.
        return silent_since + (patience if status == 401 else self._lost_seconds)

    def _request(self, peer: Peer, path: str, offset: int, timeout_seconds: float) -> HTTPResponse:
        headers = {"Authorization": f"Bearer {signature(self.password(), path)}"}
        if offset:
            headers["Range"] = f"bytes={offset}-"
        connection = HTTPConnection(peer["address"], peer["port"], timeout=timeout_seconds)
        # The reply is HTTP/1.0, so the socket passes to the response and closes with it.
        connection.request("GET", path, headers=headers)
        return connection.getresponse()
