"""Which pins a `lock` starts from: all of the old ones, some of them, or another lock's."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal, did_you_mean
from orchestrator.pinning.changes import pins_of
from orchestrator.profile.layers import read_disk, read_text
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import MAX_BYTES, Lock, parse_lock
from orchestrator.profile.pins import image_pin, weights_origins, weights_pin
from orchestrator.profile.source import Position
from orchestrator.resolve.checkpoints import images


class NamedPin(NamedTuple):
    # The first pool that uses it.
    pool: LoadedProfile
    role: str
    # The image as the profile writes it. None for weights.
    reference: str | None


def named_pins(loaded: LoadedProfile) -> dict[str, NamedPin]:
    """A profile's weights and images by name: the role, or POOL.ROLE where pools differ in it."""
    found: dict[object, NamedPin] = {}
    for pool in loaded.pools:
        for role, origin in weights_origins(pool).items():
            found.setdefault(origin, NamedPin(pool, role, None))
        for role, reference in images(pool).items():
            found.setdefault((role, reference), NamedPin(pool, role, reference))
    roles = Counter(pin.role for pin in found.values())
    return {
        pin.role if roles[pin.role] == 1 else f"{pin.pool.pool}.{pin.role}": pin for pin in found.values()
    }


def without(lock: Lock, loaded: LoadedProfile, names: Collection[str]) -> Lock:
    """The lock without these pins, so that they are made anew. A bundled parent goes by its own name."""
    named = named_pins(loaded)
    known = [*named, *lock.parents]
    for name in names:
        if name not in known:
            fix = did_you_mean(name, known, f"Its pins are {', '.join(known)}.")
            raise Refusal(Finding("invalid-value", f"--update {name} names no pin of this profile", fix))
    chosen = [named[name] for name in names if name in named]
    weights = [weights_pin(pin.pool, pin.role) for pin in chosen if not pin.reference]
    pinned_images = [image_pin(pin.pool, pin.reference) for pin in chosen if pin.reference]
    defaults = {key for pin in chosen if pin.role == "engine" for key in pin.pool.default_release}
    return lock._replace(
        parents={name: parent for name, parent in lock.parents.items() if name not in names},
        weights=[pin for pin in lock.weights if pin not in weights],
        images=[pin for pin in lock.images if pin not in pinned_images],
        defaults={key: release for key, release in lock.defaults.items() if key not in defaults},
    )


def read_other(path: Path) -> Lock:
    """Read the lock that --from names. A profile stands for the lock beside it."""
    path = path.with_suffix(".lock") if path.suffix in (".yaml", ".yml") else path
    return parse_lock(read_text(path, Position("--from"), read_disk, MAX_BYTES), path)


def overlaid(lock: Lock, other: Lock) -> Lock:
    """The lock with another's pins in place of its own."""
    return lock._replace(
        parents=lock.parents | other.parents,
        weights=list({pin.key: pin for pin in [*lock.weights, *other.weights]}.values()),
        images=list({pin.key: pin for pin in [*lock.images, *other.images]}.values()),
        defaults=lock.defaults | other.defaults,
    )


def require_promoted(lock: Lock, other: Lock) -> None:
    """Refuse a lock that has one checkpoint or image where `other` has another.

    What only one of the two has at all, such as a gateway or a further pool, is no difference.
    """
    own, theirs = pins_of(lock), pins_of(other)
    left_behind = {pin.what: pin for pin in theirs if pin.content not in [each.content for each in own]}
    fix = "Name the same in both profiles first. --from takes the pins, and changes no setting."
    findings = [
        Finding("not-promoted", f"{other.path} pins {tried.text}, but this profile asks for {pin.text}", fix)
        for pin in own
        if pin.what != "parent"
        and pin.content not in [each.content for each in theirs]
        and (tried := left_behind.get(pin.what))
    ]
    if findings:
        raise Refusal(*findings)
