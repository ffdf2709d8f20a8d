"""Runs in the copy that has the made-up vendor and engine, and prints what each step gave as JSON."""

import json
import sys

from click.testing import CliRunner

from orchestrator.cli.main import cli
from orchestrator.node.preflight.judge import judge
from orchestrator.node.preflight.read.tools import read_devices
from orchestrator.profile.load import load_profile
from orchestrator.resolve.build import resolve


def run(*arguments):
    result = CliRunner().invoke(cli, [*arguments, "--format=json"], catch_exceptions=False)
    return json.loads(result.stdout)


deployment = resolve(load_profile("toy.yaml"))
(host,) = deployment.hosts.values()
vendor = deployment.spec["pools"]["main"]["requirements"]["vendor"]
facts = json.load(sys.stdin) | {"accelerators": read_devices(vendor, 5, True)}
verdict = judge(deployment.spec, host, {host["host"]: facts}, None, True)
steps = {
    "validate": run("validate", "toy.yaml"),
    "mistakes": run("validate", "toy.yaml", "--set=engine.args.chipz=1", "--set=serving.max_context=9000000"),
    "fit": run("fit", "toy.yaml"),
    "bundle": run("render", "toy.yaml", "--out=bundle", "--set=gateway.hosts=[node-a]"),
    "kubernetes": run("render", "toy.yaml", "--out=cluster", "--target=kubernetes"),
    "preflight": [finding for _, finding in verdict.findings],
}
print(json.dumps(steps))
