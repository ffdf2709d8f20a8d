"""Every file of a bundle, by path."""

from collections.abc import Iterable

from orchestrator.profile.schema.nodes import Ssh
from orchestrator.render import monitoring
from orchestrator.render.compose import compose_file
from orchestrator.render.inventory import connection, inventory
from orchestrator.render.servers import launch_script, run_spec
from orchestrator.render.systemd import unit
from orchestrator.render.templates import as_document, render_template
from orchestrator.resolve.deployment import Deployment
from orchestrator.resources import data_folder, node_code, texts_in
from orchestrator.spec.deployment import HostSpec
from orchestrator.spec.protocol import PYTHON_COMMAND


def render_bundle(deployment: Deployment, ssh: Ssh) -> dict[str, str]:
    name = deployment.name
    files = texts_in(data_folder("playbooks"), "*.yml") | texts_in(data_folder("playbooks"), "*.cfg")
    files |= node_code()
    files["deployment.json"] = as_document(deployment.spec)
    files["group_vars/all/bundle.yml"] = render_template(
        "ansible/variables.yml.j2", name=name, python=PYTHON_COMMAND, code=list(node_code())
    )
    files |= monitoring.files(deployment)
    variables = {}
    for host, spec in deployment.hosts.items():
        own = host_files(name, spec)
        files |= {f"hosts/{host}/{path}": text for path, text in own.items()}
        variables[host] = connection(deployment.spec["members"][host], ssh) | {"m3_files": sent(own)}
    files["inventory.yml"] = inventory(name, variables)
    return dict(sorted(files.items()))


def sent(paths: Iterable[str]) -> list[str]:
    """Those of a host's files that its node works from."""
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
