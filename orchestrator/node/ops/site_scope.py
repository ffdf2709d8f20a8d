"""The operations of scope.yml, which decides whether a bundle that runs alone may change its hosts."""

from __future__ import annotations

import os
from typing import Mapping, TypedDict

from orchestrator.node.servers import observe
from orchestrator.node.staging.absent import needed_images
from orchestrator.node.staging.store import checkpoints
from orchestrator.node.state import lock, record, stored
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.deployment import gateway_hosts, paired_pools
from orchestrator.spec.findings import Fault
from orchestrator.spec.gateway import Upstream
from orchestrator.spec.namesakes import strangers
from orchestrator.spec.record import Record, drain_text, in_force, latest_drains
from orchestrator.spec.staging import UNPINNED


class HostReport(TypedDict):
    host: str
    record: Record | None
    # The hosts of each replica that has a server here.
    replicas: dict[str, list[str]]
    # Of the replicas that serve.
    upstreams: dict[str, Upstream]
    runs_gateway: bool


class RunScope(TypedDict):
    """What the plays of one run need to know of all hosts, also of those that --limit leaves out."""

    id: str
    # The hosts whose upstreams the run keeps in step.
    gateways: list[str]
    # The hosts outside the limit that answered, and the replicas that serve there.
    others: list[str]
    other_upstreams: dict[str, Upstream]
    # The only replicas that the run may take out of the gateways. None without a limit.
    replicas: list[str] | None


@operation
def refuse_roles(node: Node) -> None:
    if paired_pools(node.deployment):
        message = "the bundle alone cannot deploy prefill and decode pools, or prove that the cache moves"
        raise Fault("not-built", message, "Run `m3deploy apply` with the profile.")


@operation
def require_pins(node: Node) -> None:
    """Refuse weights or an image that nothing pins: a name could mean other bytes on each node."""
    message = "this bundle was rendered without a lock, so nothing pins"
    fix = "Run `m3deploy lock`, and render it again."
    if any(checkpoint["folder"].endswith(f"/{UNPINNED}") for checkpoint in checkpoints(node)):
        raise Fault("unpinned-revision", f"{message} its weights", fix)
    for image in needed_images(node):
        if "@" not in image and not image.startswith("sha256:"):
            raise Fault("unpinned-image", f"{message} {image}", fix)


@operation
def describe(node: Node) -> HostReport:
    observed = observe.look(node)
    replicas, upstreams = {}, {}
    for seen in observed["servers"].values():
        name, release = seen["spec"]["replica"], stored.at(node, seen["release"]).deployment
        replicas[name] = next(each["hosts"] for each in release["replicas"] if each["name"] == name)
        if seen["upstream"] and seen["proven"] and seen["listening"]:
            upstreams[name] = seen["upstream"]
    return HostReport(
        host=node.host["host"],
        record=observed["record"],
        replicas=replicas,
        upstreams=upstreams,
        runs_gateway=observed["routes"] is not None,
    )


@operation
def judge(node: Node, limit: list[str], reports: list[HostReport], destroying: bool) -> RunScope:
    """Refuse a run on the hosts of `limit`, or return its scope. Each host that answered has a report."""
    records = {report["host"]: report["record"] for report in reports}
    if others := strangers(records, records):
        message = f"the {node.name} on {', '.join(others)} is another deployment than on the other hosts"
        raise Fault("name-clash", message, "Take the wrong nodes out of the profile, and render it again.")
    inside = [report for report in reports if report["host"] in limit]
    outside = [report for report in reports if report["host"] not in limit]
    wanted = {replica["name"]: replica["hosts"] for replica in node.deployment["replicas"]}
    gateways = gateway_hosts(node.deployment)
    if not destroying:
        _require_hosts(records, limit, gateways)
        _refuse_split(wanted, limit, set(node.deployment["members"]))
    for report in inside:
        # A rank on a node that is off or no longer listed does not keep the others from being removed.
        _refuse_split(report["replicas"], limit, set(records))
    is_limited = not node.deployment["members"].keys() <= set(limit)
    in_limit = [name for report in inside for name in report["replicas"]]
    in_limit += [name for name, hosts in wanted.items() if hosts[0] in limit]
    routing = {*limit, *(report["host"] for report in outside if report["runs_gateway"])}
    newest_first = sorted(filter(None, records.values()), key=lambda own: -own["generation"])
    return RunScope(
        id=next(filter(None, (own["id"] for own in newest_first)), os.urandom(8).hex()),
        gateways=[host for host in gateways if host in routing],
        others=[report["host"] for report in outside],
        other_upstreams={name: place for report in outside for name, place in report["upstreams"].items()},
        replicas=in_limit if is_limited else None,
    )


@operation
def enrol(node: Node, deployment_id: str) -> None:
    """Make this node one of the deployment's, before a server starts on it."""
    with lock.step(node), record.editing(node) as changed:
        changed["id"] = deployment_id


def _require_hosts(records: Mapping[str, Record | None], limit: list[str], gateways: list[str]) -> None:
    """Refuse unless the hosts of the limit and the gateways have answered, and none to change is drained."""
    drains = in_force(latest_drains(records.values()))
    for host in limit:
        if host in drains:
            fix = f"Run `m3deploy resume`, or leave it out with --limit '!{host}'."
            raise Fault("node-drained", drain_text(host, drains[host]), fix)
    if silent := sorted({*limit, *gateways} - records.keys() - drains.keys()):
        fix = "Mend that first. A gateway is needed even outside --limit, to take replicas out as they stop."
        raise Fault("unreachable", f"{', '.join(silent)} could not be read", fix)


def _refuse_split(replicas: Mapping[str, list[str]], limit: list[str], present: set[str]) -> None:
    for name, hosts in replicas.items():
        left_out = sorted(present.intersection(hosts).difference(limit))
        if left_out and not set(hosts).isdisjoint(limit):
            message = f"--limit splits the replica {name}: it leaves out {', '.join(left_out)}"
            raise Fault("invalid-value", message, f"Name all of {', '.join(hosts)}, or none of them.")
