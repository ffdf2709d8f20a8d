from typing import TYPE_CHECKING

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, profile_options
from orchestrator.cli.result import Aside, Result, Text
from orchestrator.spec.text import counted

if TYPE_CHECKING:
    from orchestrator.remote.trust import HostKey
    from orchestrator.rollout.trust import TrustReport


@click.command()
@profile_options
@click.option("--install-key", is_flag=True, help="Log in once by password, and install your public key.")
@click.option("--yes", "-y", is_flag=True, help="Pin new keys without asking. Needed with no terminal.")
@format_option()
def command(source: Source, install_key: bool, yes: bool) -> Result:
    """Show the nodes' host keys, and pin the new ones.

    They go in ssh.known_hosts, which a pipeline can commit, or else in the file that ssh uses. Jump hosts are
    included. A key is never replaced: one that has changed stops the command.

    \b
    Example:
      m3deploy trust prod.yaml --install-key
    """
    from orchestrator.rollout.trust import trust

    def approve(keys: "list[HostKey]") -> None:
        output.show(
            output.columns([(key.endpoint.label, key.fingerprint, key.kind, key.state) for key in keys])
        )
        if any(key.state == "new" for key in keys):
            question = "Are these the fingerprints that the hosts' own consoles show?"
            output.confirm(question, yes, effect="pins host keys that nobody has compared")

    report = trust(source.connected(strict=False), approve, output.ask_password if install_key else None)
    return Result(report, _text(report), ok=not report.findings)


def _text(report: "TrustReport") -> Text:
    files = [host.known_hosts for host in report.hosts if host.state == "new"]
    for file in dict.fromkeys(files):
        yield f"Pinned {counted(files.count(file), 'new key')} in {file}."
    if not files and not report.findings:
        yield "Every host is trusted already." if report.hosts else "No node is reached over SSH."
    if installed := [host.host for host in report.hosts if host.key_installed]:
        yield f"Installed your key on {', '.join(installed)}."
    yield from map(Aside, output.described(report.findings))
