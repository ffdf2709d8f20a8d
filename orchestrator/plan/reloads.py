"""The changes of a live plan that restart nothing, in words."""

from collections.abc import Iterator

from orchestrator.plan.changes import Changes
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.names import listed, ranges
from orchestrator.plan.steps import Steps
from orchestrator.plan.survey import Survey
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.meter import key_name
from orchestrator.spec.record import Record
from orchestrator.spec.staging import is_complete


def reroutes(target: Deployment, fleet: Fleet, steps: Steps) -> Iterator[str]:
    """What becomes of each listed gateway's routes as the rollout begins."""
    wanted = steps.upstreams
    for host, routes in fleet.routes.items():
        edits = {
            "drops": routes.keys() - wanted.keys(),
            "adds": wanted.keys() - routes.keys(),
            "gets a new address for": {
                name for name in wanted.keys() & routes if routes[name] != wanted[name]
            },
        }
        for verb, names in edits.items():
            if names and host in target.hosts:
                yield f"the gateway on {host} {verb} {listed(sorted(names))}"


def reloads(target: Deployment, survey: Survey, changes: Changes) -> Iterator[str]:
    """What changes beside servers and routes: secrets, proofs that are owed, staging and the records."""
    fleet = survey.fleet
    swaps = changes.steps.swaps
    yield from survey.secrets.news
    yield from _named_keys(target, survey)
    if names := [replica.name for swap in swaps for replica in swap.new if replica.ids <= swap.keeps]:
        yield f"{listed(names)} runs on and is asked its question: a change ended before it was proven"
    swapped = {host for swap in swaps for host in swap.hosts}
    incomplete = {host for host, absent in survey.missing.items() if not is_complete(absent)}
    if hosts := incomplete - swapped:
        yield f"what is missing on {listed(ranges(hosts))} is staged again"
    if hosts := set(fleet.unlisted(target.hosts)) - swapped:
        yield f"the record on {listed(ranges(hosts))} is removed"
    damaged = {host for host, node in fleet.observed.items() if node["is_record_damaged"]}
    if hosts := damaged & target.hosts.keys():
        yield f"the lost or damaged record on {listed(ranges(hosts))} is written anew"
    if not swaps and fleet.unfinished:
        yield "a change that was cut short is finished"
    elif not swaps and not changes.settings and (hosts := _behind(target, fleet)):
        yield f"the record on {listed(ranges(hosts))} is brought up to date"
    if hosts := survey.drained.keys() - survey.excluded:
        yield f"{listed(ranges(hosts))} is no longer drained"
    yield from (f"{host} is forgotten, and is not cleaned" for host in sorted(survey.forgotten))


def _named_keys(target: Deployment, survey: Survey) -> Iterator[str]:
    """The keys that come and go. In a new deployment, that goes without saying."""
    before, after = (
        {name for file in spec["secrets"] if (name := key_name(file))}
        for spec in (survey.current or target.spec, target.spec)
    )
    for name in sorted(after - before):
        yield f"the key {name} {'stays revoked' if name in survey.secrets.still_revoked else 'is added'}"
    for name in sorted({*(before - after), *survey.secrets.revoking}):
        yield f"the key {name} is {'revoked' if name in survey.secrets.revoking else 'removed'}"


def _behind(target: Deployment, fleet: Fleet) -> set[str]:
    """The listed hosts whose record does not say that the target is what was last applied."""
    release = target.spec["release"]
    return {
        host
        for host, record in fleet.records.items()
        if host in target.hosts
        if record["release"] != release or fleet.release != release or _ends_unfinished(record)
    }


def _ends_unfinished(record: Record) -> bool:
    return bool(record["history"]) and record["history"][-1]["outcome"] == "unfinished"
