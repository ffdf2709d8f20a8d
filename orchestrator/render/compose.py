"""A host's containers as a Compose file, for those who start them without m3deploy."""

from typing import Any

from orchestrator.render.servers import for_its_runtime, start_command
from orchestrator.render.templates import render_template
from orchestrator.spec.deployment import HostSpec
from orchestrator.spec.layout import LAUNCHER, SCRIPT, SYSTEM_STATE, as_root, server_folder
from orchestrator.spec.placeholders import fact_variable, fill
from orchestrator.spec.server import Container, ServerSpec, common_runtime, facts_in

# A host's file where there are prefill and decode pools. Compose stops with the unset variable's message.
REFUSING_ROLES = """\
# Rendered by m3deploy. Nothing here would tell the router of the engines, or prove that the cache moves.
services:
  refused:
    image: ${M3DEPLOY_NO_ROLES:?Compose cannot run prefill and decode pools. Run m3deploy apply.}
"""


def compose_file(name: str, host: HostSpec) -> str:
    """A host's Compose file, which runs the launch scripts that lie beside it in the bundle."""
    services = [
        _service(name, host, s, for_its_runtime(s["container"])) for s in host["servers"] if s["container"]
    ]
    runtime = common_runtime(host["servers"])
    return render_template("compose/compose.yaml.j2", name=name, services=services, runtime=runtime)


def _service(name: str, host: HostSpec, server: ServerSpec, container: Container) -> dict[str, Any]:
    folder = server_folder(name, server["name"])
    command = start_command(name, server)
    in_bundle = {SCRIPT: f"./{server['name']}.sh"}
    if server["group"]:
        in_bundle[LAUNCHER] = f"../../node/{LAUNCHER}"
    configs = [
        {"name": f"{server['name']}-{file}", "target": _in_container(f"{folder}/{file}"), "file": path}
        for file, path in in_bundle.items()
    ]
    configs += [
        {
            "name": f"{server['name']}-file-{n}",
            "target": _in_container(f"{folder}/{file}"),
            # Compose takes empty content for none.
            **({"content": _literal(text)} if text else {"file": "/dev/null"}),
        }
        for n, (file, text) in enumerate(sorted(server["files"].items()))
    ]
    runtime_env = {variable: _literal(value) for variable, value in container.get("env", {}).items()}
    return {
        **container,
        "name": server["name"],
        "role": server["role"],
        "image": _literal(container["image"]),
        "command": [_in_container(word) for word in command],
        "environment": runtime_env | _facts(host, server),
        "configs": configs,
        "mounts": [
            {
                "source": _on_host(mount["source"]),
                "target": _in_container(mount["target"]),
                "read_only": mount["read_only"],
                "create": mount["source"].startswith("@{state}") and not mount["read_only"],
            }
            for mount in container["mounts"]
            if mount["source"] != folder
        ],
        "stop_timeout_seconds": server["stop_timeout_seconds"],
    }


def _facts(host: HostSpec, server: ServerSpec) -> dict[str, str]:
    """The node facts that the script reads. Compose asks for those that the profile does not give."""
    is_head = not server["group"] or server["group"]["rank"] == 0
    known = {
        "state": SYSTEM_STATE,
        "fabric_address": host["fabric_address"],
        "fabric_interface": host["fabric_interface"],
        "head_address": host["fabric_address"] if is_head else None,
    }
    return {
        fact_variable(fact): known.get(fact) or f"${{{fact_variable(fact)}:?set it, or put it in .env}}"
        for fact in sorted(facts_in(server) - {"arch"} | {"state"})
    }


def _literal(text: str) -> str:
    """Escape text, so that Compose expands no variable in it."""
    return text.replace("$", "$$")


def _in_container(text: str) -> str:
    return as_root(_literal(text))


def _on_host(text: str) -> str:
    return fill(_literal(text), {"state": f"${{{fact_variable('state')}:-{SYSTEM_STATE}}}"})
