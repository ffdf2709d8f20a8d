"""Which machine each entry of `nodes` and `gateway.hosts` means, however it is spelled.

A machine is its address and port. Its name stays as the profile writes it, since records and bundles
hold that name. What only the nodes can tell, such as two aliases of one machine, is found on connecting.
"""

from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.profile.hosts import MAX_NODES, HostError, Target, expand
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.nodes import NodeEntry, Ssh
from orchestrator.profile.source import Key
from orchestrator.spec.deployment import Address

Socket = tuple[str, int]


class ListedHost(NamedTuple):
    name: str
    address: Address
    # Where ssh connects to.
    socket: Socket
    # The same if the entry had no `hostname`, by which gateway.hosts can name this node too.
    labelled: Socket
    entry: NodeEntry
    # Where the profile lists it.
    key: Key


def listed_nodes(loaded: LoadedProfile, entries: list[NodeEntry]) -> list[ListedHost]:
    """The profile's nodes, with ranges expanded. A machine that is listed twice is refused."""
    from_inventory = loaded.profile.inventory is not None
    keyed: list[tuple[Key, NodeEntry]] = [
        (("inventory",) if from_inventory else ("nodes", index), entry) for index, entry in enumerate(entries)
    ]
    nodes = _expanded(loaded, keyed)
    _refuse_repeats(loaded, nodes)
    return nodes


def gateway_hosts(loaded: LoadedProfile, entries: list[str]) -> dict[str, Address]:
    """The gateway's machines by name. One that is among the nodes has that node's name and address."""
    nodes = [node for pool in loaded.pools for node in listed_nodes(pool, pool.profile.nodes)]
    by_name = {node.name.lower(): node for node in nodes}
    by_socket = {node.socket: node for node in nodes} | {node.labelled: node for node in nodes}
    key = ("gateway", "hosts")
    hosts = []
    for host in _expanded(loaded, [(key, NodeEntry(host=entry)) for entry in dict.fromkeys(entries)]):
        if node := by_name.get(host.name.lower()) or by_socket.get(host.socket):
            _refuse_another_login(loaded, host, node)
            hosts.append(node._replace(key=key))
        else:
            hosts.append(host)
    _refuse_repeats(loaded, hosts)
    return dict(sorted((host.name, host.address) for host in hosts))


def _expanded(loaded: LoadedProfile, entries: list[tuple[Key, NodeEntry]]) -> list[ListedHost]:
    hosts, findings = [], []
    for key, entry in entries:
        try:
            hosts += _hosts_of(entry, key, loaded.profile.ssh)
        except HostError as error:
            findings.append(loaded.finding("layout", key, error.message, error.fix))
        if len(hosts) > MAX_NODES:
            message = f"there are more than {MAX_NODES} nodes"
            raise Refusal(loaded.finding("too-large", key, message, "Split them into several deployments."))
    if findings:
        raise Refusal(*findings)
    return hosts


def _hosts_of(entry: NodeEntry, key: Key, ssh: Ssh) -> list[ListedHost]:
    labels = expand(entry.host)
    if len(labels) > 1 and (entry.fabric_address or entry.hostname):
        message = f"the range {entry.host} would give {len(labels)} nodes one address"
        raise HostError(message, "Use fabric_interface, or list each node.")
    hosts = []
    for label in labels:
        target = _reached(label, entry.hostname) if entry.hostname else label
        # `hostname: localhost` with an account or port under `ssh` is a login, as through a tunnel.
        local = target.local and (label.local or not (ssh.user or ssh.port))
        address = Address(hostname=target.hostname, user=target.user, port=target.port, local=local)
        socket = target.socket(None if local else ssh.port)
        hosts.append(ListedHost(label.name, address, socket, label.socket(socket[1]), entry, key))
    return hosts


def _reached(label: Target, hostname: str) -> Target:
    """The address in `hostname`, with the account and port that either it or `host` gives."""
    target, *others = expand(hostname)
    if others:
        raise HostError(f"the hostname of {label.name} is a range", "List each node with its own address.")
    for part, first, second in (("account", label.user, target.user), ("port", label.port, target.port)):
        if first and second and first != second:
            message = f"{label.hostname} has the {part} {first} in host, but {second} in hostname"
            raise HostError(message, "Keep one of them.")
    return Target(target.hostname, target.user or label.user, target.port or label.port)


def _refuse_repeats(loaded: LoadedProfile, hosts: list[ListedHost]) -> None:
    by_socket: dict[Socket, ListedHost] = {}
    # Names are folders of a bundle, and some disks ignore their case.
    names: set[str] = set()
    findings: list[Finding] = []
    for host in hosts:
        if first := by_socket.get(host.socket):
            message = f"{host.name} is listed twice"
            if first.name != host.name:
                message += f": it and {first.name} are both {host.socket[0]}, port {host.socket[1]}"
            findings.append(loaded.finding("layout", host.key, message, "Remove one."))
        elif host.name.lower() in names:
            message = f"{host.name} is listed twice, with different addresses or ports"
            fix = "Remove one. If they are two machines, name one apart: {host: NAME, hostname: ADDRESS}."
            findings.append(loaded.finding("layout", host.key, message, fix))
        by_socket.setdefault(host.socket, host)
        names.add(host.name.lower())
    if findings:
        raise Refusal(*findings)


def _refuse_another_login(loaded: LoadedProfile, gateway: ListedHost, node: ListedHost) -> None:
    """Refuse an account or port that only the gateway's entry has: a machine gets one login."""
    user, port = gateway.address["user"], gateway.address["port"]
    if user and user != (node.address["user"] or loaded.profile.ssh.user):
        difference = f"the account {user}"
    elif port and port != node.socket[1]:
        difference = f"the port {port}"
    else:
        return
    message = f"gateway.hosts gives {difference} for {node.name}, which its entry as a node does not"
    fix = f"Write only {node.name} here. Its account and port are those of the node."
    raise Refusal(loaded.finding("layout", gateway.key, message, fix))
