"""The operations with which site.yml delivers the secrets."""

from __future__ import annotations

from typing import TypedDict

from orchestrator.node.gateway import credentials
from orchestrator.node.state import secrets
from orchestrator.node.system.context import Node
from orchestrator.node.system.operations import operation
from orchestrator.spec.deployment import SecretSpec
from orchestrator.spec.findings import Fault
from orchestrator.spec.gateway import TLS_CERTIFICATE, TLS_KEY
from orchestrator.spec.meter import REVOKED, key_name
from orchestrator.spec.secrets import SecretVersion, fingerprint, name_of, version_for


class Holdings(TypedDict):
    values: dict[str, str]
    versions: dict[str, SecretVersion]


@operation
def refusals(node: Node, values: dict[str, str | bool], keep_unset: bool) -> list[str]:
    """Why these values may not be delivered. It is a result, since Ansible hides a secret task's failure.

    A variable that is not set has the value False.
    """
    found = []
    for file, value in values.items():
        source = _source(node.deployment["secrets"][file])
        if isinstance(value, str) and not _clean(value):
            found.append(f"{source} is empty. Put the secret in it.")
        elif value is False and not keep_unset:
            found.append(f"{source} is not set. Set it, or keep the nodes' with -e m3_keep_secrets=true.")
    given = {file: value for file, value in values.items() if isinstance(value, str) and _clean(value)}
    pair = (TLS_CERTIFICATE, TLS_KEY)
    if any(name in given for name in pair):
        given = {**{name: held for name in pair if (held := node.secret(name))}, **given}
    problems = credentials.problems(node.deployment, given)
    return [*found, *(f"{problem.message}. {problem.fix}" for problem in problems)]


@operation
def holdings(node: Node) -> Holdings:
    """The generated secrets that this node holds, and the versions that it knows."""
    generated = [file for file, secret in node.deployment["secrets"].items() if not _source(secret)]
    return Holdings(values=secrets.reveal(node, generated), versions=secrets.versions(node))


@operation
def deliver(
    node: Node, values: dict[str, str | bool], held: list[Holdings], fresh: str, only_compare: bool
) -> dict[str, bool]:
    """Write this node's secrets, and say whether any differed.

    One that is not set stays as it is. A generated one is what some node holds, or else `fresh`.
    """

    def version_of(name: str, value: str) -> SecretVersion:
        known = [each["versions"][name] for each in held if name in each["versions"]]
        return version_for(value, known, fingerprint(name, fresh)[:32])

    own, versions = {}, {}
    for file, secret in node.deployment["secrets"].items():
        value = values.get(file)
        if not _source(secret):
            value = next(filter(None, (each["values"].get(file) for each in held)), fresh)
        if isinstance(value, str):
            versions[name_of(file)] = version_of(name_of(file), _clean(value))
            if node.host["host"] in secret["hosts"]:
                own[file] = _clean(value)
    for file in _withdrawn_keys(node, held):
        versions[file] = version_of(file, REVOKED)
        if secrets.reveal(node, [file]):
            own[file] = REVOKED
    changed = secrets.reveal(node, list(own)) != own
    if not only_compare:
        secrets.deliver(node, own, versions)
    return {"changed": changed}


def _source(secret: SecretSpec) -> str | None:
    """The variable or the file that gives a secret. None for one that is generated."""
    return secret["env"] or secret["file"]


def _withdrawn_keys(node: Node, held: list[Holdings]) -> set[str]:
    """The named keys that the nodes know, and this release does not have."""
    known = {file for each in held for file in each["versions"] if key_name(file)}
    return known - node.deployment["secrets"].keys()


def _clean(value: str) -> str:
    """A secret, from its value as an editor or a shell may have left it."""
    return value.replace("\r\n", "\n").strip()


@operation
def require(node: Node) -> None:
    for name, secret in node.deployment["secrets"].items():
        if node.host["host"] in secret["hosts"] and node.secret(name) is None:
            message = f"{_source(secret)} is not set, or is empty"
            raise Fault("secret-unset", message, "Set it, and run the playbook again.")
