"""What every operation on a node is given."""

from __future__ import annotations

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Mapping, cast

from orchestrator.spec import layout, placeholders
from orchestrator.spec.containers import ContainerRuntime
from orchestrator.spec.deployment import (
    DeploymentSpec,
    HostSpec,
    PoolSpec,
    part_of,
    pool_names,
    pool_of,
    pools_on,
)
from orchestrator.spec.server import ServerSpec, common_runtime
from orchestrator.spec.upgrade import upgraded


def state_root() -> Path:
    """The machine-wide folder if this account can write it, else the account's own."""
    if os.geteuid() == 0 or os.access(layout.SYSTEM_STATE, os.W_OK):
        return Path(layout.SYSTEM_STATE)
    return Path.home() / ".local/state/m3deploy"


class Node:
    def __init__(
        self,
        name: str,
        files: Mapping[str, str],
        token: str | None = None,
        code: Mapping[str, str] | None = None,
        root: Path | None = None,
    ) -> None:
        self.name = name
        # The source of `node` and `spec`, for whatever must outlive the session.
        self.code = code or {}
        # This host's share of a bundle: deployment.json, host.json and its servers' files.
        self.files = files
        # Proof of holding the deployment's lock; None when the bundle runs alone.
        self.token = token
        # Another account's, if given.
        self.root = root or state_root()
        self.folder = self.path(layout.deployment_folder(name))

    @cached_property
    def deployment(self) -> DeploymentSpec:
        return upgraded(json.loads(self.files["deployment.json"]))

    @cached_property
    def host(self) -> HostSpec:
        return cast(HostSpec, json.loads(self.files["host.json"]))

    def hold_lock(self, token: str) -> None:
        """Make the session's later operations those of the lock's holder."""
        self.token = token

    def server(self, name: str) -> ServerSpec:
        return next(server for server in self.host["servers"] if server["name"] == name)

    @property
    def container_runtime(self) -> ContainerRuntime:
        return common_runtime(self.host["servers"])

    @property
    def pools(self) -> list[str]:
        return pools_on(self.deployment, self.host)

    @property
    def pool(self) -> PoolSpec:
        """The pool of a node that `in_pool` or `beside` has narrowed to one."""
        (name,) = self.pools
        return self.deployment["pools"][name]

    def pool_of(self, server: str) -> PoolSpec:
        return pool_of(self.deployment, self.server(server)["replica"])

    def in_pool(self, pool: str) -> Node:
        """This node as if it ran only that pool's servers."""
        return self.with_files(
            {**self.files, "host.json": json.dumps(part_of(self.deployment, self.host, pool))}
        )

    def beside(self, server: str) -> Node:
        """As `in_pool`, for a server's pool."""
        return self.in_pool(pool_names(self.deployment)[self.server(server)["replica"]])

    def with_files(self, files: Mapping[str, str]) -> Node:
        return Node(self.name, files, self.token, self.code, self.root)

    def path(self, text: str) -> Path:
        """A path from a spec, as it is on this node."""
        return Path(placeholders.fill(text, {"state": str(self.root), "arch": os.uname().machine}))

    def secret(self, name: str) -> str | None:
        """A delivered secret's file content."""
        try:
            return self.path(layout.secret_path(self.name, name)).read_text(encoding="utf-8")
        except FileNotFoundError:
            return None
