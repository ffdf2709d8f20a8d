"""The weights and images that a profile names, as its lock pins them."""

import re
import shlex
from collections.abc import Iterator

from orchestrator import catalog
from orchestrator.findings import Finding, Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import WeightsOrigin
from orchestrator.profile.pins import image_pin, weights_origins, weights_pin
from orchestrator.profile.schema.model import COMMIT, REPO
from orchestrator.spec.digest import digest
from orchestrator.spec.layout import repository_folder
from orchestrator.spec.listing import total_bytes
from orchestrator.spec.placeholders import STATE
from orchestrator.spec.staging import UNPINNED, CheckpointSpec, RegistryLoginSpec, Staging

ENDPOINTS = {"huggingface": "https://huggingface.co", "modelscope": "https://modelscope.cn"}
DEFAULT_BRANCHES = {"huggingface": "main", "modelscope": "master"}
WEIGHTS_KEYS = {"model": "model", "draft": "serving.speculative"}
IMAGE_KEYS = {"engine": "engine.image", "gateway": "gateway.image"}

_HOST = r"(?:[a-zA-Z0-9.-]+|\[[0-9a-fA-F:]+\])(?::\d+)?"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?:{_HOST}/)?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?(?:@sha256:[0-9a-f]{{64}})?"
)


def images(loaded: LoadedProfile) -> dict[str, str]:
    """By role, as the profile writes them."""
    engine, gateway = loaded.profile.engine, loaded.profile.gateway
    named = {"engine": engine.image, "gateway": gateway.image if gateway else None}
    return {role: reference for role, reference in named.items() if reference and engine.runtime == "docker"}


def pinned_image(loaded: LoadedProfile, reference: str) -> str:
    """What Docker runs."""
    pin = image_pin(loaded, reference)
    if pin is None:
        return reference
    return pin.digest if pin.is_id else f"{reference.partition('@')[0]}@{pin.digest}"


def known_commit(role: str, origin: WeightsOrigin) -> str | None:
    """The commit that needs no lock. ModelScope is not known to honour one."""
    if origin.hub != "huggingface":
        return None
    if origin.revision is None and role == "draft" and origin.repo:
        return catalog.draft_revision(origin.repo)
    return origin.revision if COMMIT.fullmatch(origin.revision or "") else None


def endpoint(loaded: LoadedProfile) -> str:
    return loaded.profile.model.endpoint or ENDPOINTS[loaded.profile.model.hub]


def staging(loaded: LoadedProfile) -> Staging:
    storage = loaded.profile.storage
    root = storage.weights or f"{STATE}/weights"
    pins = [image_pin(loaded, reference) for reference in images(loaded).values()]
    login = None
    if storage.registry_login and (image := images(loaded).get("engine")):
        login = RegistryLoginSpec(registry=registry_of(image), user=storage.registry_login.user)
    return Staging(
        checkpoints=[
            _checkpoint(loaded, role, origin, root) for role, origin in weights_origins(loaded).items()
        ],
        root=root,
        caches=storage.caches,
        archives={pin.digest: pin.archive for pin in pins if pin and pin.archive},
        registry_login=login,
        peer_port=storage.peer_port,
        stall_seconds=storage.stall_seconds,
    )


def registry_of(reference: str) -> str:
    first, slash, _ = reference.partition("/")
    return first if slash and (re.search(r"[.:]", first) or first == "localhost") else "docker.io"


def _checkpoint(loaded: LoadedProfile, role: str, origin: WeightsOrigin, root: str) -> CheckpointSpec:
    pin = weights_pin(loaded, role)
    commit = pin.commit if pin else known_commit(role, origin)
    # A commit's folder is the same with and without a lock, so that locking restarts nothing.
    if commit:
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
        source=origin.source,
        include=list(origin.include),
        files=pin.files if pin else None,
    )


