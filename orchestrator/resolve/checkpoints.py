"""The weights and images that a profile names, as its lock pins them."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from itertools import zip_longest

from orchestrator import catalog
from orchestrator.findings import Finding, Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import Lock, WeightsOrigin
from orchestrator.profile.pins import image_pin, weights_origins, weights_pin
from orchestrator.profile.schema.gateway import METER_IMAGE, ROUTER_IMAGE
from orchestrator.profile.schema.model import COMMIT, REPO
from orchestrator.spec.containers import registry_of
from orchestrator.spec.digest import digest
from orchestrator.spec.layout import repository_folder
from orchestrator.spec.listing import total_bytes
from orchestrator.spec.placeholders import STATE
from orchestrator.spec.staging import ADAPTER_PREFIX, UNPINNED, CheckpointSpec, RegistryLoginSpec, Staging

ENDPOINTS = {"huggingface": "https://huggingface.co", "modelscope": "https://modelscope.cn"}
DEFAULT_BRANCHES = {"huggingface": "main", "modelscope": "master"}
IMAGE_KEYS = {
    "engine": "engine.image",
    "gateway": "gateway.image",
    "meter": "gateway.meter_image",
    "router": "gateway.router_image",
}

_HOST = r"(?:[a-zA-Z0-9.-]+|\[[0-9a-fA-F:]+\])(?::\d+)?"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?:{_HOST}/)?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?(?:@sha256:[0-9a-f]{{64}})?"
)


def weights_key(role: str) -> str:
    """The section of a profile that names a checkpoint."""
    if role.startswith(ADAPTER_PREFIX):
        return f"serving.adapters.{role.removeprefix(ADAPTER_PREFIX)}"
    return "serving.speculative" if role == "draft" else "model"


def images(loaded: LoadedProfile) -> dict[str, str]:
    """The images by role, as the profile writes them."""
    engine, gateway = loaded.profile.engine, loaded.profile.gateway
    named = {"engine": engine.image, "gateway": gateway.image if gateway else None}
    if gateway and gateway.keys:
        named["meter"] = gateway.meter_image or METER_IMAGE
    if gateway and loaded.profile.role != "serve":
        named["router"] = gateway.router_image or ROUTER_IMAGE
    return {role: reference for role, reference in named.items() if reference and engine.runtime != "process"}


def pinned_image(loaded: LoadedProfile, reference: str) -> str:
    """The image that the nodes run: by the lock's digest, or as written if the lock has none."""
    pin = image_pin(loaded, reference)
    if pin is None:
        return reference
    return pin.digest if pin.is_id else f"{reference.partition('@')[0]}@{pin.digest}"


def known_commit(role: str, origin: WeightsOrigin) -> str | None:
    """The commit that needs no lock. A node can list only Hugging Face's files for itself."""
    if origin.hub != "huggingface":
        return None
    if origin.revision is None and role == "draft" and origin.repo:
        known = catalog.draft(origin.repo)
        return known.revision if known else None
    return origin.revision if COMMIT.fullmatch(origin.revision or "") else None


def endpoint(loaded: LoadedProfile) -> str:
    return loaded.profile.model.endpoint or ENDPOINTS[loaded.profile.model.hub]


def weights_root(loaded: LoadedProfile) -> str:
    return loaded.profile.storage.weights or f"{STATE}/weights"


def staging(loaded: LoadedProfile) -> Staging:
    """How the nodes of all pools get their weights and images."""
    storage = loaded.profile.storage
    pins = [image_pin(pool, reference) for pool in loaded.pools for reference in images(pool).values()]
    login, registry = storage.registry_login, login_registry(loaded)
    return Staging(
        root=weights_root(loaded),
        caches=storage.caches,
        archives={pin.digest: pin.archive for pin in pins if pin and pin.archive},
        architectures={pin.digest: pin.architecture for pin in pins if pin and pin.architecture},
        registry_login=RegistryLoginSpec(registry=registry, user=login.user) if login and registry else None,
        peer_port=storage.peer_port,
        stall_seconds=storage.stall_seconds,
    )


