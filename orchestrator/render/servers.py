"""A server's launch script and Docker run spec."""

from typing import Any

from orchestrator.render.templates import render_template
from orchestrator.spec import layout, placeholders
from orchestrator.spec.containers import CDI_GPU
from orchestrator.spec.server import Container, ServerSpec, facts_in, runtime_of


def launch_script(name: str, server: ServerSpec) -> str:
    facts = facts_in(server)
    return render_template(
        "script/launch.sh.j2",
        name=name,
        server=server,
        system_state=layout.SYSTEM_STATE,
        required=[placeholders.fact_variable(fact) for fact in sorted(facts - {"state", "arch"})],
        cdi_gpus=len(cdi_gpus(server["container"])) if server["container"] else 0,
        needs_arch="arch" in facts,
        secret_files={
            variable: layout.secret_path(name, secret)
            for variable, secret in sorted(server["secret_env"].items())
        },
        lines=[*_launcher(name, server), *_flag_by_flag(server["argv"])],
    )


def start_command(name: str, server: ServerSpec) -> list[str]:
    return ["/bin/sh", f"{layout.server_folder(name, server['name'])}/{layout.SCRIPT}"]


def cdi_gpus(container: Container) -> list[str]:
    return [f"{CDI_GPU}={gpu}" for gpu in container["gpus"]] if runtime_of(container).uses_cdi else []


def for_its_runtime(container: Container) -> Container:
    """A container in the terms that its runtime takes."""
    taken = container.copy()
    if gpus := cdi_gpus(container):
        taken["gpus"], taken["devices"] = [], [*gpus, *container["devices"]]
        # Where NVIDIA's older hook is installed too, it would add every GPU that the image asks for.
        taken["env"] = container.get("env", {}) | {"NVIDIA_VISIBLE_DEVICES": "void"}
    if not runtime_of(container).takes_shm_size:
        taken["shm_bytes"] = None
    return taken


def run_spec(name: str, server: ServerSpec) -> dict[str, Any]:
    """Keyword arguments for the Docker SDK's `containers.run`. The node adds its facts as variables."""
    assert server["container"] is not None
    container = for_its_runtime(server["container"])
    shell, script = map(layout.as_root, start_command(name, server))
    mounts = [
        {
            "Type": "bind",
            "Source": layout.as_root(mount["source"]),
            "Target": layout.as_root(mount["target"]),
            "ReadOnly": mount["read_only"],
        }
        for mount in container["mounts"]
    ]
    gpus = {"Driver": "", "Count": 0, "DeviceIDs": container["gpus"], "Capabilities": [["gpu"]]}
    options = {
        "name": layout.unit_name(name, server["name"]),
        "image": container["image"],
        "entrypoint": None if container["keep_entrypoint"] else [shell],
        "command": [shell, script] if container["keep_entrypoint"] else [script],
        "detach": True,
        "network_mode": "host",
        "ipc_mode": "host",
        "restart_policy": {"Name": "unless-stopped"},
        "labels": {"m3deploy.deployment": name, "m3deploy.server": server["name"]},
        "log_config": runtime_of(container).log_config,
        "environment": container.get("env"),
        "user": container.get("user"),
        "mounts": mounts,
        "device_requests": [gpus] if container["gpus"] else [],
        "devices": container["devices"],
        "group_add": container["group_add"],
        "cap_add": container["cap_add"],
        "security_opt": container["security_opt"],
        "ulimits": [{"Name": k, "Soft": v, "Hard": v} for k, v in sorted(container["ulimits"].items())],
        "shm_size": container["shm_bytes"],
    }
    return {key: value for key, value in options.items() if value}


def _launcher(name: str, server: ServerSpec) -> list[list[str]]:
    """The lines that put launcher.py before the engine, in a replica that spans nodes."""
    if not (group := server["group"]):
        return []
    launcher = f"{layout.server_folder(name, server['name'])}/{layout.LAUNCHER}"
    replica = "/".join(filter(None, [name, server["replica"], group.get("id")]))
    place = [replica, str(group["rank"]), str(group["size"])]
    return [["python3", launcher], [*place, placeholders.HEAD_ADDRESS, str(group["watch_port"]), "--"]]


def _flag_by_flag(argv: list[str]) -> list[list[str]]:
    """A line for each flag, so that a diff shows which one changed."""
    lines: list[list[str]] = [[]]
    for word in argv:
        if word.startswith("--") and lines[-1]:
            lines.append([])
        lines[-1].append(word)
    return lines
