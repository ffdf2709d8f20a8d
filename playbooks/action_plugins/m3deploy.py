"""The `m3deploy` task, which runs one operation of the bundle's node/ folder on a host.

`operation` is its path under node/, `arguments` are its own, and what it returns is registered as `result`.
The code and the host's files travel on standard input, so nothing is installed and no secret is in a command
line. With --check the task is skipped, unless it says `check_mode: false`.
"""

import hashlib
import json
import shlex
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

# Starts the line of the node's reply, since a login shell may print others.
MARK = "@m3deploy "


class ActionModule(ActionBase):  # type: ignore[misc]
    _VALID_ARGS = frozenset(["operation", "arguments"])
    _supports_check_mode = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        order = json.dumps(self._order(task_vars)).encode() + b"\n"
        ended = self._low_level_execute_command(shlex.join(task_vars["m3_python"]), in_data=order)
        replies = [line for line in ended["stdout_lines"] if line.startswith(MARK + "{")]
        if not replies:
            said = (ended["stderr"] or ended["stdout"]).strip()
            return {"failed": True, "msg": f"the node's Python exited with {ended['rc']}: {said}"}
        reply = json.loads(replies[-1].removeprefix(MARK))
        if fault := reply.get("fault"):
            return {"failed": True, "msg": f"{fault['message']}. {fault['fix']}", "fault": fault}
        result = reply["result"]
        return {"changed": isinstance(result, dict) and result.get("changed", False), "result": result}

    def _order(self, variables: Any) -> dict[str, Any]:
        """What the node's Python reads: the operation, the code, and this host's share of the bundle."""
        bundle = Path(variables["playbook_dir"])
        host = self._task.delegate_to or variables["inventory_hostname"]
        own = variables["hostvars"][host] if self._task.delegate_to else variables
        paths = [bundle / "deployment.json", *(bundle / "hosts" / host / name for name in own["m3_files"])]
        order = {
            "name": variables["m3_name"],
            "op": self._task.args["operation"],
            "args": self._task.args.get("arguments", {}),
            # As bytes, since reading text would turn a carriage return in a setting into a line break.
            "files": {path.name: path.read_bytes().decode() for path in paths},
        }
        # `m3deploy apply` holds the lock, and has sent the same code along with it.
        if "m3_token" in own:
            return order | {"token": own["m3_token"], "code_file": own["m3_code_file"]}
        return order | {"code": node_code(bundle, variables["m3_code_sha256"])}


def node_code(bundle: Path, rendered_sha256: str) -> dict[str, str]:
    """Read node/ and spec/. A diff hides those folders, so it is their checksum that a reviewer approves."""
    paths = [path for folder in ("node", "spec") for path in (bundle / folder).rglob("*.py")]
    code = {path.relative_to(bundle).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    if hashlib.sha256(json.dumps(code, sort_keys=True).encode()).hexdigest() != rendered_sha256:
        raise AnsibleActionFail(
            "node/ or spec/ is not as it was rendered. `m3deploy render --check` names the edited files; "
            "remove any that were added, and render again."
        )
    return code
