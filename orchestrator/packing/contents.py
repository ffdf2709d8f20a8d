"""What a pack holds for a profile: all that its lock pins on a hub or in a registry."""

from typing import NamedTuple

from orchestrator.findings import Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resolve import checkpoints
from orchestrator.spec.staging import CheckpointSpec


class PackContents(NamedTuple):
    # Each with the pool whose settings reach it. Images are named by their digests.
    checkpoints: list[tuple[CheckpointSpec, LoadedProfile]]
    images: dict[str, LoadedProfile]
    # The folders, archives and images that the profile expects to find on the nodes.
    left_out: list[str]


def contents(loaded: LoadedProfile) -> PackContents:
    """What a pack must hold. Refuses a profile that a pack cannot supply, or whose bytes no lock pins."""
    weights = {}
    images = {}
    left_out = []
    for pool in loaded.pools:
        _require_containers(pool)
    checkpoints.require_pins(loaded)
    for pool in loaded.pools:
        staging = checkpoints.staging(pool)
        for checkpoint in checkpoints.pool_checkpoints(pool, staging["root"], token=None):
            if not checkpoint["repo"]:
                left_out.append(checkpoint["source"] or checkpoint["folder"])
            elif checkpoint["files"]:
                weights[checkpoint["folder"]] = (checkpoint, pool)
            else:
                raise _unlocked(pool, checkpoint["repo"])
        for reference in checkpoints.images(pool).values():
            if "@" in (image := checkpoints.pinned_image(pool, reference)):
                images[image] = pool
            else:
                left_out.append(staging["archives"].get(image, reference))
    return PackContents(list(weights.values()), images, sorted(set(left_out)))


def _unlocked(pool: LoadedProfile, repo: str) -> Refusal:
    message = f"a pack is checked against a lock, and no lock has the hashes of {repo}"
    fix = "Run `m3deploy lock` where the hub can be reached, and keep the lock beside the profile."
    return Refusal(pool.finding("unpinned-revision", "model", message, fix))


def _require_containers(pool: LoadedProfile) -> None:
    if pool.profile.engine.runtime == "process":
        message = "a pack cannot hold engine.packages, whose wheels depend on each node's Python and libc"
        fix = (
            "Run the engine from an image, with engine.runtime: docker. Or give the nodes a package "
            "mirror or engine.find_links, and the weights as model.source."
        )
        raise Refusal(pool.finding("cannot-pack", "engine.runtime", message, fix))
