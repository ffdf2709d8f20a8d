"""The operations of site.yml, which runs with no m3deploy to plan for it. Each concerns one node."""

from __future__ import annotations

import time
from typing import Any, TypedDict

from orchestrator.node.gateway import credentials, routes
from orchestrator.node.ops import releases
from orchestrator.node.servers import health, lifecycle, logs, observe, probe, readiness
from orchestrator.node.state import record, secrets
from orchestrator.node.system import network
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.gateway import TLS_CERTIFICATE, TLS_KEY, Upstream
from orchestrator.spec.observed import ObservedServer
from orchestrator.spec.record import HistoryEntry
from orchestrator.spec.secrets import SecretVersion, fingerprint, name_of, version_for
from orchestrator.spec.server import ServerSpec

LOG_LINES = 40


class Holdings(TypedDict):
    values: dict[str, str]
    versions: dict[str, SecretVersion]


@operation
def refusals(node: Node, values: dict[str, str | bool], keep_unset: bool) -> list[str]:
    """Why these values may not be delivered. It is a result, since Ansible hides a secret task's failure.

    A variable that is not set has the value False.
    """
    found = []
    for file, value in values.items():
        source = node.deployment["secrets"][file]["env"] or node.deployment["secrets"][file]["file"]
        if isinstance(value, str) and not _clean(value):
            found.append(f"{source} is empty. Put the secret in it.")
        elif value is False and not keep_unset:
            found.append(f"{source} is not set. Set it, or keep the nodes' with -e m3_keep_secrets=true.")
    given = {file: value for file, value in values.items() if isinstance(value, str) and _clean(value)}
    pair = (TLS_CERTIFICATE, TLS_KEY)
    if any(name in given for name in pair):
        given = {**{name: held for name in pair if (held := node.secret(name))}, **given}
    return [*found, *(f"{it.message}. {it.fix}" for it in credentials.problems(node.deployment, given))]


@operation
def holdings(node: Node) -> Holdings:
    """The generated secrets that this node holds, and the versions that it knows."""
    generated = [file for file, it in node.deployment["secrets"].items() if not (it["env"] or it["file"])]
    return Holdings(values=secrets.reveal(node, generated), versions=secrets.versions(node))


@operation
def deliver(node: Node, values: dict[str, str | bool], held: list[Holdings], fresh: str) -> dict[str, bool]:
    """A secret that is not set stays as it is. A generated one is what some node holds, or else `fresh`."""
    own, news = {}, {}
    for file, secret in node.deployment["secrets"].items():
        value, name = values.get(file), name_of(file)
        if not (secret["env"] or secret["file"]):
            value = next(filter(None, (each["values"].get(file) for each in held)), fresh)
        if isinstance(value, str):
            known = [each["versions"][name] for each in held if name in each["versions"]]
            news[name] = version_for(_clean(value), known, fingerprint(name, fresh)[:32])
            own.update({file: _clean(value)} if node.host["host"] in secret["hosts"] else {})
    changed = secrets.reveal(node, list(own)) != own
    secrets.deliver(node, own, news)
    return {"changed": changed}


def _clean(value: str) -> str:
    """A secret, from its value as an editor or a shell may have left it."""
    return value.replace("\r\n", "\n").strip()


@operation
def require_secrets(node: Node) -> None:
    for name, secret in node.deployment["secrets"].items():
        if node.host["host"] in secret["hosts"] and node.secret(name) is None:
            source = secret["env"] or secret["file"]
            raise Fault(
                "secret-unset", f"{source} is not set, or is empty", "Set it, and run the playbook again."
            )


@operation
def examine(node: Node, replica: str) -> dict[str, Any]:
    """Whether this node's part of a replica runs as it should, and which replicas are in its way."""
    wanted, seen = _wanted(node, replica), health.examine(node)["servers"]
    in_the_way = _in_the_way(replica, wanted, seen)
    sound = [it["spec"] for it in in_the_way if _is_sound(it)]
    is_current = len(sound) == len(in_the_way) and all(server in sound for server in wanted)
    if not is_current:
        readiness.check(node, {server["name"]: node.deployment["release"] for server in wanted})
    return {
        "current": is_current,
        "leaving": sorted({it["spec"]["replica"] for it in in_the_way}),
        "address": network.fabric(node)["address"] if wanted[0]["group"] else None,
    }


@operation
def retire(node: Node, replica: str) -> dict[str, bool]:
    return _drain_and_stop(node, _in_the_way(replica, _wanted(node, replica), observe.look(node)["servers"]))


@operation
def start(node: Node, replica: str, head_address: str | None) -> dict[str, bool]:
    wanted = _wanted(node, replica)
    heads = {it["group"]["head"]: head_address for it in wanted if it["group"] and head_address}
    return lifecycle.start(node, {server["name"]: node.deployment["release"] for server in wanted}, heads)


