"""Host memory, ports and proxies."""

from __future__ import annotations

import ipaddress
from typing import TYPE_CHECKING

from orchestrator.node.preflight.judge.verdict import Verdict, listed, named
from orchestrator.node.system.network import proxy_facts
from orchestrator.spec.deployment import HostSpec, pool_of
from orchestrator.spec.placeholders import NODE_FACT
from orchestrator.spec.text import binary_size_text

if TYPE_CHECKING:
    from orchestrator.spec.facts import ProxyFacts
    from orchestrator.spec.server import ServerSpec

# An allowance for the Python process behind each device.
WORKER_MIB = 2048
# Workers pass messages and NCCL buffers through /dev/shm.
SHM_MIB = 1024
# RDMA pins buffers by the hundred MiB. The usual limits are 64 KiB and 8 MiB.
MEMLOCK_BYTES = 1 << 30


def check_memory(verdict: Verdict, whole: HostSpec) -> None:
    """Check RAM for the engines of every pool on the host, and this pool's shared and locked memory."""
    if not verdict.begin("memory", "machine"):
        return
    machine = verdict.facts["machine"]
    # What our own server holds is freed before the next one starts.
    serving = verdict.facts.get("serving")
    mib_by_device = {
        device: pool_of(verdict.deployment, server["replica"])["requirements"]["host_mib_per_device"]
        for server in whole["servers"]
        if server["role"] == "engine"
        for device in server["devices"]
    }
    needed = sum(mib_by_device.values())
    wanted = needed + WORKER_MIB * len(mib_by_device)
    total = machine["memory_total_mib"]
    available = total if serving else machine["memory_available_mib"] or total
    if available < wanted:
        message = (
            f"{binary_size_text(available << 20)} of RAM is available, "
            f"and the node's engines want about {binary_size_text(wanted << 20)}"
        )
        fix = "Stop other work on the node, or use one with more memory."
        verdict.add("memory", "ram", message, fix, "error" if total < needed else "warning")
    if verdict.spans_nodes or any(len(server["devices"]) > 1 for server in verdict.engines):
        shm = machine["shm_total_mib"] if serving else machine["shm_free_mib"]
        if shm is None:
            verdict.unknown("memory", "the node has no /dev/shm to measure")
        elif shm < SHM_MIB:
            message = (
                f"/dev/shm has {binary_size_text(shm << 20)} free, "
                f"and the engine's workers need {binary_size_text(SHM_MIB << 20)}"
            )
            verdict.add(
                "memory", "shm", message, "Clear it, or enlarge it: mount -o remount,size=50% /dev/shm."
            )
    ports = verdict.facts["fabric"]["rdma"] if "fabric" in verdict.facts else None
    if any(port["state"] == "Active" for port in ports or []):
        for server in verdict.engines:
            _check_memlock(verdict, server)


def _check_memlock(verdict: Verdict, server: ServerSpec) -> None:
    """Check the engine's limit on locked memory. A container's is set as it starts, and root is above any."""
    machine, container = verdict.facts["machine"], server["container"]
    rootless = "docker" in verdict.facts and "name=rootless" in verdict.facts["docker"]["security_options"]
    if container and not rootless:
        if container["ulimits"].get("memlock") != -1 and "IPC_LOCK" not in container["cap_add"]:
            verdict.unknown(
                "memory", f"the container's limit on locked memory is left to {verdict.runtime.title}"
            )
    elif not machine["is_root"] and 0 <= machine["memlock_bytes"] < MEMLOCK_BYTES:
        limit = binary_size_text(machine["memlock_bytes"])
        message = f"this account may lock {limit} of memory, too little for RDMA"
        fix = "Set its memlock to unlimited in /etc/security/limits.conf, or set ssh.become: true."
        verdict.add("memory", "memlock", message, fix)


def check_ports(verdict: Verdict) -> None:
    if not verdict.begin("ports", "ports", "claims", "owners"):
        return
    fix = "Stop what holds it, or choose another port (serving.port, gateway.port)."
    wanted = {port for server in verdict.host["servers"] for port in server["ports"]}
    own: set[int] = set()
    claimed: set[int] = set()
    for claim in verdict.facts["claims"]:
        if claim["deployment"] == verdict.deployment["name"]:
            own.update(claim["ports"] if verdict.facts.get("serving") else ())
        elif shared := sorted(wanted.intersection(claim["ports"])):
            claimed.update(shared)
            message = f"{listed('port', shared)}: held by the deployment {claim['deployment']}"
            verdict.add("ports", "port-in-use", message, fix)
    for port in verdict.facts["ports"]:
        number, holder = port["port"], port["holder"]
        if port["problem"] == "no-address":
            message = f"nothing can listen on {port['bind']}, which is not an address of the node"
            verdict.add(
                "ports", "network-interface", message, "Bind to 127.0.0.1, 0.0.0.0 or one that it has."
            )
        elif port["problem"] == "privileged":
            message = f"this account may not listen on port {number}"
            verdict.add("ports", "port-in-use", message, "Choose a port above 1023, or set ssh.become: true.")
        elif number not in claimed and not (holder["ours"] if holder else number in own):
            who = named(holder) if holder else "a process that this account cannot see"
            verdict.add("ports", "port-in-use", f"port {number} is in use by {who}", fix)


def check_proxy(verdict: Verdict) -> None:
    if not verdict.begin("proxy", "machine"):
        return
    machine = verdict.facts["machine"]
    login = machine["proxy"]
    for server in verdict.engines:
        local = ["localhost", "127.0.0.1"]
        local += [] if NODE_FACT.search(server["bind"]) else [server["bind"]]
        if "fabric" in verdict.facts and verdict.facts["fabric"]["address"]:
            local.append(verdict.facts["fabric"]["address"])
        local = list(dict.fromkeys(local))
        if server["container"]:
            inherited = verdict.facts["docker"]["proxy"] if "docker" in verdict.facts else proxy_facts({})
        else:
            inherited = proxy_facts({}) if machine["has_systemd"] and machine["is_root"] else login
        own = proxy_facts({**server["env"], **server["secret_env"]})
        engine: ProxyFacts = {
            "variables": own["variables"] or inherited["variables"],
            "exempt": own["exempt"] or inherited["exempt"],
        }
        if caught := _caught(engine, local):
            message = f"the engine's {engine['variables'][0]} would catch its calls to {', '.join(caught)}"
            fix = f"Set engine.env.no_proxy to {','.join(local)}."
            fatal = verdict.pool["engine_traits"]["calls_itself"]
            verdict.add("proxy", "proxy", message, fix, "error" if fatal else "warning")
        elif caught := _caught(login, local):
            message = (
                f"the node sets {login['variables'][0]}, which would catch requests to {', '.join(caught)}"
            )
            verdict.add("proxy", "proxy", message, "Add them to the node's no_proxy.", "warning")


def _caught(settings: ProxyFacts, addresses: list[str]) -> list[str]:
    entries = [entry.strip().lstrip(".") for entry in settings["exempt"].split(",")]
    if not settings["variables"] or "*" in entries:
        return []
    return [address for address in addresses if not any(_covers(entry, address) for entry in entries)]


def _covers(entry: str, address: str) -> bool:
    try:
        return ipaddress.ip_address(address) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return entry == address