def pin_findings(loaded: LoadedProfile) -> list[Finding]:
    errors = [*name_findings(loaded), *_stale(loaded)]
    return errors or [finding._replace(severity="warning") for finding in _floating(loaded)]


def require_pins(loaded: LoadedProfile) -> None:
    if findings := pin_findings(loaded):
        raise Refusal(*(finding._replace(severity="error") for finding in findings))


def name_findings(loaded: LoadedProfile) -> Iterator[Finding]:
    for role, reference in images(loaded).items():
        if len(reference) > 512 or not _REFERENCE.fullmatch(reference):
            fix = (
                "Write [REGISTRY/]NAME[:TAG][@sha256:DIGEST], with the name in lower case and all 64 digits."
            )
            yield loaded.finding(
                "invalid-value", IMAGE_KEYS[role], f"{reference!r} is not an image's name", fix
            )
    draft = weights_origins(loaded).get("draft")
    if draft and draft.repo and not REPO.fullmatch(draft.repo):
        message = f"{draft.repo!r} is neither a repository nor a folder"
        fix = "Write owner/name, or an absolute path on the nodes."
        yield loaded.finding("invalid-value", "serving.speculative.draft", message, fix)


def _lock_command(loaded: LoadedProfile, offline: bool = False) -> str:
    profile = loaded.path.stem if loaded.bundled else shlex.quote(str(loaded.path))
    return f"`m3deploy lock {profile}{' --offline' if offline else ''}`"


def _floating(loaded: LoadedProfile) -> Iterator[Finding]:
    for role, origin in weights_origins(loaded).items():
        if origin.path or weights_pin(loaded, role) or known_commit(role, origin):
            continue
        if origin.source:
            key, message = "model.source", f"nothing says which bytes {origin.source} should hold"
        elif origin.hub == "modelscope":
            key, message = "model.hub", f"{origin.repo} is on ModelScope, where only a lock's hashes pin it"
        else:
            key = f"{WEIGHTS_KEYS[role]}.revision"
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
    if loaded.lock is None:
        return
    fix = f"Run {_lock_command(loaded)} with the same options. It keeps the pins that still hold."
    for key, change in _changes(loaded):
        yield loaded.finding("stale-lock", key, f"{loaded.lock.path.name} is out of date: {change}", fix)


def _changes(loaded: LoadedProfile) -> Iterator[tuple[str, str]]:
    """What differs between the profile and its lock, each with the key to look at."""
    lock = loaded.lock
    assert lock is not None

    def change(key: str, locked: object, now: object) -> tuple[str, str]:
        locked, now = (list(value) if isinstance(value, tuple) else value for value in (locked, now))
        return key, f"{key} was {locked or 'not set'}, and is now {now or 'not set'}"

    locked_parent, parent = (entry and entry[0] for entry in (lock.parent, loaded.bundled_parent))
    if locked_parent != parent:
        yield change("extends", locked_parent, parent)
    origins = weights_origins(loaded)
    for role, section in WEIGHTS_KEYS.items():
        before = lock.weights[role].origin if role in lock.weights else WeightsOrigin()
        now = origins.get(role, WeightsOrigin())
        # A lock may leave out model.path, and a commit that it could not list offline.
        if weights_pin(loaded, role) or (role not in lock.weights and (now.path or known_commit(role, now))):
            continue
        for field, locked, value in zip(WeightsOrigin._fields, before, now, strict=True):
            if locked != value and (field != "hub" or (locked and value)):
                name = "draft" if role == "draft" and field in ("repo", "path") else field
                yield change(f"{section}.{name}", locked, value)
    named = images(loaded)
    for role, key in IMAGE_KEYS.items():
        pin, reference = lock.images.get(role), named.get(role)
        if reference and pin and pin.reference == reference and not image_pin(loaded, reference):
            yield "storage.image_archives", f"storage.image_archives no longer lists {pin.archive}"
        elif (pin or reference) and not (reference and image_pin(loaded, reference)):
            yield change(key, pin and pin.reference, reference)
