"""The images that Docker has."""

from __future__ import annotations

import json
from typing import Any, Mapping

from orchestrator.node.runtimes.interface import LocalImage
from orchestrator.node.system.commands import run
from orchestrator.spec.findings import Fault

# No registry can have this name, so Docker never fetches a stranger's image under it.
_ADOPTED = "m3deploy.invalid/pinned"
# With its layers, these make up all that an image does in a container.
_SETTINGS = ("Entrypoint", "Cmd", "Env", "User", "WorkingDir", "Volumes", "StopSignal", "Labels")


def names(reference: str) -> list[str]:
    """What Docker may know an image by: the reference, and if that is pinned, the tag that `adopt` gives."""
    algorithm, _, pin = reference.rpartition("@")[2].partition(":")
    return [reference, f"{_ADOPTED}:{pin}"] if algorithm == "sha256" else [reference]


def inspect(reference: str) -> LocalImage | None:
    for found in _described(names(reference)):
        return LocalImage(found["Id"], found["RepoTags"] or [], found["RepoDigests"] or [], found["Size"])
    return None


def resolve(reference: str) -> str:
    """The name to run an image by. It must be here: `--pull=never` came only with Docker 20.10."""
    image = inspect(reference)
    if image is None:
        fix = "See that Docker runs, and run `m3deploy stage`."
        raise Fault("image-not-found", f"Docker does not have {reference}", fix)
    return next((name for name in names(reference) if name in image.tags), reference)


def adopt(reference: str, configuration: Mapping[str, Any]) -> None:
    """Let a pinned reference stand for the loaded image that has this configuration, if there is one.

    The classic store's id is the configuration's digest. The containerd store's is that of a manifest, which
    depends on how the archive was written, and nothing there shows the configuration's digest.
    """
    wanted = _essence(
        configuration["architecture"], configuration["rootfs"]["diff_ids"], configuration.get("config")
    )
    for found in _described(sorted(set(present().values()))):
        if _essence(found["Architecture"], found["RootFS"].get("Layers"), found.get("Config")) == wanted:
            tag(found["Id"], names(reference)[-1])
            return


def was_loaded(reference: str) -> bool:
    """Whether Docker has the image, and not from a registry."""
    image = inspect(reference)
    return image is not None and (reference.startswith("sha256:") or names(reference)[-1] in image.tags)


def configuration(reference: str) -> dict[str, Any]:
    """As much of an image's configuration as `adopt` needs on another node."""
    for found in _described(names(reference)):
        rootfs = {"diff_ids": found["RootFS"].get("Layers")}
        return {"architecture": found["Architecture"], "rootfs": rootfs, "config": found.get("Config")}
    return {}


def present() -> dict[str, str]:
    """The id of every image that Docker has, by each tag and by that id itself."""
    columns = "{{.ID}} {{.Repository}}:{{.Tag}}"
    result = run(["docker", "images", "--all", "--no-trunc", "--format", columns])
    if not result.ok:
        raise docker_down(result.err)
    rows = [line.split() for line in result.out.splitlines()]
    return {name: row[0] for row in rows for name in row if "<none>" not in name}


def docker_down(said: str) -> Fault:
    fix = "Start Docker, and let this account use it: the docker group, or ssh.become: true."
    return Fault("docker-down", "Docker does not answer", fix, said)


def tag(image_id: str, name: str) -> None:
    run(["docker", "tag", image_id, name])


def remove(image: LocalImage) -> str | None:
    """Remove an image. Returns Docker's words if it refuses, as for one that another is built on."""
    # By id, Docker removes only an image with a single tag.
    targets = image.tags if len(image.tags) > 1 else [image.id]
    result = run(["docker", "image", "rm", "--no-prune", "--", *targets], 600)
    return (result.err.strip() or "Docker kept it") if inspect(image.id) else None


def _described(references: list[str]) -> list[dict[str, Any]]:
    """Those of these that Docker has."""
    listing = run(["docker", "image", "inspect", "--", *references]).out if references else ""
    return list(json.loads(listing.strip() or "[]"))


def _essence(architecture: str, layers: list[str] | None, settings: Mapping[str, Any] | None) -> list[object]:
    return [architecture, layers or [], *((settings or {}).get(key) or None for key in _SETTINGS)]
