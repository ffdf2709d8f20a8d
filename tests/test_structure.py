"""Rules on the source that import-linter cannot hold."""

import ast
import re
import sys
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter

import grimp

from orchestrator.resources import PACKAGE, slurm_code, texts_in


@cache
def syntax(path):
    return list(ast.walk(ast.parse((PACKAGE / path).read_text())))


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path, text in texts_in(PACKAGE, "*.py").items():
        for name in re.findall(r"^ *class (\w+)[(:]", text, re.MULTILINE):
            places[name].append(path)
    shared = {name: paths for name, paths in places.items() if len(paths) > 1}
    assert shared == {}


def test_no_import_leads_in_a_circle_not_even_for_a_type():
    graph = grimp.build_graph("orchestrator", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_only_the_runtimes_run_docker_or_podman_or_open_its_socket():
    def reaches_docker(part):
        match part:
            case ast.List(elts=[ast.Constant("docker" | "podman"), *_]):
                return True
            case ast.Call(args=[ast.Constant(str(command)), *_]):
                return command.startswith(("docker ", "podman "))
            case ast.Constant(str(text)):
                return "docker.sock" in text
        return False

    found = {path.rpartition("/")[0] for path in slurm_code() if any(map(reaches_docker, syntax(path)))}
    assert found == {"node/runtimes/container"}


def test_a_node_needs_only_the_standard_library():
    def packages(path):
        for part in syntax(path):
            if isinstance(part, ast.Import | ast.ImportFrom):
                names = [part.module] if isinstance(part, ast.ImportFrom) else [it.name for it in part.names]
                yield from (name.partition(".")[0] for name in names)

    found = {
        path for path in slurm_code() if set(packages(path)) - {"orchestrator", *sys.stdlib_module_names}
    }
    # Those run in the engine's own Python, and in the router's.
    assert found == {"node/staging/hub_client.py", "node/gateway/run_router.py"}
