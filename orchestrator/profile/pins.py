"""Which of a lock's pins still hold for its profile."""

from dataclasses import replace

from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import ImagePin, WeightsOrigin, WeightsPin
from orchestrator.spec.staging import adapter_role


def weights_origins(loaded: LoadedProfile) -> dict[str, WeightsOrigin]:
    """Where the weights come from, by role. A folder wins over a repository, which a parent may name."""
    model, speculative = loaded.profile.model, loaded.profile.serving.speculative
    include = tuple(model.include)
    if model.path or model.source:
        origins = {"model": WeightsOrigin(path=model.path, source=model.source, include=include)}
    else:
        origins = {"model": WeightsOrigin(model.hub, model.repo, model.revision, include=include)}
    if speculative and speculative.source:
        origins["draft"] = WeightsOrigin(source=speculative.source, role="draft")
    elif speculative and speculative.draft.startswith("/"):
        origins["draft"] = WeightsOrigin(path=speculative.draft.rstrip("/"), role="draft")
    elif speculative:
        origins["draft"] = WeightsOrigin(model.hub, speculative.draft, speculative.revision, role="draft")
    for name, adapter in sorted(loaded.profile.serving.adapters.items()):
        role = adapter_role(name)
        if adapter.path or adapter.source:
            origins[role] = WeightsOrigin(path=adapter.path, source=adapter.source, role=role)
        else:
            origins[role] = WeightsOrigin(model.hub, adapter.repo, adapter.revision, role=role)
    return origins


def weights_pin(loaded: LoadedProfile, role: str) -> WeightsPin | None:
    """The lock's pin, if it is still for what the profile asks."""
    origin, pins = weights_origins(loaded).get(role), loaded.lock.weights if loaded.lock else []
    as_written = (pin for pin in pins if pin.origin == origin)
    # The locked commit may since have been written into the profile.
    by_commit = (pin for pin in pins if pin.commit and replace(pin.origin, revision=pin.commit) == origin)
    return next(as_written, None) or next(by_commit, None)


def adapter_pins(loaded: LoadedProfile) -> dict[str, WeightsPin | None]:
    return {name: weights_pin(loaded, adapter_role(name)) for name in sorted(loaded.profile.serving.adapters)}


def image_pin(loaded: LoadedProfile, reference: str) -> ImagePin | None:
    for pin in loaded.lock.images if loaded.lock else ():
        is_same = reference in (pin.reference, f"{pin.reference}@{pin.digest}")
        if is_same and pin.archive in (None, *loaded.profile.storage.image_archives):
            return pin
    return None
