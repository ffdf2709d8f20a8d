"""Preflight over the reading path: every node is surveyed at once, and judged here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from orchestrator.findings import Finding, has_errors, waived
from orchestrator.monitor.site import Site
from orchestrator.node.preflight import ops
from orchestrator.node.preflight.judge import (
    Verdict,
    is_supplied,
    judge,
    partners_of,
    peers,
    peers_of,
    privacy,
)
from orchestrator.node.preflight.judge.verdict import TIMEOUT, UNKNOWN
from orchestrator.node.staging import archives
from orchestrator.remote.cluster import Cluster, finding
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.deployment import part_of, partner_hosts
from orchestrator.spec.facts import CHECKS, Calls, Device, Facts
from orchestrator.spec.network import is_staging_secret
from orchestrator.spec.staging import can_give

HANG_UP_SECONDS = 60
State = Literal["ok", "warning", "failed", "waived", "unknown"]
_WORST_FIRST: tuple[State, ...] = ("failed", "warning", "unknown", "waived", "ok")


class _Judged(NamedTuple):
    """One pool on one node."""

    verdict: Verdict
    waive: Mapping[str, str]


class _Surveyed(NamedTuple):
    # The hosts that are to be checked. Others may be surveyed as their partners.
    asked: set[str]
    # By host, then by pool.
    surveys: dict[str, dict[str, Facts]]
    # By pool, then by host.
    calls: dict[str, dict[str, Calls]]
    findings: list[Finding]


class NodeReport(NamedTuple):
    host: str
    # Only the checks that apply to this node.
    checks: dict[str, State]
    devices: list[Device]


class PreflightReport(NamedTuple):
    findings: list[Finding]
    nodes: list[NodeReport]

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)


def check_site(site: Site) -> PreflightReport:
    """The `preflight` command."""
    site.require_startable()
    with site.reading(partial=True) as cluster:
        return preflight(
            cluster, site.deployment, site.pool_hosts_among({*cluster.hosts, *cluster.unreachable})
        )


def preflight(
    cluster: Cluster,
    deployment: Deployment,
    hosts: Mapping[str, Sequence[str]],
    for_staging: bool = False,
    offline: bool = False,
) -> PreflightReport:
    """Check each pool on these of its hosts. One that cannot be reached is an error, and the rest go on.

    `offline`: a pack has whatever the nodes lack, so no hub and no registry is asked.
    """
    asked = sorted({host for own in hosts.values() for host in own})
    findings = [cluster.unreachable[host] for host in asked if host in cluster.unreachable]
    judged: dict[str, list[_Judged]] = {host: [] for host in asked if host not in cluster.unreachable}
    reached = {
        pool: [host for host in hosts.get(pool, ()) if host in judged] for pool in deployment.spec["pools"]
    }
    surveyed = _survey(cluster, deployment, reached, for_staging)
    findings += surveyed.findings
    for pool in deployment.spec["pools"]:
        own = [host for host in reached[pool] if host in judged]
        verdicts, found = _check_pool(cluster, deployment, pool, own, surveyed, for_staging, offline)
        findings += found
        for host in own:
            if host in verdicts:
                judged[host].append(_Judged(verdicts[host], cluster.loaded.waivers(pool)))
            else:
                del judged[host]
    return PreflightReport(list(dict.fromkeys(findings)), list(_node_reports(asked, judged)))


def _survey(
    cluster: Cluster, deployment: Deployment, asked: Mapping[str, list[str]], for_staging: bool
) -> _Surveyed:
    """Read each pool's hosts, and have them call their peers while those listen."""
    spec, found = deployment.spec, _Surveyed({host for hosts in asked.values() for host in hosts}, {}, {}, [])
    # A prefiller or decoder that is to start has to talk to those of the other role that already run.
    partners = {
        partner
        for pool, hosts in ({} if for_staging else asked).items()
        for host in hosts
        for partner in partner_hosts(spec, pool, host).items()
    }
    for pool, hosts in asked.items():
        running = [host for host in cluster.hosts if (host, pool) in partners and host not in hosts]
        call = ops.survey.given(pool, listen=not for_staging)
        surveys, lost = cluster.gather(call, [*hosts, *running], _limit_seconds(deployment, pool))
        found.findings.extend(failure for failure in lost if failure.node not in running)
        for host, facts in surveys.items():
            found.surveys.setdefault(host, {})[pool] = facts
    for pool in asked:
        to_peers = {
            host: ops.call_peers.given(
                pool, peers_of(spec, part_of(spec, deployment.hosts[host], pool), found.surveys)
            )
            for host, by_pool in found.surveys.items()
            if "listening" in by_pool.get(pool, {})
        }
        found.calls[pool], lost = cluster.gather(to_peers, timeout_seconds=_limit_seconds(deployment, pool))
        found.findings.extend(failure for failure in lost if failure.node in found.asked)
    listening = sorted({host for calls in found.calls.values() for host in calls})
    found.findings.extend(cluster.gather(ops.hang_up.given(), listening, HANG_UP_SECONDS)[1])
    return found


