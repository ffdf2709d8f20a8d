"""The operations that playbooks name are declared ones, and get the arguments that those take."""

import inspect
from importlib import import_module

import pytest
import yaml

from orchestrator.node.ops import serve
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import Operation
from orchestrator.remote.playbooks import PLAYBOOKS
from orchestrator.resources import data_folder, texts_in


def steps(part):
    """The operation and the arguments of each `m3deploy` task."""
    if isinstance(part, list):
        for item in part:
            yield from steps(item)
    elif isinstance(part, dict):
        if task := part.get("m3deploy"):
            yield task["operation"], task.get("arguments", {})
        for key in ("tasks", "block", "always"):
            yield from steps(part.get(key))


STEPS = [
    (name, op, args)
    for name, text in texts_in(data_folder("playbooks"), "*.yml").items()
    for op, args in steps(yaml.safe_load(text))
]


@pytest.mark.parametrize(("playbook", "op", "args"), STEPS, ids=[f"{it[0]}-{it[1]}" for it in STEPS])
def test_a_playbook_names_a_declared_operation_and_its_arguments(playbook, op, args):
    module, _, name = op.rpartition(".")
    operation = getattr(import_module(f"orchestrator.node.{module}"), name)
    assert isinstance(operation, Operation)
    if isinstance(args, dict):
        inspect.signature(operation.function).bind("node", **args)
    else:
        # These come from a typed call.
        assert "m3_args" in args
        assert PLAYBOOKS[op] == playbook


def test_every_step_of_a_change_is_in_its_playbook():
    assert {op: name for name, op, args in STEPS if isinstance(args, str)} == PLAYBOOKS


def test_a_node_runs_only_declared_operations(tmp_path):
    reply = serve.perform(Node("demo", {}, root=tmp_path), "state.folders.names", {})
    assert "is not declared as an operation" in reply["fault"]["detail"]
