"""Preflight over the reading path: every node is surveyed at once, and judged here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from orchestrator.findings import Finding, has_errors, waived
from orchestrator.node.preflight import ops
from orchestrator.node.preflight.judge import Verdict, is_supplied, judge, privacy, replica_of
from orchestrator.node.preflight.judge.verdict import TIMEOUT, UNKNOWN
from orchestrator.node.staging import archives
from orchestrator.remote.cluster import Cluster, finding
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.facts import CHECKS, Calls, Device, Facts
from orchestrator.spec.network import is_staging_secret
from orchestrator.spec.staging import can_give

State = Literal["ok", "warning", "failed", "waived", "unknown"]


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

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "findings": [each.as_json() for each in self.findings],
            "nodes": [node._asdict() for node in self.nodes],
        }


def preflight(
    cluster: Cluster,
    deployment: Deployment,
    hosts: Sequence[str],
    waive: Mapping[str, str],
    for_staging: bool = False,
    offline: bool = False,
) -> PreflightReport:
    """A host that is unreachable, or is lost on the way, is an error, and the others are still judged.

    `offline`: a pack has whatever the nodes lack, so no hub and no registry is asked.
    """
    spec = deployment.spec
    findings = [cluster.unreachable[host] for host in hosts if host in cluster.unreachable]
    reached = [host for host in hosts if host not in cluster.unreachable]
    # More than the node's own limits add up to, so that it is the node that names what hung.
    limit_seconds = 3 * spec["requirements"]["tool_timeout_seconds"] + 10
    surveys, lost = cluster.gather(ops.survey.given(listen=not for_staging), reached, limit_seconds)
    findings += lost
    calls: dict[str, Calls] = {}
    if listening := [host for host, facts in surveys.items() if "listening" in facts]:

        def replica(host: str) -> dict[str, Facts]:
            return {name: surveys[name] for name in replica_of(spec, host) if name in surveys}

        to_peers = {host: ops.call_peers.given(replica(host)) for host in listening}
        calls, lost = cluster.gather(to_peers, timeout_seconds=limit_seconds)
        findings += lost
        findings += cluster.gather(ops.hang_up.given(), list(calls), limit_seconds)[1]
    # A node that is left out because it needs no change already holds the weights.
    others = set(cluster.hosts).intersection(deployment.hosts).difference(hosts)
    absent = _absent_images(surveys)
    to_pull = {} if offline else _without_those_of_peers(cluster, absent)
    findings += _ask_registry(cluster, surveys, to_pull, limit_seconds)
    copies_images = to_pull != absent
    if copies_images:
        for host, flows in cluster.gather(ops.plain_traffic.given(copies_images), surveys)[0].items():
            surveys[host]["traffic"] = flows
    findings += _check_privacy(cluster, sorted(others), waive, copies_images)
    supplied = offline or any(
        server["role"] == "engine" for host in others for server in deployment.hosts[host]["servers"]
    )
    if not supplied:
        findings += _ask_hub(cluster, surveys, limit_seconds)
        supplied = is_supplied(surveys)
    verdicts = {
        host: judge(spec, deployment.hosts[host], surveys, calls.get(host), supplied, for_staging)
        for host in hosts
        if host in surveys
    }
    for host, verdict in verdicts.items():
        findings += waived((finding(host, found) for _, found in verdict.findings), waive)
    return PreflightReport(findings, list(_node_reports(hosts, verdicts, waive)))


def _check_privacy(
    cluster: Cluster, hosts: Sequence[str], waive: Mapping[str, str], copies_images: bool
) -> list[Finding]:
    """Judge the hosts that are left out. One that keeps its servers is still routed to, or copied from."""
    flows, findings = cluster.gather(ops.plain_traffic.given(copies_images), hosts)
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
    cluster: Cluster, surveys: Mapping[str, Facts], to_pull: dict[str, list[str]], limit_seconds: int
) -> list[Finding]:
    calls = {host: ops.ask_registry.given(images) for host, images in to_pull.items()}
    answers, lost = cluster.gather(calls, timeout_seconds=limit_seconds)
    for host, images in answers.items():
        surveys[host]["docker"]["images"].update(images)
    return lost


def _ask_hub(cluster: Cluster, surveys: Mapping[str, Facts], limit_seconds: int) -> list[Finding]:
    """One node is enough to download, so the others ask only if the first cannot."""
    urls = {host: facts["supplies"]["hub_urls"] for host, facts in surveys.items() if "supplies" in facts}
    lacking = [host for host in urls if urls[host]]
    needed = filter(is_staging_secret, cluster.deployment.spec["secrets"])
    secrets = {name: value for name in needed if (value := cluster.secret(name))}
    findings = []
    for hosts in (lacking[:1], lacking[1:]):
        if not is_supplied(surveys):
            calls = {host: ops.ask_hub.given(urls[host], secrets) for host in hosts}
            answers, lost = cluster.gather(calls, timeout_seconds=limit_seconds)
            findings += lost
            for host, answer in answers.items():
                surveys[host]["hub"] = answer
    return findings


def _node_reports(
    hosts: Sequence[str], verdicts: Mapping[str, Verdict], waive: Mapping[str, str]
) -> Iterable[NodeReport]:
    applied = [check for check in CHECKS if any(check in verdict.decided for verdict in verdicts.values())]
    for host in hosts:
        if verdict := verdicts.get(host):
            checks = {check: _state(verdict, check, waive) for check in applied if check in verdict.decided}
            found = verdict.facts.get("accelerators")
            yield NodeReport(host, {"reach": "ok", **checks}, found["devices"] if found else [])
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