def _limit_seconds(deployment: Deployment, pool: str) -> int:
    """More than the node's own limits add up to, so that it is the node that names what hung."""
    return 3 * deployment.spec["pools"][pool]["requirements"]["tool_timeout_seconds"] + 10


def _check_pool(
    cluster: Cluster,
    deployment: Deployment,
    pool: str,
    hosts: Sequence[str],
    found: _Surveyed,
    for_staging: bool,
    offline: bool,
) -> tuple[dict[str, Verdict], list[Finding]]:
    spec, waive = deployment.spec, cluster.loaded.waivers(pool)
    parts = {host: part_of(spec, deployment.hosts[host], pool) for host in hosts}
    limit_seconds = _limit_seconds(deployment, pool)
    surveys = {host: found.surveys[host][pool] for host in hosts if pool in found.surveys.get(host, {})}
    findings: list[Finding] = []
    # A node that is left out because it needs no change already holds the weights.
    others = [host for host in deployment.pool_hosts[pool] if host in cluster.hosts and host not in hosts]
    absent = _absent_images(surveys)
    to_pull = {} if offline else _without_those_of_peers(cluster, absent)
    findings += _ask_registry(cluster, pool, surveys, to_pull, limit_seconds)
    copies_images = to_pull != absent
    if copies_images:
        for host, flows in cluster.gather(ops.plain_traffic.given(pool, copies_images), surveys)[0].items():
            surveys[host]["traffic"] = flows
    findings += _check_privacy(cluster, pool, others, waive, copies_images)
    supplied = offline or bool(others)
    if not supplied:
        findings += _ask_hub(cluster, pool, surveys, limit_seconds)
        supplied = is_supplied(surveys)
    calls = found.calls[pool]
    verdicts = {
        host: judge(
            spec, parts[host], surveys, calls.get(host), supplied, for_staging, deployment.hosts[host]
        )
        for host in hosts
        if host in surveys
    }
    # Of the other hosts, only the way to those that are checked matters.
    callers = {
        host: Verdict(spec, part_of(spec, deployment.hosts[host], pool), found.surveys[host][pool])
        for host in calls
        if host not in hosts
    }
    for host, verdict in (verdicts | callers).items():
        partners = {} if for_staging else partners_of(spec, verdict.host, found.surveys)
        if host in callers:
            partners = {name: facts for name, facts in partners.items() if name in found.asked}
        peers.check_transfer(verdict, partners, calls.get(host))
        findings += waived((finding(host, each) for _, each in verdict.findings), waive)
    return verdicts, findings


def _check_privacy(
    cluster: Cluster, pool: str, hosts: Sequence[str], waive: Mapping[str, str], copies_images: bool
) -> list[Finding]:
    """Judge the hosts that are left out. One that keeps its servers is still routed to, or copied from."""
    flows, findings = cluster.gather(ops.plain_traffic.given(pool, copies_images), hosts)
    public = (finding(host, found) for host in flows for found in privacy.findings(flows[host]))
    return findings + waived(public, waive)


