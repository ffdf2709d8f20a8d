"""Stores and deployments in a temporary folder, staged by the node's own code from a local source."""

import hashlib
import json
import os
import threading
from types import SimpleNamespace

from orchestrator.node.ops import releases
from orchestrator.node.staging import claims, places, prune, uses
from orchestrator.node.staging.progress import JobProgress
from orchestrator.node.staging.store import MANIFEST, claims_folder
from orchestrator.node.staging.weights import Stager
from orchestrator.node.system.context import Node
from orchestrator.rollout import prune as command
from orchestrator.spec.digest import digest
from orchestrator.spec.prune import PruneOptions
from tests.lab.models import tiny_model
from tests.node.documents import release_files

NO_PEERS = SimpleNamespace(
    run="run", orders={"offline": False}, listing=lambda *_: None, fetch=lambda *_: False
)


class Site:
    """One machine whose homes, mounts and exports are files under `top`. It has no Docker."""

    def __init__(self, top, monkeypatch):
        self.top, self.store, self.state = top, top / "models", top / "state"
        self.store.mkdir()
        self.mount("ext4")
        monkeypatch.setenv("PATH", str(top / "no-programs"))
        monkeypatch.setenv("HOME", str(top / "home/me"))
        monkeypatch.setattr("os.fsync", lambda _: None)
        monkeypatch.setattr("pwd.getpwall", list)
        monkeypatch.setattr("orchestrator.spec.layout.SYSTEM_STATE", str(self.state))
        monkeypatch.setattr(uses, "HOMES", top / "home")
        monkeypatch.setattr(uses, "PROCESSES", top / "proc")
        monkeypatch.setattr(places, "MOUNTS", top / "mountinfo")
        monkeypatch.setattr(places, "EXPORTS", top / "etab")

    def mount(self, kind, root="/"):
        lines = [
            "1 0 8:1 / / rw - ext4 /dev/sda1 rw",
            f"2 1 8:2 {root} {self.store} rw shared:1 - {kind} x rw",
        ]
        (self.top / "mountinfo").write_text("\n".join(lines))

    def account(self, name):
        return self.top / "home" / name / ".local/state/m3deploy"

    def node(self, *checkpoints, name="demo", state=None, argv=(), mounts=()):
        staging = {"root": str(self.store), "caches": [], "stall_seconds": 5}
        container = {"image": "sha256:0", "mounts": [{"source": str(a), "target": b} for a, b in mounts]}
        server = {
            "role": "engine",
            "argv": list(map(str, argv)),
            "env": {},
            "container": container,
            "virtualenv": None,
        }
        release = digest([checkpoints, staging, server])
        files = release_files(checkpoints, server, name=name, release=release, members={}, staging=staging)
        return Node(name, files, root=state or self.state)

    def checkpoint(self, seed):
        """A commit of lab/tiny, whose files lie in a source folder."""
        contents = tiny_model(shard_bytes=64, seed=seed) | {"extra/notes.txt": b"notes"}
        source, commit = self.top / f"source-{seed}", hashlib.sha1(b"%d" % seed).hexdigest()
        for name, content in contents.items():
            if not (source / name).exists():
                write(source / name, content)
        files = {name: (len(it), f"sha256:{hashlib.sha256(it).hexdigest()}") for name, it in contents.items()}
        managed = {
            "managed": True,
            "token": None,
            "repo": "lab/tiny",
            "revision": commit,
            "files": files,
            "source": str(source),
        }
        return given(self.store / "lab--tiny" / commit) | managed

    def stage(self, seed, verify=False):
        """Stage a revision that no deployment needs yet, and return its folder."""
        checkpoint = self.checkpoint(seed)
        node = self.node(checkpoint)
        served = SimpleNamespace(stock=lambda *_: None, searched=threading.Event())
        Stager(node, node.pool["checkpoints"][0], served, NO_PEERS, JobProgress(), print).stage(verify)
        return node.path(checkpoint["folder"])

    def deploy(self, node, claim=True):
        releases.install(node)
        if claim:
            claims.claim_all(node)

    def prune(self, node=None, **flags):
        """What became of each folder, by the command's own steps."""
        node, options = node or self.node(), PruneOptions(rollback=False, shared=False) | flags
        items = command.judge({"gpu-01": prune.survey(node, options)}, options)
        prune.release(node, options)
        outcomes = prune.remove_revisions(node, [item.name for item in items if not item.kept_for], options)
        return {node.path(item.name): item.reason or outcomes[item.name] or "removed" for item in items}


def given(folder, **changes):
    """A checkpoint that is named by its path."""
    empty = dict.fromkeys(["repo", "revision", "total_bytes", "endpoint", "source", "files"])
    return (
        empty
        | {"role": "model", "folder": str(folder), "managed": False, "hub": "huggingface", "include": []}
        | changes
    )


def as_released(folder):
    """Leave a revision as m3deploy 0.1 did: no birth, and one claim by host name."""
    manifest = json.loads((folder / MANIFEST).read_text())
    del manifest["birth"]
    (folder / MANIFEST).write_text(json.dumps(manifest))
    for claim in claims_folder(folder).iterdir():
        claim.rename(claim.with_suffix(""))
    claims_folder(folder).chmod(0o755)


def write(path, content=b"mine"):
    """A new file, even where there was a hard link."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(content)


def contents(top):
    """Every file and link under it."""
    paths = (path for path in top.rglob("*") if path.is_symlink() or path.is_file())
    return {path: os.readlink(path) if path.is_symlink() else path.read_bytes() for path in paths}
