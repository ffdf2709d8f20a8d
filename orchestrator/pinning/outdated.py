"""`outdated`: what the hubs, the registries and m3deploy itself have that is newer than the pins."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import requests
from packaging.version import Version

from orchestrator.findings import Finding
from orchestrator.pinning import registry
from orchestrator.pinning.choice import NamedPin, named_pins
from orchestrator.pinning.listed import PinError
from orchestrator.pinning.locker import from_hub
from orchestrator.pinning.web import session_for, using_network
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.pins import image_pin, weights_origins, weights_pin
from orchestrator.profile.releases import version_in_tag
from orchestrator.resolve import checkpoints
from orchestrator.spec.addresses import image_name_and_tag
from orchestrator.spec.digest import digest

PACKAGE_INDEX = "https://pypi.org/simple"
_WHEEL_VERSION = re.compile(r"[^-]+-(\d+(?:\.\d+)*(?:\.post\d+)?)-")


class PinAge(NamedTuple):
    name: str
    pinned: str | None
    # The same as `pinned` where nothing is newer. None where nobody can say, as for a folder or an archive.
    latest: str | None
    # How to move to the latest, where that is another.
    fix: str | None = None


class Outdated(NamedTuple):
    pins: list[PinAge]
    # Of the pins that could not be checked.
    findings: list[Finding]


def outdated(loaded: LoadedProfile, unlocked: LoadedProfile) -> Outdated:
    """Compare each pin with its source. `unlocked` is the profile as it reads without its lock."""
    checkpoints.require_pins(loaded)
    checks = [(name, pin, _image if pin.reference else _weights) for name, pin in named_pins(loaded).items()]
    for pool in loaded.pools:
        if pool.profile.engine.runtime == "process":
            name = f"{pool.pool}.engine" if loaded.other_pools else "engine"
            checks.append((name, NamedPin(pool, "engine", None), _package))
    pins, findings = [], []
    with using_network(loaded):
        for name, pin, check in checks:
            try:
                pins.append(check(name, pin))
            except PinError as error:
                pins.append(PinAge(name, None, None))
                findings.append(Finding(error.code, f"{name}: {error}", error.fix, detail=error.detail))
    pins += _parents(loaded, unlocked)
    return Outdated([pin._replace(fix=None) if pin.latest == pin.pinned else pin for pin in pins], findings)


def _update(name: str) -> str:
    return f"Run `m3deploy lock` with --update {name}."


def _weights(name: str, named: NamedPin) -> PinAge:
    """Compare with the branch or tag that the profile names. A commit is compared with the main branch."""
    pool = named.pool
    origin, pin = weights_origins(pool)[named.role], weights_pin(pool, named.role)
    if not origin.repo:
        return PinAge(name, origin.source or origin.path, None)
    main = checkpoints.DEFAULT_BRANCHES[pool.profile.model.hub]
    is_fixed = checkpoints.known_commit(named.role, origin) or (
        pin and pin.commit and pin.commit == origin.revision
    )
    now = from_hub(pool, origin, main if is_fixed else origin.revision or main)
    pinned = (pin.commit or digest(pin.files)) if pin else checkpoints.known_commit(named.role, origin)
    # Where a mirror lists no commits, the hashes stand for one.
    latest = digest(now.files) if pin and not (pin.commit and now.commit) else now.commit
    if pin and pin.files == now.files:
        # A commit that changes only the model card is nothing to roll out.
        latest = pinned
    fix = f"Set {origin.repo}'s revision to {latest}, and run `m3deploy lock`." if is_fixed else _update(name)
    return PinAge(name, pinned, latest, fix)


def _image(name: str, named: NamedPin) -> PinAge:
    """Look for a later release of an engine, and else for another image under the same tag."""
    pool, reference = named.pool, str(named.reference)
    pinned, pin = checkpoints.pinned_image(pool, reference), image_pin(pool, reference)
    repository, tag = image_name_and_tag(reference)
    if (pin and pin.is_id) or ("@" in reference and not tag):
        return PinAge(name, pinned, None)
    login, registries = registry.login_for(pool, reference), pool.profile.network.registries
    tagged = reference.partition("@")[0]
    is_release = named.role == "engine" and version_in_tag(reference)
    if is_release and (later := later_tag(tag, registry.tags(reference, login, registries))):
        image = f"{repository}:{later}"
        fix = f"Set engine.image to {image} and engine.version to match, and run `m3deploy lock`."
        return PinAge(name, pinned, image, fix)
    latest = f"{tagged}@{registry.digest(tagged, login, registries)}"
    fix = f"Name {latest} in the profile, and run `m3deploy lock`." if "@" in reference else _update(name)
    return PinAge(name, pinned, latest, fix)


def later_tag(tag: str, tags: Iterable[str]) -> str | None:
    """The latest release among the tags that differ from this one only in their version."""
    own = str(version_in_tag(f"image:{tag}"))
    alike = {
        version: other
        for other in tags
        if (version := version_in_tag(f"image:{other}")) and other.replace(version, own) == tag
    }
    return alike.get(_later_version(own, alike) or "")


def _later_version(own: str, versions: Iterable[str]) -> str | None:
    """The highest version above `own`. A release candidate counts only for those who run one."""
    later = [version for version in versions if Version(version) > Version(own)]
    wanted = [
        version for version in later if Version(own).is_prerelease or not Version(version).is_prerelease
    ]
    return max(wanted, key=Version, default=None)


def _package(name: str, named: NamedPin) -> PinAge:
    """Look for a later release of an engine that runs from a virtual environment."""
    engine = named.pool.profile.engine
    exact = re.compile(
        rf"({re.escape(engine.name)}(?:-cpu)?)(?:\[[\w,]*\])?==(\d+(?:\.\d+)*(?:rc\d+|\.post\d+)?)"
    )
    requirement = next(filter(None, map(exact.fullmatch, engine.packages)), None)
    if requirement is None:
        return PinAge(name, engine.version, None)
    package, own = requirement.groups()
    url = f"{os.environ.get('PIP_INDEX_URL', PACKAGE_INDEX).rstrip('/')}/{package}/"
    try:
        with session_for(url) as session:
            response = session.get(url, headers={"Accept": "application/vnd.pypi.simple.v1+json"})
        files = response.json()["files"]
    except (requests.RequestException, KeyError):
        fix = "Set network.proxy, or PIP_INDEX_URL to an index that answers in JSON."
        raise PinError("registry-unreachable", f"the package index does not list {package}", fix) from None
    wheels = (_WHEEL_VERSION.match(file["filename"]) for file in files if not file.get("yanked"))
    latest = _later_version(own, (wheel[1] for wheel in wheels if wheel)) or own
    fix = "Put that release and its own requirements in engine.packages, and set engine.version to match."
    return PinAge(name, f"{package}=={own}", f"{package}=={latest}", fix)


def _parents(loaded: LoadedProfile, unlocked: LoadedProfile) -> Iterator[PinAge]:
    """Compare the locked settings of each bundled parent with those that this m3deploy has."""
    installed = {name: parent for pool in unlocked.pools for name, parent in pool.bundled_parents.items()}
    for name, parent in loaded.lock.parents.items() if loaded.lock else ():
        latest = digest(installed[name].plain()) if name in installed else None
        yield PinAge(name, digest(parent.plain()), latest, latest and _update(name))
