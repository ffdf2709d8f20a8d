"""`trust`: pin the hosts' keys, and install the operator's own."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.members import host_names
from orchestrator.monitor.site import Site
from orchestrator.remote.ssh import SshRoute
from orchestrator.remote.trust import HostKey, at_once, pin, rounds, scan
from orchestrator.remote.trust_login import accepts_key, install_key, public_key
from orchestrator.remote.trust_route import endpoint

# Given the user's name.
AskPassword = Callable[[str], str]


class TrustedHost(NamedTuple):
    host: str
    type: str
    fingerprint: str
    state: str
    known_hosts: str
    key_installed: bool


class TrustReport(NamedTuple):
    findings: list[Finding]
    hosts: list[TrustedHost]


def trust(site: Site, approve: Callable[[list[HostKey]], None], password: AskPassword | None) -> TrustReport:
    """Pin the keys that `approve` lets pass. With a way to get the `password`, install our own key too."""
    route = SshRoute(site.loaded)
    members = site.deployment.spec["members"].items()
    logins = {host: route.argv(address) for host, address in members if not address["local"]}
    hosts = sorted(logins.keys() - host_names(site.excluded, "--exclude"))
    concurrency = route.settings.concurrency
    nodes, findings = at_once(lambda host: endpoint(host, logins[host]), hosts, concurrency)
    scan_one = partial(scan, env=route.env, timeout_seconds=route.settings.connect_timeout_seconds)
    keys: list[HostKey] = []
    for targets in rounds(nodes):
        found, failures = at_once(scan_one, targets, concurrency)
        findings += failures
        if any(finding.code == "host-key-changed" for finding in failures):
            raise Refusal(*findings)
        approve(found)
        pin(key for key in found if key.state == "new")
        keys += found
    installed: list[str] = []
    if password:
        installed, failures = _install([key for key in keys if key.endpoint in nodes], route, password)
        findings += failures
    return TrustReport(findings, [_trusted(key, installed) for key in keys])


def _trusted(key: HostKey, installed: list[str]) -> TrustedHost:
    host, known_hosts = key.endpoint.label, str(key.endpoint.known_hosts[0])
    return TrustedHost(host, key.kind, key.fingerprint, key.state, known_hosts, host in installed)


def _install(keys: list[HostKey], route: SshRoute, ask: AskPassword) -> tuple[list[str], list[Finding]]:
    concurrency, timeout_seconds = route.settings.concurrency, route.settings.connect_timeout_seconds
    accepted, _ = at_once(lambda key: accepts_key(key.endpoint, route.env), keys, concurrency)
    closed = [key for key, is_open in zip(keys, accepted, strict=True) if not is_open]
    if not closed:
        return [], []
    public = {key: public_key(key.endpoint) for key in closed}
    password = route.password or ask(closed[0].endpoint.user)

    def install(key: HostKey) -> str:
        install_key(key, public[key], password, route.env, timeout_seconds)
        return key.endpoint.label

    # One node first: a wrong password, tried on all at once, could lock the account.
    first, failures = at_once(install, closed[:1], 1)
    if failures:
        return [], failures
    others, failures = at_once(install, closed[1:], concurrency)
    return first + others, failures