def _absent_images(surveys: Mapping[str, Facts]) -> dict[str, list[str]]:
    """The registries' images that each host lacks, if it lacks any."""
    absent: dict[str, list[str]] = {}
    for host, facts in surveys.items():
        for name, image in facts["docker"]["images"].items() if "docker" in facts else ():
            if not image["present"] and not name.startswith("sha256:"):
                absent.setdefault(host, []).append(name)
    return absent


def _without_those_of_peers(cluster: Cluster, absent: dict[str, list[str]]) -> dict[str, list[str]]:
    """Leave out the images that came in a pack, and that some node can pass on."""
    members = [host for host in cluster.hosts if host in cluster.deployment.hosts]
    stocks = cluster.gather(archives.stock.given(), members if absent else [])[0]
    to_pull: dict[str, list[str]] = {}
    for host, images in absent.items():
        machine = stocks[host]["machine"] if host in stocks else ""
        for image in images:
            if not any(can_give(stock, image, machine) for stock in stocks.values()):
                to_pull.setdefault(host, []).append(image)
    return to_pull


def _ask_registry(
    cluster: Cluster,
    pool: str,
    surveys: Mapping[str, Facts],
    to_pull: dict[str, list[str]],
    limit_seconds: int,
) -> list[Finding]:
    calls = {host: ops.ask_registry.given(pool, images) for host, images in to_pull.items()}
    answers, lost = cluster.gather(calls, timeout_seconds=limit_seconds)
    for host, images in answers.items():
        surveys[host]["docker"]["images"].update(images)
    return lost


def _ask_hub(cluster: Cluster, pool: str, surveys: Mapping[str, Facts], limit_seconds: int) -> list[Finding]:
    """One node is enough to download, so the others ask only if the first cannot."""
    urls = {host: facts["supplies"]["hub_urls"] for host, facts in surveys.items() if "supplies" in facts}
    lacking = [host for host in urls if urls[host]]
    needed = filter(is_staging_secret, cluster.deployment.spec["secrets"])
    secrets = {name: value for name in needed if (value := cluster.secret(name))}
    findings = []
    for hosts in (lacking[:1], lacking[1:]):
        if not is_supplied(surveys):
            calls = {host: ops.ask_hub.given(pool, urls[host], secrets) for host in hosts}
            answers, lost = cluster.gather(calls, timeout_seconds=limit_seconds)
            findings += lost
            for host, answer in answers.items():
                surveys[host]["hub"] = answer
    return findings


def _node_reports(hosts: Sequence[str], judged: Mapping[str, list[_Judged]]) -> Iterable[NodeReport]:
    """A node with several pools shows the worst state of each check."""
    applied = [
        check
        for check in CHECKS
        if any(check in one.verdict.decided for own in judged.values() for one in own)
    ]
    for host in hosts:
        if own := judged.get(host):
            states = {
                check: [_state(verdict, check, waive) for verdict, waive in own if check in verdict.decided]
                for check in applied
            }
            checks = {check: min(found, key=_WORST_FIRST.index) for check, found in states.items() if found}
            read = [
                judgement.verdict.facts["accelerators"]["devices"]
                for judgement in own
                if "accelerators" in judgement.verdict.facts
            ]
            yield NodeReport(host, {"reach": "ok", **checks}, read[0] if read else [])
        else:
            yield NodeReport(host, {"reach": "failed", **dict.fromkeys(applied, "unknown")}, [])


def _state(verdict: Verdict, check: str, waive: Mapping[str, str]) -> State:
    found = [
        each for name, each in verdict.findings if name == check and each["code"] not in (UNKNOWN, TIMEOUT)
    ]
    severities = {each["severity"] for each in found if each["code"] not in waive}
    if "error" in severities:
        return "failed"
    if "warning" in severities:
        return "warning"
    if not verdict.decided[check]:
        return "unknown"
    return "waived" if any(each["code"] in waive for each in found) else "ok"
