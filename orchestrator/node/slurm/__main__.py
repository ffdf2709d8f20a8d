"""The program behind the rendered scripts. It lies in program/, beside pools/."""

from __future__ import annotations

import sys
from pathlib import Path

from orchestrator.node.slurm import batch, queue, rank, stage
from orchestrator.node.slurm.job import Job, report
from orchestrator.spec.findings import Fault


def main(command: str, *words: str) -> None:
    here = Path(__file__).absolute().parents[1]
    jobs = [Job(path) for path in sorted(here.glob("pools/*/job.json"))]
    # A staged copy holds one pool, and any pool's job knows the deployment's folders.
    if command == "serve":
        batch.serve(jobs[0])
    elif command == "rank":
        rank.run(jobs[0])
    elif command == "status":
        queue.status(jobs[0])
    elif command == "stop":
        queue.stop(jobs[0], words)
    elif command == "start":
        queue.start(_chosen(jobs, set(words) - {"--successor"}), as_successor="--successor" in words)
    else:
        stage.stage(_chosen(jobs, set(words)))


def _chosen(jobs: list[Job], pools: set[str]) -> list[Job]:
    names = [job.spec["name"] for job in jobs]
    if unknown := pools - set(names):
        raise Fault("pool-unknown", f"there is no pool {min(unknown)}", f"The pools are {', '.join(names)}.")
    return [job for job in jobs if job.spec["name"] in (pools or names)]


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Fault as fault:
        report(fault.finding)
        sys.exit(1)
    except OSError as error:
        sys.exit(f"m3deploy: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
