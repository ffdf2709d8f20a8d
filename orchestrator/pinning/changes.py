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


def entries(before: Lock | None, after: Lock) -> Iterator[PinChange]:
    old, new = _pins(before) if before else {}, _pins(after)
    for what, (identity, text) in new.items():
        state = "new" if what not in old else "kept" if old[what][0] == identity else "changed"
        if before and state == "changed" and what in after.weights:
            text += f"; {_difference(before.weights[what], after.weights[what])}"
        yield PinChange(what, state, text)
    yield from (PinChange(what, "removed", text) for what, (_, text) in old.items() if what not in new)


def _pins(lock: Lock) -> dict[str, tuple[object, str]]:
    pins: dict[str, tuple[object, str]] = {}
    if lock.parent:
        pins["parent"] = ((lock.parent[0], lock.parent[1].plain()), lock.parent[0])
    for role, pin in lock.weights.items():
        name = f"{pin.origin.repo or pin.origin.source or pin.origin.path} at {pin.commit or 'these hashes'}"
        name += f", a copy of {pin.copy_of}" if pin.copy_of else ""
        size = f"{len(pin.files)} files, {size_text(total_bytes(pin.files))}"
        pins[role] = ((pin.commit, pin.files), f"{name} ({size})")
    for role, image in lock.images.items():
        where = f" from {image.archive}" if image.archive else ""
        name = image.reference.partition("@")[0]
        pins[f"{role} image"] = (
            image.digest,
            f"{name}{' with id ' if image.is_id else '@'}{image.digest}{where}",
        )
    return pins


def _difference(before: WeightsPin, after: WeightsPin) -> str:
    known = {checksum for _, checksum in before.files.values()}
    fresh = {path: entry for path, entry in after.files.items() if entry[1] not in known}
    return f"{size_text(total_bytes(fresh))} of it new"
