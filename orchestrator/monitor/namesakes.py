"""Refusing the nodes of another deployment of the same name, so that no command touches its servers."""

from collections.abc import Collection, Mapping

from orchestrator.findings import Finding, Refusal
from orchestrator.plan.names import listed, ranges
from orchestrator.spec.namesakes import is_deployed, strangers
from orchestrator.spec.record import Record


def refuse_strangers(name: str, records: Mapping[str, Record | None], listed_hosts: Collection[str]) -> None:
    if not (others := strangers(records, listed_hosts)):
        return
    ours = [host for host, record in records.items() if record and is_deployed(record) and host not in others]
    message = f"the {name} on {listed(ranges(others))} is another deployment than "
    message += f"the one on {listed(ranges(ours))}" if ours else "this profile's"
    fix = (
        "If a node is listed by mistake, take it out, and give each deployment a name of its own. "
        "If what runs on a node is left over, remove it with `m3deploy destroy PROFILE --node HOST`."
    )
    raise Refusal(Finding("name-clash", message, fix))
