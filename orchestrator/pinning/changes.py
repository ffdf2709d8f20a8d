"""What a new lock pins, beside the old one."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.profile.lockfile import Lock, WeightsPin
from orchestrator.spec.listing import total_bytes
from orchestrator.spec.text import size_text


class PinChange(NamedTuple):
    what: str
    # new, kept, changed or removed
    state: str
    pin: str


class Pinned(NamedTuple):
    # "parent", "model", "engine image" and so on. A lock may have several of each.
    what: str
    key: str
    content: object
    text: str


def entries(before: Lock | None, after: Lock) -> Iterator[PinChange]:
    old, new = pins_of(before) if before else [], pins_of(after)
    old_by_key, new_keys = {pin.key: pin for pin in old}, {pin.key for pin in new}
    gone = [pin for pin in old if pin.key not in new_keys]
    weights = {pin.key: pin for pin in after.weights}
    for pin in new:
        earlier = old_by_key.get(pin.key) or next((other for other in gone if other.what == pin.what), None)
        gone = [other for other in gone if other is not earlier]
        state = "new" if earlier is None else "kept" if earlier.content == pin.content else "changed"
        difference = ""
        if before and state == "changed" and pin.key in weights:
            difference = f"; {_difference(before, weights[pin.key])}"
        yield PinChange(pin.what, state, pin.text + difference)
    yield from (PinChange(pin.what, "removed", pin.text) for pin in gone)


def pins_of(lock: Lock) -> list[Pinned]:
    pins = [Pinned("parent", name, (name, parent.plain()), name) for name, parent in lock.parents.items()]
    for pin in lock.weights:
        name = f"{pin.origin.repo or pin.origin.source or pin.origin.path} at {pin.commit or 'these hashes'}"
        name += f", a copy of {pin.copy_of}" if pin.copy_of else ""
        size = f"{len(pin.files)} files, {size_text(total_bytes(pin.files))}"
        pins.append(Pinned(pin.origin.role, pin.key, (pin.commit, pin.files), f"{name} ({size})"))
    for image in lock.images:
        where = f" from {image.archive}" if image.archive else ""
        name = image.reference.partition("@")[0]
        text = f"{name} with id {image.digest}{where}" if image.is_id else f"{name}@{image.digest}{where}"
        pins.append(Pinned(f"{image.role} image", image.key, image.digest, text))
    return pins


def _difference(before: Lock, after: WeightsPin) -> str:
    known = {checksum for pin in before.weights for _, checksum in pin.files.values()}
    fresh = {path: entry for path, entry in after.files.items() if entry[1] not in known}
    return f"{size_text(total_bytes(fresh))} of it new"
