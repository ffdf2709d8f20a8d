"""A job's batch step, on its first node: it starts the ranks, and proves, publishes and drains the engine."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.node.slurm.job import Job
from orchestrator.node.slurm.queue import slurm
from orchestrator.node.slurm.rank import claim_ports
from orchestrator.node.system import web
from orchestrator.node.system.files import write_json
from orchestrator.node.system.network import chosen_fabric
from orchestrator.spec.findings import Fault
from orchestrator.spec.server import own_address
from orchestrator.spec.slurm import DRAIN_DELAY_SECONDS, PORT_VARIABLE, RENDEZVOUS_VARIABLE

# The first is Slurm's warning of the time limit, and the second is from stop.sh.
TIME_IS_UP, STOP = signal.SIGUSR1, signal.SIGUSR2
_FIRST_RENDEZVOUS_PORT = 22000
_SEE_LOG = "Read the lines above. `m3deploy diagnose` names the known failures in a log."


def serve(job: Job) -> None:
    # Other accounts share the node's /tmp and /dev/shm, where engines keep their sockets.
    os.umask(0o077)
    # scancel and a requeue signal every process at once, so there is nothing left to drain.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        BatchStep(job).run()
    finally:
        shutil.rmtree(job.own_run, ignore_errors=True)


class BatchStep:
    def __init__(self, job: Job) -> None:
        self.job, self.pool = job, job.spec["pool"]
        self.signals: set[int] = set()
        for number in (TIME_IS_UP, STOP):
            signal.signal(number, lambda received, _: self.signals.add(received))
        self.address = chosen_fabric(None, job.spec["fabric_interface"])["address"]
        self.port = claim_ports(job.spec["first_port"], 1)
        self.host = own_address(job.head, {"fabric_address": self.address})
        self.endpoint = job.own_run / "endpoint.json"
        self.ranks = self._start_ranks()

    def run(self) -> None:
        if self._becomes_healthy():
            self._prove_and_publish()
            while self._goes_on():
                time.sleep(1)
            self._drain()
        elif STOP not in self.signals:
            # If it were renewed, it would hold its devices for ever and never serve.
            fix = "Raise slurm.time, or lower rollout.drain_seconds."
            raise Fault("startup-timeout", "the time to drain came before the engine had loaded", fix)
        if self.job.spec["renew"] and STOP not in self.signals:
            slurm("scontrol", "requeue", os.environ["SLURM_JOB_ID"])
        else:
            slurm("scancel", os.environ["SLURM_JOB_ID"])
        # Wait for Slurm's SIGTERM.
        time.sleep(60)

    def _start_ranks(self) -> subprocess.Popen[bytes]:
        rendezvous = claim_ports(_FIRST_RENDEZVOUS_PORT, self.job.spec["rendezvous_ports"])
        variables = {
            "M3_HEAD_ADDRESS": self.address,
            PORT_VARIABLE: str(self.port),
            RENDEZVOUS_VARIABLE: str(rendezvous),
        }
        print(f"m3deploy: starting version {self.job.spec['version']}, with its head at {self.address}")
        # If a rank fails, srun ends the others at once. If it exits with 0, they get time to stop.
        together = ["--kill-on-bad-exit=1", f"--wait={self.job.head['stop_timeout_seconds'] + 1}"]
        srun = ["srun", "--export=ALL", "--label", "--whole", "--cpu-bind=none", "--mpi=none", *together]
        rank = [sys.executable, "-ISBu", "-X", "utf8", str(self.job.staged / "program"), "rank"]
        return subprocess.Popen([*srun, *rank], env={**os.environ, **variables}, stdin=subprocess.DEVNULL)

    def _goes_on(self) -> bool:
        """Whether the job has not been told to end. Raises a Fault if its ranks have ended."""
        if self.ranks.poll() is not None:
            raise Fault(
                "start-failed", f"the ranks have ended, with status {self.ranks.returncode}", _SEE_LOG
            )
        return not self.signals

    def _becomes_healthy(self) -> bool:
        """Wait for the engine to load. False if the job is told to end first."""
        limit = self.pool["probe"]["start_timeout_seconds"]
        deadline = time.monotonic() + limit
        while self._goes_on():
            if web.request(f"http://{self.host}:{self.port}/health", timeout_seconds=25).status == 200:
                return True
            if time.monotonic() > deadline:
                fix = "If it is only slow, raise health.start_timeout_seconds."
                raise Fault("startup-timeout", f"the engine is not healthy after {limit} s", fix)
            time.sleep(1)
        return False

    def _prove_and_publish(self) -> None:
        if _accounts_on(self.port) - {os.getuid()}:
            message = (
                f"another account took port {self.port} while the engine loaded, and would be sent the key"
            )
            raise Fault("port-in-use", message, "Submit the job again.")
        if not self._helper("prove", self.host):
            raise Fault("wrong-answer", "the engine did not give the known answer", _SEE_LOG)
        url = f"http://{self.host if self.job.head['bind'] == '127.0.0.1' else self.address}:{self.port}/v1"
        write_json(self.endpoint, {"url": url, "model": self.pool["probe"]["model_name"]})
        print(f"m3deploy: serving at {url}")

    def _drain(self) -> None:
        """Let the requests end, and then the engine. Slurm's own signals would also end the image's mount."""
        self.endpoint.unlink()
        print("m3deploy: draining")
        self._helper("drain", str(DRAIN_DELAY_SECONDS), self.host)
        head = int((self.job.own_run / "head.pid").read_text())
        deadline = time.monotonic() + self.job.head["stop_timeout_seconds"]
        with suppress(ProcessLookupError):
            os.kill(head, signal.SIGTERM)
        while os.path.exists(f"/proc/{head}") and time.monotonic() < deadline:
            time.sleep(0.2)

    def _helper(self, *step: str) -> bool:
        key_file = self.job.spec["helper_settings"]["key_file"]
        settings = {"port": self.port, "key_file": key_file and str(self.job.node.path(key_file))}
        return self.job.helper(self.job.own_run, settings, step, {})


def _accounts_on(port: int) -> set[int]:
    """The user ids of the accounts that listen on a port of this node."""
    tables = Path("/proc/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()]
    # The columns are the local address, the state (0A is listening) and the user id.
    return {int(row[7]) for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"}
