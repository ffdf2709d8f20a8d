"""A batch script: its #SBATCH directives by sbatch(1), and the rest as a shell script."""

import re
import shlex

from orchestrator.importer.launch import LaunchRecord
from orchestrator.importer.report import ImportReport
from orchestrator.importer.shell.values import Word

_SHORT = {"A": "account", "C": "constraint", "G": "gpus", "J": "job-name", "N": "nodes", "a": "array"}
_SHORT |= {"c": "cpus-per-task", "e": "error", "n": "ntasks", "o": "output", "p": "partition", "q": "qos"}
_SHORT |= {"t": "time", "w": "nodelist", "x": "exclude", "D": "chdir", "L": "licenses", "M": "clusters"}
# A job's name, shape, signals and log are m3deploy's. It asks for the devices too, unless they have a type.
_REPLACED = re.compile(
    r"(job-name|nodes|ntasks.*|tasks-per-node|gpus-per-task|signal|output|error|open-mode|requeue)=.*"
    r"|(gres|gpus|gpus-per-node)=(gpu:?)?[0-9]*"
)
# These change what runs, or may hold a secret.
_LEFT_OUT = ("array", "export", "comment", "wrap", "wait", "chdir", "container", "dependency", "begin")


def read(text: str, report: ImportReport) -> LaunchRecord:
    directives = _directives(text, report)

    def count(name: str, pattern: str = r"(?:.*:)?([0-9]{1,4})") -> int:
        match = re.match(pattern, directives[name].text) if name in directives else None
        return int(match[1] or 1) if match else 0

    # Of a range of nodes, such as 2-4, the least.
    nodes = count("nodes") or 1
    tasks = count("ntasks-per-node") or count("ntasks") // nodes or 1
    devices = (
        count("gres", r"(?:.*,)?gpu(?::(?![0-9]+(?:,|$))[^:,]+)?(?::([0-9]{1,4}))?")
        or count("gpus-per-node")
        or count("gpus") // nodes
        or count("gpus-per-task") * tasks
    )
    launch = LaunchRecord(report, script=text, nodes=nodes, devices=devices or None)
    told = {"NNODES": nodes, "JOB_NUM_NODES": nodes, "NTASKS": nodes * tasks, "GPUS_ON_NODE": devices}
    told |= {
        name.upper().replace("-", "_"): count(name) for name in ("gpus", "gpus-per-node", "cpus-per-task")
    }
    launch.variables = {f"SLURM_{name}": str(number) for name, number in told.items() if number}
    for name, (value, line) in directives.items():
        if name in _LEFT_OUT or len(name) == 1:
            report.left_out(line, f"the directive {name} is left out", "See `replicas` and engine.env.")
        elif name == "cpus-per-task":
            # m3deploy runs one task on each node.
            launch.settings[f"slurm.{name}"] = count(name) * tasks
        elif not _REPLACED.fullmatch(f"{name}={value}"):
            launch.settings[f"slurm.{name}"] = value or True
    return launch


def _directives(text: str, report: ImportReport) -> dict[str, Word]:
    """The options by long name. sbatch reads none after the script's first command."""
    directives = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            break
        try:
            words = shlex.split(line[7:], comments=True) if re.match(r"#SBATCH\s", line) else []
        except ValueError:
            report.refuse(
                "shell-syntax", number, "this directive has a quote that is never closed", "Close it."
            )
        if "hetjob" in words:
            report.refuse(
                "import-unreadable", number, "this job has unlike parts", "Import only the server's."
            )
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if option := re.fullmatch(r"--([a-z][a-z-]*)(?:=(.+))?|-([A-Za-z])(.*)", word):
                value = option[2] or option[4] or ("" if following.startswith("-") else following)
                directives[option[1] or _SHORT.get(option[3], option[3])] = Word(value, number)
    return directives
