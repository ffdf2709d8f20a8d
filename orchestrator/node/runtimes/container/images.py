"""The images that Docker or Podman has."""

from __future__ import annotations

import json
from typing import Any, Mapping

from orchestrator.node.runtimes.container import docker_socket
from orchestrator.node.runtimes.interface import LocalImage
from orchestrator.node.system.commands import run
from orchestrator.spec.containers import ContainerRuntime, registry_of
from orchestrator.spec.findings import Fault

# No registry can have this name, so a stranger's image is never fetched under it.
_ADOPTED = "m3deploy.invalid/pinned"
# With its layers, these make up all that an image does in a container.
_SETTINGS = ("Entrypoint", "Cmd", "Env", "User", "WorkingDir", "Volumes", "StopSignal", "Labels")


class Images:
    def __init__(self, runtime: ContainerRuntime) -> None:
        self.runtime = runtime

    def inspect(self, reference: str) -> LocalImage | None:
        for found in self.described(names(reference)):
            tags, digests = found["RepoTags"] or [], found["RepoDigests"] or []
            return LocalImage(self.runtime, full_id(found["Id"]), tags, digests, found["Size"])
        return None

    def resolve(self, reference: str) -> str:
        """The name to run an image by. It must be here: `--pull=never` came only with Docker 20.10."""
        image = self.inspect(reference)
        if image is None:
            fix = f"See that {self.runtime.title} works, and run `m3deploy stage`."
            raise Fault("image-not-found", f"{self.runtime.title} does not have {reference}", fix)
        return next((name for name in names(reference) if name in image.tags), reference)

    def adopt(self, reference: str, configuration: Mapping[str, Any]) -> None:
        """Let a pinned reference stand for the loaded image that has this configuration, if there is one.

        An image's id is usually the configuration's digest. In Docker's containerd store it is that of a
        manifest, which depends on how the archive was written, and nothing shows the configuration's digest.
        """
        wanted = _essence(
            configuration["architecture"], configuration["rootfs"]["diff_ids"], configuration.get("config")
        )
        for found in self.described(sorted(set(self.present().values()))):
            if _essence(found["Architecture"], found["RootFS"].get("Layers"), found.get("Config")) == wanted:
                self.tag(found["Id"], names(reference)[-1])
                return

    def was_loaded(self, reference: str) -> bool:
        """Whether the image is here, and did not come from a registry."""
        image = self.inspect(reference)
        return image is not None and (reference.startswith("sha256:") or names(reference)[-1] in image.tags)

    def configuration(self, reference: str) -> dict[str, Any]:
        """As much of an image's configuration as `adopt` needs on another node."""
        for found in self.described(names(reference)):
            rootfs = {"diff_ids": found["RootFS"].get("Layers")}
            return {"architecture": found["Architecture"], "rootfs": rootfs, "config": found.get("Config")}
        return {}

    def present(self) -> dict[str, str]:
        """The id of every image, by each tag and by that id itself."""
        columns = "{{.ID}} {{.Repository}}:{{.Tag}}"
        result = run([self.runtime.name, "images", "--all", "--no-trunc", "--format", columns])
        if not result.ok:
            raise no_answer(self.runtime, result.err)
        rows = [line.split() for line in result.out.splitlines()]
        return {name: row[0] for row in rows for name in row if "<none>" not in name}

    def tag(self, image_id: str, name: str) -> None:
        run([self.runtime.name, "tag", image_id, name])

    def remove(self, image: LocalImage) -> str | None:
        """Remove an image. Returns the runtime's words if it refuses, as for one that another is built on."""
        # By id, only an image with a single tag is removed.
        targets = image.tags if len(image.tags) > 1 else [image.id]
        result = run([self.runtime.name, "image", "rm", "--no-prune", "--", *targets], 600)
        return (result.err.strip() or f"{self.runtime.title} kept it") if self.inspect(image.id) else None

    def described(self, references: list[str]) -> list[dict[str, Any]]:
        """What `image inspect` says of those of these that are here."""
        if self.runtime.has_daemon and (found := docker_socket.inspect("image", references)):
            return found
        listing = run([self.runtime.name, "image", "inspect", "--", *references]).out if references else ""
        return list(json.loads(listing.strip() or "[]"))


def names(reference: str) -> list[str]:
    """What an image may be known by: the reference, and if that is pinned, the tag that `adopt` gives."""
    algorithm, _, pin = reference.rpartition("@")[2].partition(":")
    return [reference, f"{_ADOPTED}:{pin}"] if algorithm == "sha256" else [reference]


def with_registry(reference: str) -> str:
    """A short name is Docker Hub's, as it was for `lock`. Podman would search its own list of registries."""
    registry = registry_of(reference)
    return reference if reference.startswith(f"{registry}/") else f"{registry}/{reference}"


def full_id(image_id: str) -> str:
    """Podman leaves out the algorithm."""
    return f"sha256:{image_id.rpartition(':')[2]}"


def no_answer(runtime: ContainerRuntime, said: str) -> Fault:
    return Fault(runtime.down_code, f"{runtime.title} does not answer", runtime.revive, said)


def _essence(architecture: str, layers: list[str] | None, settings: Mapping[str, Any] | None) -> list[object]:
    return [architecture, layers or [], *((settings or {}).get(key) or None for key in _SETTINGS)]
