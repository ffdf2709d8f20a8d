"""start.sh, status.sh and stop.sh, on the login node."""

from __future__ import annotations

import os
import subprocess
import time
from typing import NamedTuple, Sequence

from orchestrator.node.slurm.job import Job
from orchestrator.node.system.files import read_document
from orchestrator.spec.findings import Fault
from orchestrator.spec.slurm import job_name

POLL_SECONDS = 3
_FIELDS = "JobID:24,Name:120,State:24,RestartCnt:12"


class Queued(NamedTuple):
    id: str
    pool: str
    state: str
    restarts: str


def slurm(*argv: str) -> str:
    """Run a Slurm command. A user's defaults for squeue and scancel are left out: they can hide a job."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))
    }
    done = subprocess.run(argv, env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise Fault("slurm-failed", f"{argv[0]} failed", "Correct what it reports above.")
    return done.stdout


def queued(job: Job) -> list[Queued]:
    """This account's jobs of the deployment, in any pool."""
    prefix = job_name(job.node.name, "")
    table = slurm("squeue", "--me", "--all", "--noheader", "--sort=i", f"--Format={_FIELDS}")
    rows = [line.split() for line in table.splitlines()]
    return [
        Queued(row[0], row[1][len(prefix) :], *row[2:])
        for row in rows
        if len(row) == 4 and row[1].startswith(prefix)
    ]


def start(jobs: list[Job], as_successor: bool) -> None:
    """Submit a job for each replica that has none, or one more for each pool."""
    for job in jobs:
        if not (job.staged / "staged").exists():
            raise Fault(
                "not-staged", f"this version of the pool {job.spec['name']} is not staged", "Run stage.sh."
            )
        # sbatch would hand the secrets' variables to Slurm's controller.
        for secret in job.spec["secrets"].values():
            os.environ.pop(secret["env"] or "", None)
    for job in jobs:
        pool = job.spec["name"]
        present = [each.id for each in queued(job) if each.pool == pool]
        if present:
            print(
                f"{pool}: already queued, each in the version that it was submitted with: {' '.join(present)}"
            )
        job.logs.mkdir(exist_ok=True)
        # As an argument, because an SBATCH_JOB_NAME would win over the script's.
        options = [f"--job-name={job_name(job.node.name, pool)}", f"--chdir={job.logs}", "--parsable"]
        for _ in range(1 if as_successor else job.spec["replicas"] - len(present)):
            job_id = slurm("sbatch", *options, str(job.rendered / "job.sbatch")).strip().partition(";")[0]
            print(f"{pool}: submitted job {job_id}, which logs in {job.logs}")


def status(job: Job) -> None:
    """Print each job with its endpoint, which counts only while Slurm runs the job that wrote it."""
    for each in queued(job):
        endpoint = read_document(job.run_folder(each.id, each.restarts) / "endpoint.json")
        url = endpoint["url"] if endpoint and each.state == "RUNNING" else "-"
        print(each.id, each.pool, each.state, url)


def stop(job: Job, words: Sequence[str]) -> None:
    """Drain and end the jobs that `words` name by id or pool, or else all, and wait until they are gone."""
    present = queued(job)
    if unknown := set(words) - {word for each in present for word in (each.id, each.pool)}:
        raise Fault("invalid-value", f"{min(unknown)} is no job or pool in the queue", "See status.sh.")
    chosen = {each.id for each in present if not words or each.id in words or each.pool in words}
    told: set[Queued] = set()
    # A job that is requeued meanwhile comes back in another state, and is told again.
    while left := [each for each in queued(job) if each.id in chosen]:
        for each in set(left) - told:
            if each.state == "RUNNING":
                print(f"{each.pool}: draining job {each.id}")
                slurm("scancel", "--quiet", "--batch", "--signal=USR2", each.id)
            elif each.state != "COMPLETING":
                print(f"{each.pool}: cancelling job {each.id}")
                slurm("scancel", "--quiet", each.id)
        told.update(left)
        time.sleep(POLL_SECONDS)
