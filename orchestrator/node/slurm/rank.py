"""One task of a job: it checks its node's devices, and becomes the engine."""

from __future__ import annotations

import os
import socket
import sys
from contextlib import ExitStack
from typing import Any

from orchestrator.node.preflight.judge import Verdict, check_devices, privacy
from orchestrator.node.preflight.read.tools import read_devices
from orchestrator.node.slurm.job import Job, mount, report
from orchestrator.node.system.files import write_file
from orchestrator.node.system.network import chosen_fabric
from orchestrator.spec import placeholders
from orchestrator.spec.findings import Fault
from orchestrator.spec.slurm import PORT_VARIABLE, RENDEZVOUS_VARIABLE

# The sockets by which this process claims its ports. They must stay open for as long as it runs.
_claims: list[ExitStack] = []


def run(job: Job) -> None:
    rank = int(os.environ["SLURM_PROCID"])
    fabric = chosen_fabric(None, job.spec["fabric_interface"])
    variables = {
        name: os.environ[name] for name in ("M3_STATE", "M3_HEAD_ADDRESS", PORT_VARIABLE, RENDEZVOUS_VARIABLE)
    }
    variables.update(M3_FABRIC_ADDRESS=fabric["address"], M3_FABRIC_INTERFACE=fabric["interface"])
    devices = _allocated(job)
    if job.spec["device_variable"]:
        variables[job.spec["device_variable"]] = ",".join(devices)
    _check_node(job, devices, fabric["address"])
    if rank:
        # SGLang's other ranks listen too.
        variables[PORT_VARIABLE] = str(claim_ports(job.spec["first_port"], 1))
    else:
        write_file(job.own_run / "head.pid", str(os.getpid()))
    facts = {"fabric_address": fabric["address"]}
    cache = job.node.path(placeholders.fill(job.spec["cache_folder"], facts))
    mounts = [
        mount(str(job.node.path(each["source"])), str(job.node.path(each["target"])), each["read_only"])
        for each in (job.head["container"]["mounts"] if job.head["container"] else [])
        if each["source"] != job.spec["cache_folder"]
    ]
    script = ["/bin/sh", str(job.rendered / f"rank-{rank}.sh")]
    command, environment = job.inside(script, variables, cache, [*job.spec["apptainer_options"], *mounts])
    os.chdir(cache)
    os.execvpe(command[0], command, environment)


def claim_ports(first: int, count: int) -> int:
    """Claim `count` free ports in a row, from `first` up, against our other jobs. Returns the lowest."""
    for start in range(first, 65536 - count, count):
        with ExitStack() as trial, ExitStack() as claims:
            try:
                for port in range(start, start + count):
                    trial.enter_context(socket.socket()).bind(("", port))
                    # An engine may listen only once it has loaded, so an abstract socket marks the port.
                    claim = claims.enter_context(socket.socket(socket.AF_UNIX))
                    claim.bind(f"\0m3deploy-port-{port}")
                    claim.set_inheritable(True)
            except OSError:
                continue
            _claims.append(claims.pop_all())
            return start
    raise Fault("port-in-use", f"this node has no free port from {first} up", "Lower serving.port.")


def _allocated(job: Job) -> list[str]:
    """The devices that Slurm gave this task. A node that is the job's alone may give more than it needs."""
    needed = [str(index) for index in job.head["devices"]]
    if not job.spec["device_variable"]:
        return needed
    given = list(filter(None, os.environ.get(job.spec["device_variable"], "").split(",")))
    if len(given) < len(needed):
        message = f"{job.spec['device_variable']} lists {len(given)} devices, and a rank needs {len(needed)}"
        raise Fault("device-count", message, "Correct slurm.gres, or remove it.")
    return given[: len(needed)]


def _check_node(job: Job, devices: list[str], address: str) -> None:
    """Hold the task's devices and address to preflight's rules, and exit if one is broken."""
    pool = job.spec["pool"]
    needs = pool["requirements"]
    findings = []
    if job.head["group"] or job.head["bind"] != "127.0.0.1":
        findings += privacy.findings(
            [{"kind": "ranks" if job.head["group"] else "clients", "address": address}]
        )
    if found := read_devices(needs["vendor"], needs["tool_timeout_seconds"], needs["tensor_parallel"] > 1):
        # Where Slurm fences devices in, the tool shows only the job's, from 0. It may then name them by UUID.
        indexes = list(map(int, devices)) if all(map(str.isdigit, devices)) else job.head["devices"]
        needs["devices_per_node"] = len(indexes)
        # Apptainer gives the engine the node's own driver, as a process has it.
        host: Any = {"servers": [{**job.head, "devices": indexes, "container": None}]}
        deployment: Any = {"pools": {"": pool}, "replicas": [{"name": job.head["replica"], "pool": ""}]}
        facts: Any = {"accelerators": found, "claims": [], "unread": {}}
        verdict = Verdict(deployment, host, facts)
        check_devices(verdict)
        findings += [finding for _, finding in verdict.findings]
    findings = [finding for finding in findings if finding["code"] not in needs["waive"]]
    for finding in findings:
        report({**finding, "message": f"on {socket.gethostname()}: {finding['message']}"})
    if any(finding["severity"] == "error" for finding in findings):
        sys.exit(1)
