"""From a profile to a rollout: what `plan` and `apply` check first, and where clients go afterwards."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.endpoint import Endpoint, at_gateway, curl_line, endpoints, shared
from orchestrator.monitor.members import host_names
from orchestrator.monitor.site import Site
from orchestrator.plan import views
from orchestrator.plan.live import Plan
from orchestrator.remote import secrets
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.checkpoints import require_pins
from orchestrator.resolve.deployment import Deployment
from orchestrator.rollout import planning, saved
from orchestrator.rollout.change import Reporter
from orchestrator.rollout.closed_site import download_secrets
from orchestrator.rollout.keys import Secrets
from orchestrator.rollout.one_pool import focused
from orchestrator.spec.deployment import engine_pools


class ApplyOptions(NamedTuple):
    dry_run: bool
    plan_file: Path | None
    forget: Sequence[str]
    keep_secrets: bool


class Applied(NamedTuple):
    """A plan that was carried out. By pool: its endpoint, and a command that asks it."""

    plan: Plan
    endpoints: dict[str, Endpoint | None]
    curls: dict[str, str]
    # The file in which those commands expect a gateway's own CA.
    certificate: str

    @classmethod
    def of(cls, cluster: Cluster, plan: Plan) -> "Applied":
        certificate = f"{plan.target.name}-ca.crt"
        by_pool = _endpoints(cluster, plan.target)
        curls = {pool: curl_line(cluster, pool, at, certificate) for pool, at in by_pool.items() if at}
        return cls(plan, by_pool, curls, certificate)

    def as_json(self) -> dict[str, Any]:
        document, common = views.as_json(self.plan.changes), shared(self.endpoints)
        for pool in document.get("pools", []):
            where = self.endpoints[pool["name"]]
            pool.update(endpoint=where and where.url, curl=self.curls.get(pool["name"]))
        return document | {
            "release": self.plan.target.spec["release"],
            "endpoint": common and common.url,
            "curl": next(iter(self.curls.values())) if common else None,
        }


def _endpoints(cluster: Cluster, target: Deployment) -> dict[str, Endpoint | None]:
    if gateway := target.spec["gateway"]:
        return dict.fromkeys(engine_pools(target.spec), at_gateway(cluster, gateway))
    reached = [(host, server) for host, server in target.servers() if host not in cluster.excluded]
    return endpoints(cluster, target.spec, reached)


def plan_profile(site: Site, out: Path | None, reporter: Reporter) -> Plan:
    """Plan against what runs, and save the plan if there is an `out`."""
    with site.reading() as whole:
        cluster = focused(whole)
        keys = Secrets(cluster)
        plan = planning.plan(cluster, keys)
    reporter.findings(site.check_plan(plan))
    if out:
        saved.save(plan, keys.local, out)
    return plan


def apply_profile(
    site: Site, options: ApplyOptions, approve: Callable[[Plan], None], reporter: Reporter
) -> Applied | Plan:
    """Roll the profile out. A dry run makes the same checks, and returns only the plan."""
    from orchestrator.rollout.apply import apply

    forgotten = host_names(options.forget, "--forget")
    if listed := sorted(forgotten & site.deployment.hosts.keys()):
        message = f"--forget {listed[0]}: the profile lists it"
        raise Refusal(Finding("invalid-value", message, "Remove it there."))
    site = site._replace(excluded=(*site.excluded, *options.forget))
    reviewed = saved.load(options.plan_file) if options.plan_file else None

    def check(plan: Plan) -> None:
        reporter.findings(site.check_plan(plan))
        if reviewed:
            reviewed.require_nodes(plan)

    def check_and_approve(plan: Plan) -> None:
        check(plan)
        approve(plan)

    # Without --pool the target is known, and checked, before any node is asked.
    if not site.pool:
        _check_target(site, site.deployment, reviewed, options)
    with site.reading(for_playbooks=not options.dry_run) as whole:
        cluster = focused(whole)
        if site.pool:
            _check_target(site, cluster.deployment, reviewed, options)
        if options.dry_run:
            plan = planning.plan(cluster, Secrets(cluster))
            check(plan)
            return plan
        return Applied.of(cluster, apply(cluster, check_and_approve, reporter, forget=forgotten))


def _check_target(
    site: Site, target: Deployment, reviewed: saved.SavedPlan | None, options: ApplyOptions
) -> None:
    """Refuse a target that is not the saved plan's, or that lacks a pin or a secret."""
    specs = target.spec["secrets"]
    if reviewed:
        reviewed.require_release(target.name, target.spec["release"])
        reviewed.require_secrets(secrets.values(site.loaded, specs))
    if not options.dry_run:
        require_pins(site.loaded)
        own = {host for hosts in site.pool_hosts.values() for host in hosts}
        needed = {file: secret for file, secret in specs.items() if own.intersection(secret["hosts"])}
        # Whether there is anything to download shows only on the nodes.
        may_be_unset = needed if options.keep_secrets else download_secrets(target)
        secrets.require_set(site.loaded, needed, may_be_unset)
