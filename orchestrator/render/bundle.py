"""Every file of a bundle, by path."""

import hashlib
import json
import sys
from collections.abc import Iterable

from orchestrator import __version__
from orchestrator.profile.schema.nodes import Ssh
from orchestrator.render import monitoring
from orchestrator.render.compose import REFUSING_ROLES, compose_file
from orchestrator.render.inventory import connection, inventory
from orchestrator.render.servers import launch_script, run_spec
from orchestrator.render.systemd import unit
from orchestrator.render.templates import GENERATED_CODE, as_document, render_template
from orchestrator.resolve.deployment import Deployment
from orchestrator.resources import data_folder, node_code, texts_in
from orchestrator.spec.deployment import HostSpec, paired_pools
from orchestrator.spec.protocol import PYTHON_COMMAND

# These lie in subfolders, since the top folder may have the repository's own.
FOR_GIT = {
    "node/.gitattributes": GENERATED_CODE,
    "spec/.gitattributes": GENERATED_CODE,
    "action_plugins/.gitignore": "__pycache__/\n",
}


def render_bundle(deployment: Deployment, ssh: Ssh) -> dict[str, str]:
    name = deployment.name
    files = node_code() | FOR_GIT
    for pattern in ("*.yml", "*.cfg", "*.py"):
        files |= texts_in(data_folder("playbooks"), pattern)
    checksum = hashlib.sha256(json.dumps(node_code(), sort_keys=True).encode()).hexdigest()
    files["deployment.json"] = as_document(deployment.spec)
    files["group_vars/all/bundle.yml"] = render_template(
        "ansible/variables.yml.j2", name=name, python=PYTHON_COMMAND, checksum=checksum, version=__version__
    )
    files |= monitoring.files(deployment)
    variables = {}
    has_roles = bool(paired_pools(deployment.spec))
    for host, spec in deployment.hosts.items():
        own = host_files(name, spec) | ({"compose.yaml": REFUSING_ROLES} if has_roles else {})
        # Most of these are the same on every host, so one copy of each is kept.
        files |= {f"hosts/{host}/{path}": sys.intern(text) for path, text in own.items()}
        variables[host] = connection(deployment.spec["members"][host], ssh) | {"m3_files": sent(own)}
    files["inventory.yml"] = inventory(name, variables)
    return dict(sorted(files.items()))


def sent(paths: Iterable[str]) -> list[str]:
    """Those of a host's files that are sent to it. The Compose file is only for use by hand."""
    return sorted(path for path in paths if path != "compose.yaml")


def host_files(name: str, host: HostSpec) -> dict[str, str]:
    files = {"host.json": as_document(host)}
    for server in host["servers"]:
        files[f"{server['name']}.sh"] = launch_script(name, server)
        if server["container"]:
            files[f"{server['name']}.docker.json"] = as_document(run_spec(name, server))
        else:
            files[f"{server['name']}.service"] = unit(name, server)
    if any(server["container"] for server in host["servers"]):
        files["compose.yaml"] = compose_file(name, host)
    return files
