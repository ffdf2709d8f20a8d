"""The network between a replica's nodes, or between prefill and decode nodes. Only they import this."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Mapping, Sequence

from orchestrator.node.preflight.read import hccn, rdma
from orchestrator.node.preflight.read.machine import bound
from orchestrator.node.system import network
from orchestrator.node.system.tools import text_of, together
from orchestrator.spec.findings import Fault

if TYPE_CHECKING:
    from orchestrator.node.system.context import Node
    from orchestrator.spec.facts import Calls, Chip, FabricFacts, Facts

CONNECT_SECONDS = 4
RESOLVE_SECONDS = 3
# How long the ports stay open if the playbook that opened them is killed.
KEEPER = ["sleep", "120"]

_listeners: list[socket.socket] = []


def read(node: Node, devices: list[int], timeout_seconds: float) -> FabricFacts:
    resolved, unread = together({"name": partial(_resolve, socket.gethostname())}, RESOLVE_SECONDS)
    kind = node.pool["requirements"]["vendor"]["network"]
    fabric: FabricFacts = {
        "fault": None,
        "address": "",
        "interface": "",
        "interfaces": {},
        "hostname_addresses": None if unread else resolved["name"],
        "rdma": rdma.read(timeout_seconds) if kind == "rdma" else [],
        "chips": hccn.read(devices, timeout_seconds) if kind == "hccn" else [],
    }
    for interface in network.interfaces():
        fabric["interfaces"].setdefault(interface["name"], []).append(interface["address"])
    try:
        place = network.fabric(node)
        fabric["address"], fabric["interface"] = place["address"], place["interface"]
    except Fault as fault:
        fabric["fault"] = fault.finding
    return fabric


def listen(facts: Facts, ports: list[int], detach: bool) -> None:
    """Open the ports that peers dial and a random one, such as collectives use.

    Nothing has to accept: the kernel completes a connection by itself. A port that is in use, as by the
    server about to be replaced, is left alone.
    """
    address = facts["fabric"]["address"]
    # A peer that dialled such an address would reach itself.
    if not address or address.startswith("127.") or address == "::1":
        return
    opened = []
    for port in [*ports, 0]:
        with suppress(OSError):
            listener = bound(address, port)
            listener.listen(socket.SOMAXCONN)
            opened.append(listener)
    facts["listening"] = [listener.getsockname()[1] for listener in opened]
    if not detach:
        _listeners.extend(opened)
        return
    # Each task of a playbook is a process of its own, so another has to hold them.
    facts["keeper_pid"] = subprocess.Popen(
        KEEPER,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[listener.fileno() for listener in opened],
        start_new_session=True,
    ).pid


def hang_up(keeper_pids: Sequence[int]) -> None:
    while _listeners:
        _listeners.pop().close()
    for pid in keeper_pids:
        if text_of(f"/proc/{pid}/cmdline").split("\0")[:-1] == KEEPER:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def call(host: str, replica: Mapping[str, Facts], timeout_seconds: float) -> Calls:
    """Connect to every open port of every peer, and ping from each Ascend chip."""
    connections = {
        (peer, port): partial(_connect, facts["fabric"]["address"], port)
        for peer, facts in replica.items()
        if peer != host
        for port in facts.get("listening", [])
    }
    _, failures = together(connections, CONNECT_SECONDS + 1)
    hosts = list(replica)
    following = hosts[(hosts.index(host) + 1) % len(hosts)]
    own, far = (
        replica[name]["fabric"]["chips"] if "fabric" in replica[name] else [] for name in (host, following)
    )
    pings: list[tuple[int, str, int, bool | None]] = []

    def ping_from(chip: Chip, place: int) -> None:
        # Its counterpart answers over a direct cable too; the next chip only through a switch.
        for other in (far[place:] + far[:place])[:2]:
            if chip["address"] and other["address"]:
                answered = hccn.ping(chip["index"], other["address"], timeout_seconds)
                pings.append((chip["index"], following, other["index"], answered))

    together(
        {place: partial(ping_from, chip, place) for place, chip in enumerate(own)}, 2 * timeout_seconds + 1
    )
    return {
        "failed": [(peer, port, reason) for (peer, port), reason in failures.items()],
        "pings": sorted(pings, key=lambda ping: ping[:3]),
    }


def _connect(address: str, port: int) -> None:
    socket.create_connection((address, port), CONNECT_SECONDS).close()


def _resolve(hostname: str) -> list[str]:
    try:
        return sorted({str(entry[4][0]) for entry in socket.getaddrinfo(hostname, None)})
    except socket.gaierror:
        return []
