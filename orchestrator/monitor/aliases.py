"""Two names that lead to one machine, which only the machine can reveal."""

from collections.abc import Collection, Mapping

from orchestrator.findings import Finding, Refusal


def refuse_aliases(machines: Mapping[str, str], listed: Collection[str]) -> None:
    """Refuse two names for one of the `machines`. A host that is not `listed` is one that nodes remember.

    Two names would put two replicas on the same devices, and cleaning one would remove the other's servers.
    """
    first_names: dict[str, str] = {}
    findings = []
    for host in sorted(machines, key=lambda host: (host not in listed, host)):
        first = first_names.setdefault(machines[host], host)
        if first == host:
            continue
        if host in listed:
            message = f"{host} and {first} are one machine"
            fix = "List it under one name, in `nodes` and gateway.hosts alike."
        else:
            message = f"{host}, which is no longer listed, is the same machine as {first}"
            fix = (
                f"To keep its name, list it as {{host: {host}, hostname: ADDRESS}}. "
                f"To rename it, run `apply --forget {host}`, which restarts its replicas."
            )
        findings.append(Finding("same-machine", message, fix, node=host))
    if findings:
        raise Refusal(*findings)
