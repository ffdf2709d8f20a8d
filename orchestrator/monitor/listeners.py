"""Finding the running engine or gateway that a command is to talk to."""

from typing import NamedTuple

from orchestrator.findings import Finding, Refusal, closest
from orchestrator.node.ops.listeners import Listener, find
from orchestrator.remote.cluster import Cluster


class HostListener(NamedTuple):
    host: str
    listener: Listener


class Listeners(NamedTuple):
    gateways: list[HostListener]
    # By replica.
    engines: dict[str, HostListener]

    def engine(self, replica: str | None) -> HostListener:
        """Find the named replica's engine, or the first. A host's name stands for its only replica."""
        if replica is None and self.engines:
            return next(iter(self.engines.values()))
        matching = [found for name, found in self.engines.items() if replica in (name, found.host)]
        if len(matching) == 1:
            return matching[0]
        if not self.engines:
            fix = "Run `m3deploy apply`, or look at `m3deploy status`."
            raise Refusal(Finding("not-serving", "no replica of this deployment is running", fix))
        guess = closest(replica or "", self.engines) or next(iter(self.engines))
        fix = f"Name one as `m3deploy status` does, such as {guess}."
        raise Refusal(Finding("not-serving", f"{replica!r} is not one running replica", fix))


def serving(cluster: Cluster, any_pool: bool = False) -> Listeners:
    """What runs. With --pool, the gateways and only that pool's engines, unless `any_pool`."""
    results, findings = cluster.gather(find.given())
    found = [HostListener(host, listener) for host in sorted(results) for listener in results[host]]
    if not found and (reasons := [*findings, *cluster.unreachable.values()]):
        raise Refusal(*reasons)
    engines = [
        each
        for each in found
        if each.listener["role"] == "engine" and (any_pool or cluster.pool in (None, each.listener["pool"]))
    ]
    return Listeners(
        gateways=[each for each in found if each.listener["role"] == "gateway"],
        engines={each.listener["replica"]: each for each in engines},
    )
