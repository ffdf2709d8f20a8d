"""The first code that runs on a node. It makes `node` and `spec` importable from memory."""

from __future__ import annotations

import marshal
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGE = "orchestrator"


class MemoryImporter:
    def __init__(self, code: dict[str, str]) -> None:
        """`code` gains what is compiled, so a playbook's step or a job that is given it compiles less."""
        self.code = code
        # The package around those two is empty here.
        code["__init__.py"] = ""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, *parts = name.split(".")
        for file in ("/".join([*parts, "__init__.py"]), "/".join(parts) + ".py"):
            if package == PACKAGE and file in self.code:
                loader: Any = self
                return ModuleSpec(name, loader, origin=file, is_package=file.endswith("__init__.py"))
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ and module.__spec__.origin
        file = module.__spec__.origin
        compiled = f"{file}.{sys.hexversion}"
        if compiled not in self.code:
            program = compile(self.code[file], file, "exec", dont_inherit=True)
            self.code[compiled] = marshal.dumps(program).hex()
        exec(marshal.loads(bytes.fromhex(self.code[compiled])), module.__dict__)


def run(order: dict[str, Any]) -> None:
    sys.meta_path.insert(0, MemoryImporter(order["code"]))
    __import__(f"{PACKAGE}.node.ops.serve", fromlist=["main"]).main(order)
