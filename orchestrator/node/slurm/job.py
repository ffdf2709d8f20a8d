"""A pool's job: its folders on shared storage, and how a command runs in its engine's environment."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Mapping, Sequence

from orchestrator.node.runtimes import virtualenv
from orchestrator.node.system.context import Node
from orchestrator.node.system.files import write_json
from orchestrator.spec import layout
from orchestrator.spec.findings import NodeFinding
from orchestrator.spec.slurm import HELPER, JobSpec


def report(finding: NodeFinding) -> None:
    lines = [f"{finding['severity']}[{finding['code']}] {finding['message']}", finding["detail"]]
    print(*filter(None, lines), f"fix: {finding['fix']}", sep="\n  ", file=sys.stderr)


class Job:
    def __init__(self, file: Path) -> None:
        self.rendered = file.parent
        self.spec: JobSpec = json.loads(file.read_text(encoding="utf-8"))
        self.head = self.spec["ranks"][0]
        self.node = Node(self.spec["deployment"], {}, root=Path(os.environ["M3_STATE"]))
        self.staged = self.node.folder / "jobs" / self.spec["version"]
        self.logs = self.node.folder / "logs"

    def run_folder(self, job_id: str, restarts: str) -> Path:
        """The folder of one run of a job. Each requeue gets a new one, so it finds no stale endpoint."""
        return self.node.folder / "runs" / f"{job_id}.{restarts}"

    @property
    def own_run(self) -> Path:
        return self.run_folder(os.environ["SLURM_JOB_ID"], os.environ.get("SLURM_RESTART_COUNT", "0"))

    @property
    def image_file(self) -> Path:
        assert self.head["container"]
        digest = self.head["container"]["image"].rpartition(":")[2]
        return self.node.root / "images" / f"{digest}-{os.uname().machine}.sif"

    def secret_file(self, name: str) -> Path:
        return self.node.path(layout.secret_path(self.node.name, name))

    def inside(
        self, argv: Sequence[str], variables: Mapping[str, str], home: Path, options: Sequence[str]
    ) -> tuple[list[str], dict[str, str]]:
        """The command and environment that run `argv` where the engine runs. `ps` shows no variable."""
        home.mkdir(parents=True, exist_ok=True)
        environment = {
            name: value for name, value in os.environ.items() if name not in self.spec["rival_variables"]
        }
        if env := self.head["virtualenv"]:
            if env["packages"]:
                environment["PATH"] = f"{virtualenv.folder(self.node, env)}/bin:{environment['PATH']}"
            return list(argv), {**environment, **variables}
        # Without --no-eval, Apptainer would run a $(...) in a variable's value.
        apptainer = ["apptainer", "--quiet", "exec", "--cleanenv", "--no-eval"]
        apptainer += [f"--home={home}", f"--pwd={home}"]
        passed = {f"APPTAINERENV_{name}": value for name, value in variables.items()}
        own = mount(str(self.node.folder), str(self.node.folder), read_only=False)
        return [*apptainer, own, *options, str(self.image_file), *argv], {**environment, **passed}

    def helper(
        self,
        folder: Path,
        settings: Mapping[str, Any],
        step: Sequence[str],
        variables: Mapping[str, str],
        options: Sequence[str] = (),
    ) -> bool:
        """Run a step of the pods' helper with `folder` as its home, and say whether it succeeded."""
        write_json(folder / "helper.json", {**self.spec["helper_settings"], **settings})
        argv = ["python3", "-B", "-m", HELPER, str(folder / "helper.json"), *step]
        variables = {**variables, "PYTHONPATH": str(self.staged / "program")}
        command, environment = self.inside(argv, variables, folder, options)
        return subprocess.run(command, env=environment, cwd=folder, stdin=subprocess.DEVNULL).returncode == 0


def mount(source: str, target: str, read_only: bool) -> str:
    """Apptainer's option for a bind mount. Its fields are CSV, so a path may hold a comma."""
    fields = ["type=bind", f"src={source}", f"dst={target}", *(["ro"] if read_only else [])]
    return "--mount=" + ",".join('"' + field.replace('"', '""') + '"' for field in fields)
