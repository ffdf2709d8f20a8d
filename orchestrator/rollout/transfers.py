"""Proving that the cache moves between prefillers and decoders, through a gateway's trial router."""

from collections.abc import Collection, Sequence
from itertools import cycle

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.survey import examine
from orchestrator.node.gateway import trial
from orchestrator.node.servers import probe
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.replicas import DeployedServer, Replica, releases_by_host
from orchestrator.rollout.change import Change
from orchestrator.rollout.proof import explain, own_pool
from orchestrator.spec.findings import NodeFinding
from orchestrator.spec.router import TRIAL_ROUTER
from orchestrator.spec.transfer import OTHER_ROLE


def prove_transfers(
    change: Change,
    replicas: Sequence[Replica],
    routed: Collection[str],
    outgoing: Collection[str] = (),
    is_way_back: bool = False,
) -> None:
    """Raise a Refusal unless the cache moves to or from each prefiller and decoder among these.

    Their partners are those of the other role that are among these, or `routed`. One that is
    `outgoing` and has never moved a cache is no partner: it may be the fault that this change mends.
    """
    if not (joining := {replica.name for replica in replicas if replica.part}):
        return
    cluster, now = change.cluster, examine(change.cluster)
    doubtful = set(outgoing) & {replica.name for replica in now.untried}
    if not (pairs := _pairs_to_try(now, joining, set(routed) - doubtful)):
        return
    if not (router := _trial_router(now)):
        message = f"no gateway has its {TRIAL_ROUTER} running, so the transfer of the cache is not proven"
        untried = Finding("gateway-down", message, "Run `m3deploy apply` with the gateway's node.")
        # What served comes back all the same. A gateway that is away, or that has yet to get the guards'
        # new key, tries the pairs at the end of the change that brings it.
        if is_way_back or all(map(now.has_stale_secrets, now.gateways)):
            change.remark(untried._replace(severity="warning"))
            return
        raise Refusal(untried)
    try:
        for prefiller, decoder in pairs:
            _try(change, now, router, prefiller, decoder)
    except Refusal:
        cluster.gather(trial.end.given(router.release), [router.host])
        raise
    cluster.one(router.host, trial.end.given(router.release))
    tried = releases_by_host(replica.core for pair in pairs for replica in pair)
    cluster.call({host: probe.note_transfer.given(list(servers)) for host, servers in tried.items()})


def _try(change: Change, now: Fleet, router: DeployedServer, prefiller: Replica, decoder: Replica) -> None:
    change.progress(decoder.head.host, f"moving a cache from {prefiller.name} to {decoder.name}")
    pair = {replica.name: upstream for replica in (prefiller, decoder) if (upstream := now.upstream(replica))}
    pool = own_pool(change, decoder.head)
    call = trial.prove.given(router.release, pair, pool["probe"], pool["transfer"])
    limit = trial.ATTEMPTS * pool["probe"]["answer_timeout_seconds"] + 300
    if fault := change.cluster.call({router.host: call}, timeout_seconds=limit)[router.host]:
        # Whose logs can tell why.
        suspects = [router] if fault["code"] == "gateway-unreachable" else [decoder.head, prefiller.head]
        failed: dict[str, dict[str, NodeFinding]] = {}
        for server in suspects:
            failed.setdefault(server.host, {})[server.name] = fault
        raise Refusal(*explain(change.cluster, [decoder, prefiller, *now.gateways], failed))


def _pairs_to_try(
    now: Fleet, joining: Collection[str], routed: Collection[str]
) -> list[tuple[Replica, Replica]]:
    """Pairs that have each joining replica at least once, and each that it can be given as a partner.

    The first replicas of a model have no partner. They are tried when the other role's first ones join.
    """
    sides: dict[tuple[str, str], list[Replica]] = {}
    for name, replica in sorted(now.running.items()):
        is_partner = name in routed and now.answers(replica) and not now.has_stale_secrets(replica)
        if replica.part and (name in joining or is_partner):
            sides.setdefault((replica.model_name, replica.part.role), []).append(replica)
    pairs = {}
    for (model, role), side in sides.items():
        own = [replica for replica in side if replica.name in joining]
        others = sides.get((model, OTHER_ROLE[role]), [])
        for _, one, other in zip(range(max(len(own), len(others))), cycle(own), cycle(others), strict=False):
            prefiller, decoder = (one, other) if role == "prefill" else (other, one)
            pairs[prefiller.name, decoder.name] = prefiller, decoder
    return list(pairs.values())


def _trial_router(now: Fleet) -> DeployedServer | None:
    servers = (server for gateway in now.gateways for server in gateway.servers)
    return next((server for server in servers if server.name == TRIAL_ROUTER and now.is_fit(server)), None)
