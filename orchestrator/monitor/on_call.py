"""Finding deployments with no profile at hand: `list`, and --deployment."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.hardware import device_vendors
from orchestrator.monitor.members import host_names
from orchestrator.monitor.site import Site
from orchestrator.node.ops import overview
from orchestrator.node.ops.overview import NodeOverview, Resident
from orchestrator.plan.history import up_to_date
from orchestrator.profile.load import load_profile
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.pools import only
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.build import resolve
from orchestrator.resolve.deployment import Deployment
from orchestrator.spec.deployment import Address, DeploymentSpec, HostSpec, engine_pools
from orchestrator.spec.record import Drain, in_force, latest_drains

TOOL_SECONDS = 10


class NodeShare(NamedTuple):
    """What one deployment has of one node."""

    name: str
    devices: list[int]
    ports: list[int]
    drain: Drain | None


class ListedNode(NamedTuple):
    host: str
    deployments: list[NodeShare]
    # Both are None where no vendor's tool lists a device.
    devices_free: list[int] | None
    # In use, and by no deployment that this account can read.
    devices_busy: list[int] | None


class ListedDeployment(NamedTuple):
    name: str
    # Also those that were not asked.
    hosts: list[str]
    drained: dict[str, Drain]


class Listing(NamedTuple):
    deployments: list[ListedDeployment]
    nodes: list[ListedNode]
    findings: list[Finding]


def logins(nodes: Sequence[str], sets: Sequence[str], name: str = "any") -> Site:
    """A site that says only how to reach these nodes. What its bundled profile would run is never used."""
    if others := [text for text in sets if not text.strip().startswith("ssh.")]:
        message = f"--set {others[0].partition('=')[0]}: with no profile, only the keys under ssh can be set"
        raise Refusal(Finding("invalid-value", message, "Leave it out, or give the profile."))
    loaded = load_profile("quickstart", [f'name="{name}"', "replicas=auto", *sets], nodes)
    return Site(loaded, resolve(loaded), ())


def found_on(nodes: Sequence[str], sets: Sequence[str], name: str, pool: str | None) -> Site:
    """The site of a deployment as these nodes last knew it, which stands in for its profile."""
    site = logins(nodes, sets, name)
    with Cluster(site.loaded, site.deployment) as cluster:
        cluster.connect(site.deployment.spec["members"])
        known, failures = cluster.gather(overview.last_known.given())
    if not known:
        raise Refusal(*cluster.unreachable.values(), *failures)
    spec = next(iter(known.values()))["deployment"]
    if pool:
        only(list(engine_pools(spec)), pool, "--pool")
    named = {own["host"]: cluster.addresses[typed] for typed, own in known.items()}
    spec["members"] = _members(spec["members"], named, site.loaded.profile.ssh.user)
    hosts = {
        host: HostSpec(host=host, fabric_address=None, fabric_interface=None, servers=[])
        for host in spec["members"]
    }
    return Site(_with_waivers(site.loaded, spec), Deployment(spec, hosts), (), pool=pool)


def _members(
    stored: Mapping[str, Address], named: Mapping[str, Address], user: str | None
) -> dict[str, Address]:
    """The way to each node: as it was typed, or else as it was stored, with the operator's own account."""
    user = next((address["user"] for address in named.values() if address["user"]), user)
    for host in stored.keys() - named.keys():
        if stored[host]["local"]:
            message = f"the node {host} is the machine on which this was applied, which need not be this one"
            raise Refusal(Finding("no-nodes", message, "Name that machine too, with another --node."))
    return {host: named.get(host) or {**at, "user": user or at["user"]} for host, at in stored.items()}


def _with_waivers(loaded: LoadedProfile, spec: DeploymentSpec) -> LoadedProfile:
    """Give the stand-in each pool's waivers, without which preflight would stop `resume` and `rollback`."""
    waivers = {name: pool["requirements"]["waive"] for name, pool in engine_pools(spec).items()}
    first, *others = (
        replace(loaded, pool=name, profile=loaded.profile.model_copy(update={"waive": waive}))
        for name, waive in waivers.items()
    )
    return replace(first, other_pools=tuple(others))


def listing(site: Site) -> Listing:
    """Every deployment on a site's nodes, of any name."""
    with Cluster(site.loaded, site.deployment, excluded=host_names(site.excluded, "--exclude")) as cluster:
        cluster.connect(site.deployment.spec["members"])
        seen, failures = cluster.gather(overview.overview.given(device_vendors(), TOOL_SECONDS))
    deployments = _deployments(seen)
    # A drained node may well be switched off.
    drained = {host for deployment in deployments for host in deployment.drained}
    findings = [
        failure._replace(severity="warning") if failure.node in drained else failure
        for failure in [*cluster.unreachable.values(), *failures]
    ]
    findings += [
        _of_other_account(host, resident)
        for host, node in seen.items()
        for resident in node["residents"]
        if resident["other_root"]
    ]
    return Listing(deployments, [_node(host, node) for host, node in seen.items()], findings)


def _deployments(seen: Mapping[str, NodeOverview]) -> list[ListedDeployment]:
    """One entry for each deployment. Two of one name have different ids."""
    groups: dict[tuple[str, str], dict[str, Resident]] = defaultdict(dict)
    for host, node in seen.items():
        for resident in node["residents"]:
            identity = resident["record"]["id"] if resident["record"] else None
            groups[resident["name"], identity or ""][host] = resident
    found = []
    for (name, _), residents in sorted(groups.items()):
        records = [record for resident in residents.values() if (record := resident["record"])]
        hosts = {host for record in up_to_date(records) for host in record["members"]}
        hosts.update(resident["host"] or host for host, resident in residents.items())
        found.append(ListedDeployment(name, sorted(hosts), in_force(latest_drains(records))))
    return found


def _node(host: str, node: NodeOverview) -> ListedNode:
    shares = [_share(resident) for resident in node["residents"]]
    if node["devices"] is None:
        return ListedNode(host, shares, None, None)
    held = {index for share in shares for index in share.devices}
    free = [index for index, is_used in node["devices"] if index not in held and not is_used]
    busy = [index for index, is_used in node["devices"] if index not in held and is_used]
    return ListedNode(host, shares, free, busy)


def _share(resident: Resident) -> NodeShare:
    servers = resident["record"]["servers"].values() if resident["record"] else []
    return NodeShare(
        resident["name"],
        devices=sorted({index for server in servers for index in server["devices"]}),
        ports=sorted({port for server in servers for port in server["ports"]}),
        drain=in_force(latest_drains([resident["record"]])).get(resident["host"] or ""),
    )


def _of_other_account(host: str, resident: Resident) -> Finding:
    can = "can only list it" if resident["record"] else "may not read it"
    message = f"{resident['name']} is kept in {resident['other_root']} by another account, and this one {can}"
    fix = "Log in as that account, or add --set ssh.become=true."
    return Finding("other-account", message, fix, "warning", node=host)
