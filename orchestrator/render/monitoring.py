"""The bundle's files for Prometheus and Grafana."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from orchestrator import engines
from orchestrator.catalog.figures import figures
from orchestrator.render.templates import render_template
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec import placeholders
from orchestrator.spec.addresses import EVERYWHERE, host_port
from orchestrator.spec.deployment import PoolSpec, engine_pools, is_paired, pool_names
from orchestrator.spec.gateway import METRICS_PATH
from orchestrator.spec.meter import is_meter
from orchestrator.spec.router import ROUTER
from orchestrator.spec.server import ServerSpec


def files(deployment: Deployment) -> dict[str, str]:
    return {
        "prometheus.yml": _scrape_file(deployment),
        "prometheus-rules.yml": _rules(deployment),
        "grafana-dashboard.json": _dashboard(),
    }


def _scrape_file(deployment: Deployment) -> str:
    gateway = deployment.spec["gateway"]
    # Behind a gateway, an engine's metrics come through its guard.
    roles = {"guard": "replicas", "gateway": "gateways"} if gateway else {"engine": "replicas"}
    targets: dict[str, list[dict[str, Any]]] = {"replicas": [], "gateways": [], "meters": []}
    pools = pool_names(deployment.spec)
    for host, server in deployment.servers():
        if server["role"] in roles and server["port"] and server["name"] != ROUTER:
            kind = "meters" if is_meter(server) else roles[server["role"]]
            targets[kind].append(_target(deployment, host, server, pools[server["replica"]]))
    addresses = [target["address"] for target in targets["replicas"]]
    return render_template(
        "prometheus/prometheus.yml.j2",
        name=deployment.name,
        on_loopback=any(address.startswith(("127.", "[::1]", "localhost")) for address in addresses),
        has_tls=gateway and gateway["tls"] != "off",
        metrics_path=METRICS_PATH,
        **targets,
    )


def _target(deployment: Deployment, host: str, server: ServerSpec, pool: str) -> dict[str, Any]:
    bind, replica = server["bind"], server["replica"]
    if bind in EVERYWHERE or placeholders.NODE_FACT.search(bind):
        bind = deployment.hosts[host]["fabric_address"] or deployment.spec["members"][host]["hostname"]
    labels = {"deployment": deployment.name, "pool": pool, "replica": replica}
    return {"address": host_port(bind, server["port"] or 0), "labels": labels}


def _rules(deployment: Deployment) -> str:
    pools = engine_pools(deployment.spec)
    # A watcher keeps an idle engine's counters moving, unless that engine answers only a router.
    watched = [
        name for name, pool in pools.items() if not is_paired(pool) or pool["transfer"]["answers_alone"]
    ]
    return render_template(
        "prometheus/rules.yml.j2",
        name=deployment.name,
        figures=figures(),
        sources=_sources(pools),
        progress=sorted(
            {name for pool in pools.values() for name in pool["engine_traits"]["progress_metrics"]}
        ),
        busy=sorted({name for pool in pools.values() for name in pool["rollout"]["busy_gauges"]}),
        watched=watched if deployment.spec["gateway"] else [],
        has_gateway=bool(deployment.spec["gateway"]),
        hang_seconds=deployment.spec["settings"].get("gateway.hang_seconds") or 0,
        in_job=partial(_matching, matcher=f'job="m3deploy-{deployment.name}"'),
        matching=_matching,
    )


def _sources(pools: Mapping[str, PoolSpec]) -> list[tuple[dict[str, str], dict[str, list[str]]]]:
    """For each engine in each role: the labels of its recorded figures, and what each is read from."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, pool in pools.items():
        groups[pool["engine"], pool["role"]].append(name)
    sources = []
    for (engine, role), names in sorted(groups.items()):
        in_pools = f'pool=~"{"|".join(names)}"'
        table = {
            figure: [_matching(selector, in_pools) for selector in selectors]
            for figure, selectors in engines.metrics(pools[names[0]]).items()
        }
        sources.append(({"engine": engine} | ({} if role == "serve" else {"role": role}), table))
    return sources


def _matching(selector: str, matcher: str) -> str:
    """A selector with one more matcher of labels."""
    name, _, matchers = selector.partition("{")
    return f"{name}{{{matcher},{matchers}" if matchers else f"{name}{{{matcher}}}"


@cache
def _dashboard() -> str:
    return render_template("grafana/dashboard.json.j2", figures=figures())
