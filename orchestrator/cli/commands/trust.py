import sys
from functools import partial
from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, profile_options
from orchestrator.findings import Finding, Refusal
from orchestrator.spec.text import counted

if TYPE_CHECKING:
    from orchestrator.remote.ssh import SshRoute
    from orchestrator.remote.trust import HostKey


@click.command()
@profile_options
@click.option("--install-key", is_flag=True, help="Log in once by password, and install your public key.")
@click.option("--yes", "-y", is_flag=True, help="Pin new keys unasked. Needed with no terminal.")
@format_option()
def command(source: Source, install_key: bool, yes: bool, output_format: str) -> None:
    """Show the nodes' host keys, and pin the new ones.

    They go in ssh.known_hosts, which a pipeline can commit, or else in the file that ssh uses. Jump hosts are
    included. A key is never replaced: one that has changed stops the command.

    \b
    Example:
      m3deploy trust prod.yaml --install-key
    """
    from orchestrator.cli.site import confirm
    from orchestrator.monitor.members import host_names
    from orchestrator.remote import trust
    from orchestrator.remote.ssh import SshRoute
    from orchestrator.remote.trust_route import endpoint

    site = source.connected(strict=False)
    route = SshRoute(site.loaded)
    members = site.deployment.spec["members"].items()
    logins = {host: route.argv(address) for host, address in members if not address["local"]}
    hosts = sorted(logins.keys() - host_names(site.excluded, "--exclude"))
    concurrency = route.settings.concurrency
    nodes, findings = trust.at_once(lambda host: endpoint(host, logins[host]), hosts, concurrency)
    scan = partial(trust.scan, env=route.env, timeout_seconds=route.settings.connect_timeout_seconds)
    keys: list[HostKey] = []
    for targets in trust.rounds(nodes):
        found, failures = trust.at_once(scan, targets, concurrency)
        findings += failures
        if any(finding.code == "host-key-changed" for finding in failures):
            raise Refusal(*findings)
        new = [key for key in found if key.state == "new"]
        asks = bool(new) and not yes
        if output_format == "text" or asks:
            _show(found, err=output_format != "text")
        if asks:
            question = "Are these the fingerprints that the hosts' own consoles show?"
            confirm(question, yes, effect="pins host keys that nobody has compared")
        trust.pin(new)
        keys += found
    installed: list[str] = []
    if install_key:
        installed, failures = _install([key for key in keys if key.endpoint in nodes], route)
        findings += failures
    _report(keys, installed, findings, output_format)
    if findings:
        raise SystemExit(1)


def _show(keys: "list[HostKey]", err: bool) -> None:
    for line in output.columns([(key.endpoint.label, key.fingerprint, key.kind, key.state) for key in keys]):
        click.echo(line, err=err)


def _install(keys: "list[HostKey]", route: "SshRoute") -> tuple[list[str], list[Finding]]:
    from orchestrator.remote.trust import at_once
    from orchestrator.remote.trust_login import accepts_key, install_key, public_key

    concurrency, timeout_seconds = route.settings.concurrency, route.settings.connect_timeout_seconds
    accepted, _ = at_once(lambda key: accepts_key(key.endpoint, route.env), keys, concurrency)
    closed = [key for key, is_open in zip(keys, accepted, strict=True) if not is_open]
    if not closed:
        return [], []
    public = {key: public_key(key.endpoint) for key in closed}
    if route.password is None and not sys.stdin.isatty():
        message = "--install-key needs a password, and there is no terminal to ask at"
        raise Refusal(Finding("secret-unset", message, "Add --set ssh.password.env=VARIABLE."))
    password = route.password or click.prompt(
        f"Password of {closed[0].endpoint.user}", hide_input=True, err=True
    )

    def install(key: "HostKey") -> str:
        install_key(key, public[key], password, route.env, timeout_seconds)
        return key.endpoint.label

    # One node first: a wrong password, tried on all at once, could lock the account.
    first, failures = at_once(install, closed[:1], 1)
    if failures:
        return [], failures
    others, failures = at_once(install, closed[1:], concurrency)
    return first + others, failures


def _report(keys: "list[HostKey]", installed: list[str], findings: list[Finding], output_format: str) -> None:
    if output_format == "json":
        hosts = [
            {
                "host": key.endpoint.label,
                "type": key.kind,
                "fingerprint": key.fingerprint,
                "state": key.state,
                "known_hosts": str(key.endpoint.known_hosts[0]),
                "key_installed": key.endpoint.label in installed,
            }
            for key in keys
        ]
        output.print_json(
            {"ok": not findings, "findings": [finding.as_json() for finding in findings], "hosts": hosts}
        )
        return
    files = [key.endpoint.known_hosts[0] for key in keys if key.state == "new"]
    for file in dict.fromkeys(files):
        click.echo(f"Pinned {counted(files.count(file), 'new key')} in {file}.")
    if not files and not findings:
        click.echo("Every host is trusted already." if keys else "No node is reached over SSH.")
    if installed:
        click.echo(f"Installed your key on {', '.join(installed)}.")
    output.print_findings(findings, err=True)
