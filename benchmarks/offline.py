"""The commands that need no node."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.harness import Row, benchmark

M3DEPLOY = str(Path(sys.executable).with_name("m3deploy"))
FLOOR = "import click, jinja2, pydantic, yaml\nclass Model(pydantic.BaseModel):\n    field: int"
# A process starts with its parent's peak memory, so a small parent takes the readings.
METER = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)"""


def commands(nodes: int, folder: Path) -> dict[str, list[str]]:
    """For `nodes` replicas of M3 on H200s. `diff` is given a change that restarts them all."""
    old, new = folder / f"old-{nodes}.yaml", folder / f"new-{nodes}.yaml"
    old.write_text(f"name: m3\nextends: m3-bf16-h200\nnodes: ['gpu-[0001:{nodes:04}]']\nreplicas: {nodes}\n")
    new.write_text(old.read_text() + "serving: {max_context: 65536}\n")
    return commands_for(old, new)


def pool_commands(pools: int, folder: Path) -> dict[str, list[str]]:
    """For `pools` pools of two nodes behind a gateway, each with a model name and a context of its own."""

    def write(path: Path, context: int) -> Path:
        own = {
            f"pool-{number}": {
                "nodes": [f"gpu-{number}-[1:2]"],
                "serving": {"model_name": f"model-{number}", "max_context": context + 1024 * number},
            }
            for number in range(pools)
        }
        shared = {"serving": {"api_key": {"env": "API_KEY"}}, "gateway": {"hosts": ["edge"]}}
        path.write_text(
            yaml.safe_dump({"name": "m3", "extends": "m3-bf16-h200", "replicas": 2, **shared, "pools": own})
        )
        return path

    return commands_for(
        write(folder / f"old-{pools}.yaml", 32768), write(folder / f"new-{pools}.yaml", 65536)
    )


def commands_for(old: Path, new: Path) -> dict[str, list[str]]:
    arguments = {"validate": [old], "fit": [old], "render": [old, "--out", "bundle"], "diff": [old, new]}
    return {name: [M3DEPLOY, name, *map(str, rest)] for name, rest in arguments.items()}


def cost(runs: int, folder: Path, *argvs: list[str]) -> list[tuple[float, float]]:
    """Each command's median seconds and peak megabytes, after a turn that warms the caches."""

    def measure(argv: list[str]) -> list[float]:
        shutil.rmtree(folder / "bundle", ignore_errors=True)
        done = subprocess.run(
            [sys.executable, "-Sc", METER, *argv], cwd=folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return list(map(float, done.stdout.split()))

    turns = [list(map(measure, argvs)) for _ in range(runs + 1)][1:]
    return [
        (statistics.median(seconds for seconds, _ in samples), statistics.median(peak for _, peak in samples))
        for samples in zip(*turns, strict=True)
    ]


@benchmark(runs=15)
def one_node(runs: int) -> Iterator[Row]:
    """validate, fit, render and diff, beside importing their libraries."""
    with tempfile.TemporaryDirectory() as name:
        argvs = commands(1, Path(name))
        (floor, _), *costs = cost(runs, Path(name), [sys.executable, "-c", FLOOR], *argvs.values())
    for command, (seconds, _) in zip(argvs, costs, strict=True):
        yield Row(f"`{command}`, one node", seconds, "importing the four libraries", floor, goal=2)


@benchmark(runs=5)
def many_nodes(runs: int) -> Iterator[Row]:
    """render and diff for 1,000 nodes, beside 100."""
    with tempfile.TemporaryDirectory() as name:
        few, many = commands(100, Path(name)), commands(1000, Path(name))
        for command in ("render", "diff"):
            (few_seconds, few_peak), (seconds, peak) = cost(runs, Path(name), few[command], many[command])
            work = f"`{command}`, 1,000 nodes"
            yield Row(work, seconds, "100 nodes", few_seconds, goal=10)
            yield Row(f"{work}, memory", peak, "100 nodes", few_peak, goal=10, unit="MB")
            yield Row(f"{work}, memory", peak, goal=300, unit="MB")


@benchmark(runs=5)
def many_pools(runs: int) -> Iterator[Row]:
    """validate, diff and render for 20 pools, beside 2."""
    with tempfile.TemporaryDirectory() as name:
        few, many = pool_commands(2, Path(name)), pool_commands(20, Path(name))
        for command in ("validate", "diff", "render"):
            (few_seconds, _), (seconds, _) = cost(runs, Path(name), few[command], many[command])
            yield Row(f"`{command}`, 20 pools", seconds, "2 pools", few_seconds, goal=5)