def login_registry(loaded: LoadedProfile) -> str | None:
    """The one registry to which storage.registry_login is sent."""
    login = loaded.profile.storage.registry_login
    used = sorted({registry_of(image) for pool in loaded.pools if (image := images(pool).get("engine"))})
    if not login or not used:
        return None
    if len(used) > 1 and not login.registry:
        message = f"the pools' images are on {' and '.join(used)}, and the login is for one registry"
        fix = "Name it in storage.registry_login.registry."
        raise Refusal(loaded.finding("missing-key", "storage.registry_login", message, fix))
    return login.registry or used[0]


def pool_checkpoints(loaded: LoadedProfile, root: str, token: str | None) -> list[CheckpointSpec]:
    return [
        _checkpoint(loaded, role, origin, root, token) for role, origin in weights_origins(loaded).items()
    ]


def _checkpoint(
    loaded: LoadedProfile, role: str, origin: WeightsOrigin, root: str, token: str | None
) -> CheckpointSpec:
    pin = weights_pin(loaded, role)
    commit = pin.commit if pin else known_commit(role, origin)
    # A commit's folder is the same with and without a lock, so that locking restarts nothing.
    # ModelScope always has a lock, and one of an earlier m3deploy has no commit.
    if commit and origin.hub != "modelscope":
        version = f"{commit}-{digest(origin.include)[:8]}" if origin.include else commit
    else:
        version = f"content-{digest(pin.files)}" if pin else UNPINNED
    given = loaded.profile.model.weights_bytes if role == "model" else None
    return CheckpointSpec(
        role=role,
        folder=origin.path or f"{root.rstrip('/')}/{repository_folder(origin.repo)}/{version}",
        managed=origin.path is None,
        repo=origin.repo,
        revision=commit or origin.revision or DEFAULT_BRANCHES.get(origin.hub or ""),
        total_bytes=total_bytes(pin.files) if pin else given or catalog.repository_bytes(origin.repo or ""),
        hub=loaded.profile.model.hub,
        endpoint=endpoint(loaded) if origin.repo else None,
        token=token,
        source=origin.source,
        include=list(origin.include),
        files=pin.files if pin else None,
    )


def pin_findings(loaded: LoadedProfile) -> list[Finding]:
    """Errors for invalid names and a stale lock. Without those, warnings for what is not pinned."""
    errors = [*(finding for pool in loaded.pools for finding in name_findings(pool)), *_stale(loaded)]
    warnings = (finding._replace(severity="warning") for pool in loaded.pools for finding in _unpinned(pool))
    return list(dict.fromkeys(errors or warnings))


def require_pins(loaded: LoadedProfile) -> None:
    if findings := pin_findings(loaded):
        raise Refusal(*(finding._replace(severity="error") for finding in findings))


def name_findings(loaded: LoadedProfile) -> Iterator[Finding]:
    for role, reference in images(loaded).items():
        if len(reference) > 512 or not _REFERENCE.fullmatch(reference):
            fix = (
                "Write [REGISTRY/]NAME[:TAG][@sha256:DIGEST], with the name in lower case and all 64 digits."
            )
            message = f"{reference!r} is not an image's name"
            yield loaded.finding("invalid-value", IMAGE_KEYS[role], message, fix)
    draft = weights_origins(loaded).get("draft")
    if draft and draft.repo and not REPO.fullmatch(draft.repo):
        message = f"{draft.repo!r} is neither a repository nor a folder"
        fix = "Write owner/name, or an absolute path on the nodes."
        yield loaded.finding("invalid-value", "serving.speculative.draft", message, fix)


def _lock_command(loaded: LoadedProfile, offline: bool = False) -> str:
    profile = loaded.path.stem if loaded.bundled else shlex.quote(str(loaded.path))
    return f"`m3deploy lock {profile}{' --offline' if offline else ''}`"


