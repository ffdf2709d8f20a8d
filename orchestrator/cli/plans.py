"""Showing a plan, and what came of it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrator.cli import output
from orchestrator.cli.result import Result, Text
from orchestrator.plan import views
from orchestrator.plan.changes import Changes
from orchestrator.plan.names import listed, ranges

if TYPE_CHECKING:
    from orchestrator.plan.live import Plan
    from orchestrator.rollout.deploy import Applied


class PlanDocument(NamedTuple):
    changes: Changes
    # The unified diff, if it was asked for.
    patch: str | None

    def as_json(self) -> dict[str, Any]:
        return views.as_json(self.changes) | ({} if self.patch is None else {"files": self.patch})


def planned(changes: Changes, exit_code: bool = False, patch: str | None = None) -> Result:
    return Result(
        PlanDocument(changes, patch),
        output.patch(patch) if patch else _text(changes),
        differs=exit_code and bool(changes.changed or patch),
        formats={"markdown": [views.markdown(changes, patch or "")]},
    )


def _text(changes: Changes) -> Text:
    yield output.outline(views.text(changes))


def approve(plan: "Plan", question: str, yes: bool, harmless: bool = False) -> None:
    """Show a plan and ask about it. The question itself names the nodes that lose the deployment."""
    output.show(_text(plan.changes))
    if plan.changes.changed and plan.leaving:
        what = f"{plan.target.name} from {listed(ranges(plan.leaving))}"
        output.confirm(f"{question}, and remove {what}?", yes, effect=f"removes {what}")
    elif plan.changes.changed:
        output.confirm(f"{question}?", yes, harmless)


def how_to_try(applied: "Applied", reference: str) -> Iterator[str]:
    from orchestrator.monitor.endpoint import shared

    target, common = applied.plan.target, shared(applied.endpoints)
    gateway = target.spec["gateway"]
    reachable = [(pool, where) for pool, where in applied.endpoints.items() if where]
    changed = applied.plan.changes.changed
    if reachable:
        yield f"\n{target.name} {'is serving' if changed else 'is up to date'}."
    for pool, where in reachable[:1] if common else reachable:
        label, option = ("Endpoint", "") if common else (f"Endpoint of {pool}", f" --pool {pool}")
        tunnel = f" on {where.only_on}. `m3deploy tunnel {reference}{option}` brings it here"
        yield output.outline(f"{label}: {where.url}{tunnel if where.only_on else ''}")
        if not changed:
            continue
        if where.alias_of:
            yield "  That host is an SSH alias. Put a name that clients can resolve in gateway.names."
        if gateway and len(target.spec["routes"]) > 1:
            models = ", ".join(route["model_name"] for route in target.spec["routes"])
            yield output.outline(f"Models: {models}")
        yield "Try it:"
        if gateway and gateway["tls"] == "own-ca":
            yield f"  m3deploy certificate {reference} > {applied.certificate}"
        yield f"  {applied.curls[pool]}"
