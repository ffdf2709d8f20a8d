"""Where each secret stands on the nodes: who holds its latest value, and who an old one."""

from typing import NamedTuple

from orchestrator.plan.fleet import Fleet
from orchestrator.spec.meter import REVOKED
from orchestrator.spec.secrets import HeldSecret, SecretVersion, is_version, latest, name_of


class Copy(NamedTuple):
    host: str
    file: str
    held: HeldSecret


class Standing(NamedTuple):
    # Every version that a node knows of.
    known: list[SecretVersion]
    copies: list[Copy]
    # One with the latest value. None if no node that was reached has it, or if it is unclear which that is.
    current: Copy | None

    @property
    def is_revoked(self) -> bool:
        """Whether it is a named key that an apply has taken away."""
        return any(is_version(version, REVOKED) for version in latest(self.known))

    @property
    def old(self) -> list[Copy]:
        """The copies that are not known to hold the latest value."""
        right = self.current.held["fingerprint"] if self.current else None
        return [copy for copy in self.copies if copy.held["fingerprint"] != right]


def standing(fleet: Fleet, file: str) -> Standing:
    name = name_of(file)
    versions = [node["secret_versions"] for node in fleet.observed.values()]
    known = [own[name] for own in versions if name in own]
    copies = [
        Copy(host, other, held)
        for host, node in fleet.observed.items()
        for other, held in node["secrets"].items()
        if name_of(other) == name
    ]
    # With a record of format 1, the nodes know of no version.
    wanted: set[str | None] = {version["id"] for version in latest(known)} or {None}
    candidates = [copy for copy in copies if copy.held["version"] in wanted]
    each_is_held = {copy.held["version"] for copy in candidates} == wanted
    all_agree = len({copy.held["fingerprint"] for copy in candidates}) == 1
    return Standing(known, copies, candidates[0] if each_is_held and all_agree else None)


def old_copies(fleet: Fleet) -> list[Copy]:
    files = {name_of(file): file for node in fleet.observed.values() for file in node["secrets"]}
    return [copy for name in sorted(files) for copy in standing(fleet, files[name]).old]
