import shutil

import click

from orchestrator.cli import output
from orchestrator.cli.options import Source, format_option, pool_options


@click.command()
@pool_options
@format_option()
def command(source: Source, output_format: str) -> None:
    """Check that the nodes can run a profile, changing nothing.

    Looks at devices, drivers, Docker, disks, ports and the network between a replica's nodes, on all nodes at
    once. Exits with 1 if a check fails. `waive: {CODE: reason}` in the profile turns a finding into a note.

    \b
    Example:
      m3deploy preflight m3-bf16-h200 --node gpu-01
    """
    from orchestrator.cli import preflight_view as view
    from orchestrator.monitor.preflight import preflight

    site = source.connected()
    site.require_startable()
    # Logged in as `apply` would be, which needs a Python that Ansible runs on.
    with site.reading(partial=True, for_playbooks=True) as cluster:
        visited = {*cluster.hosts, *cluster.unreachable}
        hosts = {pool: [host for host in own if host in visited] for pool, own in site.pool_hosts.items()}
        report = preflight(cluster, site.deployment, hosts)
    if output_format == "json":
        output.print_json(report.as_json())
    else:
        click.echo("\n".join(view.table(report.nodes, shutil.get_terminal_size().columns)))
        output.print_findings(output.each_fix_once(report.findings))
        click.echo(view.summary(report))
    if not report.ok:
        raise SystemExit(1)
