"""The first code that runs on a node. It makes `node` and `spec` importable from memory."""

from __future__ import annotations

import marshal
import sys
import zlib
from binascii import a2b_base64, b2a_base64
from collections import ChainMap, UserDict
from importlib.machinery import ModuleSpec
from importlib.util import MAGIC_NUMBER
from types import ModuleType
from typing import Any, MutableMapping

PACKAGE = "orchestrator"


def packed(content: bytes) -> str:
    return b2a_base64(zlib.compress(content, 1)).decode()


def unpacked(text: str) -> bytes:
    return zlib.decompress(a2b_base64(text))


def bytecode_name(file: str) -> str:
    """The key of a file's bytecode. A Python that cannot run it looks for another."""
    return f"{file}.{MAGIC_NUMBER.hex()}"


class PackedSource(UserDict):  # type: ignore[type-arg]  # Python 3.8 takes no arguments here
    """Files that are unpacked as they are read, since most sessions read few."""

    def __getitem__(self, file: str) -> str:
        return unpacked(self.data[file]).decode()


class MemoryImporter:
    def __init__(self, code: MutableMapping[str, str]) -> None:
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
        compiled = bytecode_name(file)
        if compiled not in self.code:
            program = compile(self.code[file], file, "exec", dont_inherit=True)
            self.code[compiled] = packed(marshal.dumps(program))
        exec(marshal.loads(unpacked(self.code[compiled])), module.__dict__)


def run(order: dict[str, Any]) -> None:
    order["code"] = ChainMap(order["code"], PackedSource(order.get("packed_source", {})))
    sys.meta_path.insert(0, MemoryImporter(order["code"]))
    __import__(f"{PACKAGE}.node.ops.serve", fromlist=["main"]).main(order)
