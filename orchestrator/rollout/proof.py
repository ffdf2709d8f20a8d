"""Waiting for new servers to answer correctly, and saying why one did not."""

import time
from collections.abc import Mapping, Sequence

from orchestrator.diagnose import causes_in
from orchestrator.findings import Finding, Refusal
from orchestrator.node.servers import logs, probe
from orchestrator.node.state import stored
from orchestrator.plan.replicas import DeployedServer, Replica, by_host, releases_by_host
from orchestrator.remote.cluster import Cluster, finding
from orchestrator.rollout.change import Change
from orchestrator.spec.answers import questions
from orchestrator.spec.deployment import PoolSpec, pool_names
from orchestrator.spec.findings import Fault, NodeFinding
from orchestrator.spec.gateway import Upstream

ROUND_SECONDS = 2
LOG_END_LINES = 25
# What a rank says when another one has failed.
VICTIM_CODES = ("gloo", "nccl", "hccl", "rendezvous-timeout")
Failures = Mapping[str, Mapping[str, NodeFinding]]


def require_answers(change: Change, replicas: Sequence[Replica], may_stop: bool) -> None:
    """Wait for these replicas, and ask each its question. Raises a Refusal with the diagnosis."""
    limits = own_pool(change, replicas[0].head)["probe"]
    names = {host: [server.name for server in servers] for host, servers in by_host(replicas).items()}
    failed = _wait(change, names, limits["start_timeout_seconds"], may_stop)
    if not failed:
        for host in _engine_hosts(replicas):
            change.progress(host, "asking a question with a known answer")
        failed = _question(change, names, limits["answer_timeout_seconds"] * len(questions(limits)))
    if failed:
        for host in failed:
            change.progress(host, "failed")
        raise Refusal(*explain(change.cluster, replicas, failed))


def accept(change: Change, replicas: Sequence[Replica]) -> dict[str, Upstream]:
    """Record these replicas as proven. Returns where a gateway reaches them."""
    names = releases_by_host(replicas)
    accepted = change.cluster.call({host: probe.accept.given(list(own)) for host, own in names.items()})
    asked = _engine_hosts(replicas)
    for host in names:
        change.progress(host, "answered correctly" if host in asked else "ready")
    return {name: upstream for upstreams in accepted.values() for name, upstream in upstreams.items()}


def _engine_hosts(replicas: Sequence[Replica]) -> list[str]:
    """Where a question is asked. A gateway only has to be up."""
    return list(by_host([replica for replica in replicas if not replica.is_gateway]))


def _question(change: Change, names: Mapping[str, list[str]], timeout: int) -> Failures:
    # A node asks its servers in turn, and each of them twice.
    limit = 2 * timeout * max(map(len, names.values())) + 60
    calls = {host: probe.question.given(servers) for host, servers in names.items()}
    answers = change.cluster.call(calls, timeout_seconds=limit)
    return {host: failures for host, failures in answers.items() if failures}


def own_pool(change: Change, server: DeployedServer) -> PoolSpec:
    """The pool in a server's own release. On the way back, the new timeouts may be what failed."""
    document = change.deployment.spec
    if server.release != document["release"]:
        earlier = change.cluster.one(server.host, stored.describe.given(server.release))
        document = earlier["deployment"] if earlier else document
    # A rank whose replica has gone on without it has a name that no release lists.
    pool = pool_names(document).get(server.spec["replica"], next(iter(document["pools"])))
    return document["pools"][pool]


def _wait(change: Change, names: Mapping[str, list[str]], timeout: int, may_stop: bool) -> Failures:
    began = time.monotonic()
    while True:
        calls = {host: probe.wait.given(servers, ROUND_SECONDS) for host, servers in names.items()}
        nodes = change.cluster.call(calls, timeout_seconds=300)
        failed = {host: node["failed"] for host, node in nodes.items() if node["failed"]}
        waiting = {host: node for host, node in nodes.items() if node["waiting"]}
        if failed or not waiting:
            return failed
        elapsed = time.monotonic() - began
        if elapsed > timeout:
            fix = "If it was still loading, raise health.start_timeout_seconds."
            late = Fault("startup-timeout", f"the server was not ready after {timeout} s", fix).finding
            return {host: {node["waiting"][0]: late} for host, node in waiting.items()}
        for host, node in waiting.items():
            change.progress(host, f"loading, {elapsed:.0f} s: {node['line'].strip()}".rstrip(": "))
        if may_stop:
            change.stop_if_interrupted()


def explain(cluster: Cluster, replicas: Sequence[Replica], failed: Failures) -> list[Finding]:
    """For each kind of failure one log's end, and then the causes that any rank's log names."""
    failed_ids = {(host, name) for host, failures in failed.items() for name in failures}
    broken = [replica for replica in replicas if replica.ids & failed_ids]
    ends: dict[tuple[str, str], Finding] = {}
    causes: dict[str, list[Finding]] = {}
    symptoms = []
    for server in (server for replica in broken for server in replica.servers):
        fault = failed.get(server.host, {}).get(server.name)
        if not fault and server.spec["role"] != "engine":
            continue
        log = cluster.gather(logs.tail.given(server.name), [server.host])[0].get(server.host, [])
        if fault:
            own = finding(server.host, fault)._replace(detail="\n".join(log[-LOG_END_LINES:]) or None)
            symptoms.append(ends.setdefault((own.code, own.message), own)._replace(node=server.host))
        failure_code = fault["code"] if fault else None
        for cause in causes_in(log, failure_code) if server.spec["role"] == "engine" else []:
            if fault or cause.code != "unknown-failure":
                shared = causes.setdefault(cause.code, [cause._replace(line=None)])
                shared.append(shared[0]._replace(node=server.host))
    # Beside one rank's known cause, another's unknown end is its result. An error before the cause is not.
    errors = {code for code, found in causes.items() if found[0].severity == "error"}
    if "unknown-failure" in errors and errors - {"unknown-failure", *VICTIM_CODES}:
        del causes["unknown-failure"]
    return [*symptoms, *(cause for found in causes.values() for cause in found[1:])]
