"""The code that a session's node is sent."""

import marshal
from functools import cache
from importlib.machinery import SourceFileLoader
from typing import Any

from orchestrator.node.bootstrap import bytecode_name, packed
from orchestrator.resources import PACKAGE, node_code

BOOTSTRAP = "node/bootstrap.py"
# By folder, the modules that `plan`, `status` and `preflight` import on a node, where compiling them would be
# most of the work. One that is not listed works all the same.
_FOR_READING = {
    "node/gateway": "authority",
    "node/ops": "readings serve",
    "node/preflight": "ops",
    "node/preflight/read": "machine owners supplies tools traffic",
    "node/runtimes": "__init__ detached interface inventory log_files log_keeper needs systemd",
    "node/runtimes/container": "boot containers docker docker_socket images podman readings starter",
    "node/servers": "engine health observe readiness",
    "node/staging": "absent damage ops store",
    "node/state": "folders identity key_table lock record secrets stored",
    "node/system": "commands context files network operations processes session tools web",
    "spec": """addresses answers containers deployment digest engine_traits findings gateway hubs layout
        listing meter metrics nested observed pairing placeholders protocol record requirements secrets server
        staging transfer upgrade vendor""",
}


@cache
def for_session() -> dict[str, Any]:
    """An order's code: all of the source, and bytecode that a node uses if its Python matches this one."""
    source = node_code()
    compiled = [f"{folder}/{name}.py" for folder, names in _FOR_READING.items() for name in names.split()]
    return {
        "code": {BOOTSTRAP: source[BOOTSTRAP]} | {bytecode_name(file): _bytecode(file) for file in compiled},
        "packed_source": {file: packed(text.encode()) for file, text in source.items()},
    }


def _bytecode(file: str) -> str:
    """A file's bytecode, which this machine's Python has usually cached."""
    return packed(marshal.dumps(SourceFileLoader(file, str(PACKAGE / file)).get_code(file)))
