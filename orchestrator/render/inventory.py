"""The bundle's Ansible inventory."""

import shlex
from collections.abc import Mapping
from typing import Any

from orchestrator.profile.schema.nodes import Ssh
from orchestrator.render.templates import render_template
from orchestrator.spec.deployment import Address


def inventory(name: str, hosts: Mapping[str, Mapping[str, Any]]) -> str:
    return render_template("ansible/inventory.yml.j2", name=name, hosts=hosts)


def connection(address: Address, ssh: Ssh) -> dict[str, Any]:
    """A host's Ansible variables, with paths as the profile spells them. `apply` uses its own instead."""
    if address["local"]:
        return {"ansible_connection": "local", "ansible_become": ssh.become}
    options = ["-F", ssh.config] if ssh.config else []
    if ssh.known_hosts:
        options += ["-o", f'UserKnownHostsFile="{ssh.known_hosts}"', "-o", "StrictHostKeyChecking=yes"]
    variables = {
        "ansible_host": address["hostname"],
        "ansible_user": address["user"] or ssh.user,
        "ansible_port": address["port"] or ssh.port,
        "ansible_ssh_private_key_file": ssh.key,
        "ansible_ssh_common_args": shlex.join(options),
        "ansible_become": ssh.become,
    }
    return {key: value for key, value in variables.items() if value}
