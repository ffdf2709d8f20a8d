"""The engine's own benchmark, run where the engine runs."""

from __future__ import annotations

import json
import subprocess
from typing import Any

from orchestrator.node import runtimes
from orchestrator.node.preflight.read.tools import read_devices
from orchestrator.node.servers.engine import EngineClient
from orchestrator.node.state import record
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec import answers, layout, placeholders
from orchestrator.spec.bench import BenchGateway, BenchLoad, Measured
from orchestrator.spec.deployment import PoolSpec
from orchestrator.spec.engine_traits import BENCH_RESULT
from orchestrator.spec.findings import Fault
from orchestrator.spec.server import ServerSpec, runtime_of

RUNNER = "node/ops/bench_runner.py"
# A gateway has only OpenAI's routes, and SGLang's benchmark would send token ids to its own.
THROUGH_GATEWAY = {"--backend=sglang": "--backend=sglang-oai", "--tokenize-prompt": None}


@operation
def run(node: Node, server: str, workload: BenchLoad, gateway: BenchGateway | None = None) -> Measured:
    """Load this engine, or send the load from here to a gateway."""
    engine, facts = EngineClient(node, server), record.started(node)[server]["facts"]
    pool, own = engine.pool, engine.node.server(server)
    if not answers.task_of(engine.probe).generates:
        message = f"bench measures generated tokens, and this replica's task is {engine.probe['task']}"
        fix = "Point a load generator of your own at the endpoint, or at `m3deploy tunnel`."
        raise Fault("unsupported-task", message, fix)
    facts = {**facts, "state": layout.SYSTEM_STATE} if own["container"] else facts
    weights = next(checkpoint for checkpoint in pool["checkpoints"] if checkpoint["role"] == "model")
    folder = placeholders.fill(weights["folder"], facts)
    argv = command(
        pool, gateway["url"] if gateway else engine.url, folder, engine.probe["model_name"], workload
    )
    env = {name: placeholders.fill(value, facts) for name, value in own["env"].items()}
    if gateway:
        argv = [word for word in (THROUGH_GATEWAY.get(word, word) for word in argv) if word]
        env.update(OPENAI_API_KEY=gateway["key"] or "", NO_PROXY="*", no_proxy="*")
    elif engine.headers:
        env["OPENAI_API_KEY"] = engine.headers["Authorization"].partition(" ")[2]
    if own["container"]:
        python = runtimes.containers(runtime_of(own["container"])).exec_python_command(node, server)
    else:
        python = [f"{facts['virtualenv']}/bin/python"]
    order = {"argv": argv, "env": env, "result": BENCH_RESULT, "trusted": gateway and gateway["trusted"]}
    figures = _measure([*python, "-c", node.code[RUNNER]], order)
    driver, devices = _hardware(pool, own)
    return Measured(
        figures=figures,
        command=[word.replace(BENCH_RESULT, "result.json") for word in argv],
        release=engine.node.deployment["release"],
        engine=pool["engine"],
        engine_version=pool["engine_version"],
        model=weights["repo"] or folder,
        revision=weights["revision"],
        image=own["container"]["image"] if own["container"] else None,
        driver=driver,
        devices=devices,
    )


def command(pool: PoolSpec, url: str, folder: str, model_name: str, workload: BenchLoad) -> list[str]:
    """The benchmark's command. With random tokens, nothing is downloaded and answers run to the end."""
    options: dict[str, object] = {
        "base-url": url,
        "model": folder,
        "served-model-name": model_name,
        "random-input-len": workload["input_tokens"],
        "random-output-len": workload["output_tokens"],
        "num-prompts": workload["requests"],
        "max-concurrency": workload["concurrency"],
        "seed": workload["seed"],
    }
    start = pool["engine_traits"]["bench_command"]
    return [*start, "--disable-tqdm", *(f"--{flag}={value}" for flag, value in options.items())]


def _measure(argv: list[str], order: dict[str, Any]) -> dict[str, float]:
    with subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as runner:
        assert runner.stdin and runner.stdout
        print(json.dumps(order), file=runner.stdin, flush=True)
        lines = runner.stdout.read().splitlines()
    results = [json.loads(line[len(BENCH_RESULT) :]) for line in lines if line.startswith(BENCH_RESULT)]
    if not results or not results[0].get("completed"):
        message = f"the engine's benchmark {'completed no request' if results else 'did not run'}"
        fix = "Input and output tokens must fit the context. Some images lack the benchmark's own packages."
        output = [line for line in lines if line.strip() and not line.startswith(BENCH_RESULT)]
        raise Fault("bench-failed", message, fix, "\n".join(output[-40:]))
    figures: dict[str, float] = results[0]
    return figures


def _hardware(pool: PoolSpec, server: ServerSpec) -> tuple[str | None, list[str]]:
    found = read_devices(pool["requirements"]["vendor"], 30, with_links=False)
    if found is None:
        return None, []
    names = [device["name"] for device in found["devices"] if device["index"] in server["devices"]]
    return found["driver"], names