def _unpinned(loaded: LoadedProfile) -> Iterator[Finding]:
    for role, origin in weights_origins(loaded).items():
        if origin.path or weights_pin(loaded, role) or known_commit(role, origin):
            continue
        if origin.source:
            key = f"{weights_key(role)}.source"
            message = f"nothing says which bytes {origin.source} should hold"
        elif origin.hub == "modelscope":
            key, message = "model.hub", f"{origin.repo} is on ModelScope, where only a lock pins it"
        else:
            key = f"{weights_key(role)}.revision"
            message = f"{origin.repo} is not pinned: {origin.revision or 'main'} is not a full commit"
        fix = f"Run {_lock_command(loaded, offline=bool(origin.source))}, and commit the lockfile."
        yield loaded.finding("unpinned-revision", key, message, fix)
    archives = loaded.profile.storage.image_archives
    for role, reference in images(loaded).items():
        if (archives or "@" not in reference) and not image_pin(loaded, reference):
            why = "no lock says which archive holds it" if archives else "a tag can move"
            fix = f"Run {_lock_command(loaded, offline=bool(archives))}, and commit the lockfile."
            yield loaded.finding("unpinned-image", IMAGE_KEYS[role], f"{reference} is not pinned: {why}", fix)


def _stale(loaded: LoadedProfile) -> Iterator[Finding]:
    lock = loaded.lock
    if lock is None:
        return
    fix = f"Run {_lock_command(loaded)} with the same options. It keeps the pins that still hold."
    changes = [*_parent_changes(loaded, lock), *_weights_changes(loaded, lock), *_image_changes(loaded, lock)]
    for pool, key, change in changes:
        yield pool.finding("stale-lock", key, f"{lock.path.name} is out of date: {change}", fix)


# A difference between a profile and its lock: the pool and the key to look at, and the words for it.
_LockChange = tuple[LoadedProfile, str, str]


def _change(pool: LoadedProfile, key: str, locked: object, now: object) -> _LockChange:
    locked, now = (list(value) if isinstance(value, tuple) else value for value in (locked, now))
    return pool, key, f"{key} was {locked or 'not set'}, and is now {now or 'not set'}"


def _parent_changes(loaded: LoadedProfile, lock: Lock) -> Iterator[_LockChange]:
    parents = {name for pool in loaded.pools for name in pool.bundled_parents}
    if parents != lock.parents.keys():
        yield _change(loaded, "extends", ", ".join(sorted(lock.parents)), ", ".join(sorted(parents)))


def _weights_changes(loaded: LoadedProfile, lock: Lock) -> Iterator[_LockChange]:
    asked = [role for pool in loaded.pools for role in weights_origins(pool)]
    for role in dict.fromkeys([*asked, *(pin.origin.role for pin in lock.weights)]):
        in_use = [weights_pin(pool, role) for pool in loaded.pools]
        unused = [pin.origin for pin in lock.weights if pin.origin.role == role and pin not in in_use]
        # A lock may leave out model.path, and a commit that it could not list offline.
        unpinned = {
            origin: pool
            for pool, pin in zip(loaded.pools, in_use, strict=True)
            if (origin := weights_origins(pool).get(role))
            and not pin
            and (unused or not (origin.path or known_commit(role, origin)))
        }
        for before, now in zip_longest(unused, unpinned, fillvalue=WeightsOrigin(role=role)):
            for field, locked in asdict(before).items():
                value = getattr(now, field)
                if locked != value and (field != "hub" or (locked and value)):
                    name = "draft" if role == "draft" and field in ("repo", "path") else field
                    yield _change(unpinned.get(now, loaded), f"{weights_key(role)}.{name}", locked, value)


def _image_changes(loaded: LoadedProfile, lock: Lock) -> Iterator[_LockChange]:
    in_use = [image_pin(pool, reference) for pool in loaded.pools for reference in images(pool).values()]
    used = {pin.reference for pin in in_use if pin}
    for role, key in IMAGE_KEYS.items():
        unused = [pin for pin in lock.images if pin.role == role and pin.reference not in used]
        unpinned = {
            reference: pool
            for pool in loaded.pools
            if (reference := images(pool).get(role)) and not image_pin(pool, reference)
        }
        for pin, reference in zip_longest(unused, unpinned):
            if pin and pin.reference == reference:
                change = f"storage.image_archives no longer lists {pin.archive}"
                yield loaded, "storage.image_archives", change
            else:
                yield _change(unpinned.get(reference, loaded), key, pin and pin.reference, reference)
