"""`usage`: what each named key has used, added up over the gateways."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import unquote

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.site import Site
from orchestrator.node.gateway import usage
from orchestrator.spec.deployment import gateway_hosts
from orchestrator.spec.meter import COUNTS, UsageRow


class KeyUsage(NamedTuple):
    name: str
    by_model: dict[str, Counter[str]]

    def as_json(self) -> dict[str, Any]:
        models = [_entry(model, counts) for model, counts in sorted(self.by_model.items())]
        return {**_entry(self.name, sum(self.by_model.values(), Counter())), "models": models}


class Usage(NamedTuple):
    keys: list[KeyUsage]
    # An error for each gateway whose counts are missing.
    findings: list[Finding]


def read_usage(site: Site, last_seconds: int | None) -> Usage:
    """The usage of the profile's keys, and of those that it once had."""
    gateway = site.deployment.spec["gateway"]
    if gateway is None:
        message = "this profile has no gateway, and only a gateway counts usage"
        raise Refusal(site.loaded.finding("no-gateway", "gateway", message, "Add one, with gateway.keys."))
    hosts = gateway_hosts(site.deployment.spec)
    with site.reading(partial=True) as cluster:
        reached = [host for host in hosts if host in cluster.hosts]
        rows, failures = cluster.gather(usage.read.given(last_seconds), reached)
        failures += [cluster.unreachable[host] for host in hosts if host in cluster.unreachable]
    return Usage(_by_key(gateway.get("keys", {}), (row for own in rows.values() for row in own)), failures)


def _by_key(names: Iterable[str], rows: Iterable[UsageRow]) -> list[KeyUsage]:
    keys: dict[str, dict[str, Counter[str]]] = {name: defaultdict(Counter) for name in names}
    for row in rows:
        by_model = keys.setdefault(row["key"], defaultdict(Counter))
        by_model[unquote(row["model"])].update(row["counts"])
    return [KeyUsage(name, keys[name]) for name in sorted(keys)]


def _entry(name: str, counts: Counter[str]) -> dict[str, Any]:
    return {"name": name, **{count: counts[count] for count in COUNTS}}
