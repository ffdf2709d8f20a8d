"""The images that Docker has."""

from __future__ import annotations

import json

from orchestrator.node.runtimes.interface import LocalImage
from orchestrator.node.system.commands import run
from orchestrator.spec.findings import Fault


def inspect(reference: str) -> LocalImage | None:
    result = run(["docker", "image", "inspect", "--", reference])
    if not result.ok:
        return None
    (found,) = json.loads(result.out)
    return LocalImage(found["Id"], found["RepoTags"] or [], found["RepoDigests"] or [], found["Size"])


def present() -> dict[str, str]:
    """The id of every image that Docker has, by each tag and by that id itself."""
    columns = "{{.ID}} {{.Repository}}:{{.Tag}}"
    result = run(["docker", "images", "--all", "--no-trunc", "--format", columns])
    if not result.ok:
        fix = "Start Docker, and let this account use it: the docker group, or ssh.become: true."
        raise Fault("docker-down", "Docker does not answer", fix, result.err)
    rows = [line.split() for line in result.out.splitlines()]
    return {name: row[0] for row in rows for name in row if "<none>" not in name}


def tag(image_id: str, name: str) -> None:
    run(["docker", "tag", image_id, name])


def remove(image: LocalImage) -> str | None:
    """Returns Docker's words if it refuses, as it does for an image that another is built on."""
    # By id, Docker removes only an image with a single tag.
    names = image.tags if len(image.tags) > 1 else [image.id]
    result = run(["docker", "image", "rm", "--no-prune", "--", *names], 600)
    return (result.err.strip() or "Docker kept it") if inspect(image.id) else None
