"""Where `lock` looks for a folder or an archive: on this machine first, and then on the nodes."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache

from orchestrator.findings import Refusal
from orchestrator.node.staging import describe
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import Call, Result
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.remote.cluster import Cluster, finding
from orchestrator.spec.findings import Fault
from orchestrator.spec.listing import Files
from orchestrator.spec.staging import ArchivedImage

HASH_SECONDS = 24 * 3600


class LocalAndNodeDisks:
    def __init__(
        self,
        loaded: LoadedProfile,
        reading: Callable[[], AbstractContextManager[Cluster]],
        say: Callable[[str], None],
    ) -> None:
        # A folder is read twice, which is said once.
        self._loaded = loaded
        self._reading = reading
        self._say = cache(say)

    def folder(self, path: str, role: str, include: list[str], like: dict[str, str]) -> Files | None:
        """A folder's files, hashed as in `like`. None if the path exists nowhere."""
        return self._where_it_exists(describe.folder.given(path, role, include, like))

    def contents(self, path: str, names: list[str]) -> dict[str, bytes]:
        """Those of a folder's files that can be read."""
        found = self._where_it_exists(describe.contents.given(path, names)) or {}
        return {name: text.encode("latin-1") for name, text in found.items()}

    def archive(self, path: str) -> dict[str, ArchivedImage] | None:
        """Each image in an archive, by id. None if the path exists nowhere."""
        return self._where_it_exists(describe.archive.given(path))

    def _where_it_exists(self, call: Call[Result]) -> Result | None:
        path = call.args["path"]
        if os.path.exists(path):
            self._say(f"Reading {path} on this machine")
            try:
                return call.here(Node(self._loaded.profile.name, files={}))
            except Fault as fault:
                raise Refusal(finding("this machine", fault.finding)) from None
        if not self._loaded.has_nodes:
            return None
        with self._reading() as cluster:
            present = cluster.call(describe.exists.given(path))
            host = next((host for host in cluster.hosts if present[host]), None)
            if host is None:
                return None
            self._say(f"Reading {path} on {host}")
            return cluster.one(host, call, HASH_SECONDS)

    def image_id(self, reference: str) -> str | None:
        """The id of an image that a node has loaded."""
        if not self._loaded.has_nodes:
            return None
        in_use: set[str] = {pool.profile.engine.runtime for pool in self._loaded.pools}
        with self._reading() as cluster:
            found = cluster.call(describe.image_id.given(reference, sorted(in_use - {"process"})))
            return next((found[host] for host in cluster.hosts if found[host]), None)
