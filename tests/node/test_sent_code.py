"""What a session's node makes of the code that it is sent."""

import json
import subprocess
import sys

from orchestrator.remote import code
from orchestrator.resources import node_code
from orchestrator.spec.protocol import ENTRY, MARK, PYTHON_OPTIONS
from tests.node.test_core import oldest_python

# What plan, status and preflight call, and what those import once they find a container.
READING = """state.identity servers.health servers.readiness staging.ops staging.damage ops.readings
    preflight.ops preflight.read.owners runtimes.container.containers runtimes.container.docker
    """.split()  # noqa: SIM905
PROBE = """
import sys
from importlib import import_module
from orchestrator.node.system.operations import operation

@operation
def run(node, names):
    compiled = []
    sys.addaudithook(lambda event, given: event == "compile" and compiled.append(str(given[1])))
    for name in names:
        import_module("orchestrator.node." + name)
    modules = [file for file in compiled if file.endswith(".py") and not file.endswith("__init__.py")]
    return {"compiled": modules, "code": dict(node.code)}
"""


def imported_by(python, names):
    order = {"name": "demo", "files": {}, "op": "probe.run", "args": {"names": names}, **code.for_session()}
    order["code"] = {**order["code"], "node/probe.py": PROBE}
    command = [python, *PYTHON_OPTIONS, ENTRY]
    done = subprocess.run(command, input=json.dumps(order), capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1].removeprefix(MARK))["result"]


def test_a_python_like_ours_compiles_only_what_reading_does_not_need():
    found = imported_by(sys.executable, [*READING, "staging.hashing"])
    assert found["compiled"] == ["node/staging/hashing.py", "spec/hashes.py"]
    # A job or a playbook's step may import anything.
    assert node_code().items() <= found["code"].items()


def test_another_python_compiles_the_source():
    assert "node/state/identity.py" in imported_by(oldest_python(), ["state.identity"])["compiled"]