@operation
def prove(node: Node, replica: str) -> None:
    names = [server["name"] for server in _wanted(node, replica)]
    timeout = node.deployment["probe"]["start_timeout_seconds"]
    progress = probe.wait(node, names, timeout)
    failed: dict[str, NodeFinding] = progress["failed"]
    if progress["waiting"] and not failed:
        message, fix = f"not ready after {timeout} s", "Raise health.start_timeout_seconds."
        failed = {progress["waiting"][0]: Fault("startup-timeout", message, fix).finding}
    for name, finding in (failed or probe.question(node, names)).items():
        raise Fault(
            finding["code"], finding["message"], finding["fix"], "\n".join(logs.tail(node, name, LOG_LINES))
        )
    probe.accept(node, names)


@operation
def upstreams(node: Node) -> dict[str, Upstream]:
    """Those of this node's replicas that a gateway may use."""
    return {
        seen["spec"]["replica"]: seen["upstream"]
        for seen in observe.look(node)["servers"].values()
        if seen["upstream"] and seen["proven"] and seen["spec"] in node.host["servers"]
    }


@operation
def reroute(node: Node, joining: dict[str, Upstream], leaving: list[str] | None) -> dict[str, bool]:
    """With `leaving` None, only those that are joining stay."""
    from orchestrator.node.gateway import ops

    kept = {name: it for name, it in ops.routed(node).items() if leaving is not None and name not in leaving}
    changed = routes.replace(node, node.deployment["release"], {**kept, **joining})
    deadline = time.monotonic() + node.deployment["rollout"]["drain_seconds"]
    while any(ops.in_flight(node, name) for name in leaving or []) and time.monotonic() < deadline:
        time.sleep(0.2)
    deadline = time.monotonic() + 30
    while not all(ops.reaches(node, name) for name in joining):
        if time.monotonic() > deadline:
            fix = "Check the firewall between this gateway and the nodes."
            raise Fault("gateway-unreachable", f"the gateway does not reach {', '.join(joining)}", fix)
        time.sleep(0.2)
    return changed


@operation
def confirm(node: Node, replicas: list[str]) -> None:
    """Fail unless this node's part of these replicas still answers. One that is loading is waited for."""
    names = [server["name"] for server in node.host["servers"] if server["replica"] in replicas]
    while True:
        seen = health.examine(node)["servers"]
        for name in names:
            if name not in seen or not _is_sound(seen[name]):
                message, fix = (
                    f"{name} had answered correctly, but no longer does",
                    "Mend the cause in its log.",
                )
                raise Fault("not-serving", message, fix, "\n".join(logs.tail(node, name, LOG_LINES)))
        if all(seen[name]["listening"] for name in names):
            return
        time.sleep(2)


@operation
def finish(node: Node, by: str) -> dict[str, bool]:
    wanted = {server["name"] for server in node.host["servers"]}
    confirm(node, replicas=[server["replica"] for server in node.host["servers"]])
    seen = observe.look(node)["servers"]
    stopped = _drain_and_stop(node, [it for name, it in seen.items() if name not in wanted])
    own, release = record.read(node), node.deployment["release"]
    assert own
    history = own["history"]
    if is_new := own["release"] != release or not history or history[-1]["outcome"] == "unfinished":
        entry = HistoryEntry(
            generation=own["generation"] + 1,
            release=release,
            action="site.yml",
            outcome="applied",
            by=by,
            at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            summary="",
            replaces=own["release"],
        )
        history = [*history, entry]
    releases.finish(node, history, own["members"], release)
    return {"changed": is_new or stopped["changed"]}


def _is_sound(seen: ObservedServer) -> bool:
    fails = bool(seen["health"] and seen["health"]["problem"])
    return seen["proven"] and not (seen["drift"] or seen["stale_secrets"] or fails)


def _wanted(node: Node, replica: str) -> list[ServerSpec]:
    return [server for server in node.host["servers"] if server["replica"] == replica]


def _in_the_way(
    replica: str, wanted: list[ServerSpec], seen: dict[str, ObservedServer]
) -> list[ObservedServer]:
    def claims(server: ServerSpec) -> set[object]:
        return {server["name"], *server["ports"], *(("device", number) for number in server["devices"])}

    needed = set().union(*map(claims, wanted))
    leaving = {replica, *(it["spec"]["replica"] for it in seen.values() if claims(it["spec"]) & needed)}
    return [it for it in seen.values() if it["spec"]["replica"] in leaving]


def _drain_and_stop(node: Node, leaving: list[ObservedServer]) -> dict[str, bool]:
    if not leaving:
        return {"changed": False}
    serving = [it["spec"] for it in leaving if it["proven"] and not it["drift"]]
    engines = [server["name"] for server in serving if server["role"] == "engine" and server["port"]]
    deadline = time.monotonic() + node.deployment["rollout"]["drain_seconds"]
    while any(probe.in_flight(node, name) for name in engines) and time.monotonic() < deadline:
        time.sleep(0.5)
    return lifecycle.stop(node, [it["spec"]["name"] for it in leaving])
