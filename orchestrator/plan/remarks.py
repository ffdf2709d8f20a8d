"""What a live plan says beside its changes: the risks, and the notes."""

from collections.abc import Collection, Iterator, Sequence

from orchestrator.plan.fleet import Fleet
from orchestrator.plan.history import described
from orchestrator.plan.names import listed, ranges
from orchestrator.plan.steps import Limits
from orchestrator.plan.survey import Survey
from orchestrator.plan.swaps import Swap
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.deployment import gateway_hosts
from orchestrator.spec.record import drain_text


def risks(target: Deployment, survey: Survey, swaps: Sequence[Swap]) -> Iterator[str]:
    for swap in swaps:
        for replica in swap.would_put_back:
            if parts := list(dict.fromkeys(survey.lacks_to_start(replica))):
                yield f"No way back: {replica.name} could not start again without {listed(parts)}."
    yield from _past_the_limit(swaps, Limits.of(target.spec))
    if hosts := survey.fleet.hosts_with_strays:
        yield f"No way back: the record of what runs on {listed(ranges(hosts))} is lost."
    if hosts := [
        host for host in gateway_hosts(target.spec) if host in survey.excluded and host not in survey.drained
    ]:
        yield (
            f"The gateway on {listed(ranges(hosts))} is excluded. While it runs, it keeps its old keys and "
            "routes, and nothing is drained from it."
        )
    has_clients = any(entry["outcome"] == "applied" for entry in survey.fleet.history)
    lacking = without_authority(target, survey.fleet)
    if has_clients and (hosts := [host for host in lacking if not keeper_of(host, survey.fleet)]):
        yield (
            f"The gateway on {listed(ranges(hosts))} gets a new CA, which no client trusts yet. "
            "`m3deploy certificate` prints it."
        )


def _past_the_limit(swaps: Sequence[Swap], limits: Limits) -> Iterator[str]:
    """Name each swap that alone takes out more replicas than its pool allows."""
    for swap in swaps:
        names = [replica.name for replica in swap.interrupts if not replica.is_gateway]
        if swap.new and len(names) > limits.max_unavailable[limits.pool(swap)]:
            why = "what takes the place of one needs a port or a device of another"
            if swap.broken_pairs:
                why = "among these prefillers and decoders, the old ones cannot talk to the new"
            yield f"{listed(names)} go out together, past rollout.max_unavailable: {why}."


def without_authority(target: Deployment, fleet: Fleet) -> list[str]:
    """The hosts whose gateway needs a CA of its own, and has none."""
    gateway = target.spec["gateway"]
    hosts = gateway_hosts(target.spec) if gateway and gateway["tls"] == "own-ca" else []
    return [host for host in hosts if host in fleet.observed and not fleet.observed[host]["has_authority"]]


def keeper_of(host: str, fleet: Fleet) -> str | None:
    """A node that keeps the CA which this host's gateway once had."""
    return next((keeper for keeper, node in fleet.observed.items() if host in node["kept_authorities"]), None)


def notes(
    target: Deployment, survey: Survey, skipped: Collection[str], kept: Collection[str]
) -> Iterator[str]:
    fleet = survey.fleet
    if state := change_state(fleet):
        yield f"{state[0].upper()}{state[1:]}."
    for name in survey.secrets.uncompared:
        yield f"The secret {name} is not set here: not compared."
    if survey.excluded:
        replicas = f", and with it {listed(sorted(skipped))}" if skipped else ""
        verb = "Passed over" if survey.drained else "Excluded"
        yield f"{verb}: {listed(ranges(survey.excluded))}{replicas}."
    yield from (f"{drain_text(host, drain)}." for host, drain in survey.drained.items())
    if survey.strangers:
        yield f"Another {target.name} runs on {listed(ranges(survey.strangers))}, and is left alone."
    if silent := [name for name in sorted(kept) if not fleet.is_up(fleet.running[name])]:
        yield f"{listed(silent)} runs but does not listen. It may be loading; `apply` waits for it."
    yield from _comeback(fleet, target.spec["release"])


def change_state(fleet: Fleet) -> str | None:
    """In words, a change that is under way or was left half done."""
    if fleet.holder:
        return f"a change is in progress, by {fleet.holder}"
    if entry := fleet.unfinished:
        return f"the last {entry['action']} was cut short ({described(entry)})"
    if fleet.history and fleet.mixed:
        return f"a rollout is half finished: {listed(fleet.mixed)} runs another release than was last applied"
    return None


def _comeback(fleet: Fleet, release: str) -> Iterator[str]:
    for entry in reversed(fleet.history):
        if entry["release"] == release and entry["outcome"] == "applied":
            break
        undone = (
            entry["action"] == "rollback" and entry["outcome"] == "applied" and entry["replaces"] == release
        )
        # A failed restart or new secret puts back the release that it began with.
        put_back = entry["outcome"] == "rolled back" and entry["replaces"] != release
        if undone or (put_back and entry["release"] == release):
            yield f"Warning: this brings back a version that was rolled back ({described(entry)})."
            break
