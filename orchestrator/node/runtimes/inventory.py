"""A deployment's servers in every runtime, whether or not the record knows them."""

from __future__ import annotations

from typing import Mapping

from orchestrator.node import runtimes
from orchestrator.node.state import folders, record
from orchestrator.node.system import processes
from orchestrator.node.system.context import Node
from orchestrator.spec.observed import Instance
from orchestrator.spec.record import RUNTIMES, Runtime, Started


def strays(node: Node, started: Mapping[str, Started]) -> dict[str, Runtime]:
    """The deployment's servers that the record does not know, each with what keeps it running."""
    return {
        name: runtime
        for runtime in RUNTIMES
        for name in runtimes.supervisor(runtime).existing(node)
        if name not in started
    }


def own_pids(node: Node) -> set[int]:
    instances = all_instances(node, record.started(node))
    return processes.families(instance["pid"] for instance in instances.values() if instance["pid"])


def all_instances(node: Node, started: Mapping[str, Started]) -> dict[str, Instance]:
    """The recorded servers, and any others where a folder or an empty record suggests that there are some."""
    run_by = {name: entry["runtime"] for name, entry in started.items()}
    if not started or folders.names(node) - started.keys():
        run_by.update(strays(node, started))
    return runtimes.instances(node, run_by)
