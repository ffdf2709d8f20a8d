"""The Services: `main`'s own, and one for each model name of a profile with pools."""

from collections import defaultdict
from collections.abc import Iterator

from orchestrator.findings import Finding, Refusal
from orchestrator.render.kubernetes.workload import SERVICE_LABEL, KubernetesWorkload, Object
from orchestrator.spec.answers import served_names
from orchestrator.spec.deployment import MAIN_POOL


def services(works: list[KubernetesWorkload]) -> list[tuple[str, Object]]:
    """Each Service, with the model name that it serves."""
    found = [
        (work.model, _service(work, work.main_service, work.labels_of(rank=0)))
        for work in works
        if work.loaded.pool == MAIN_POOL
    ]
    if not works[0].loaded.top.nearest(("pools",))[1]:
        return found
    by_name: dict[str, list[KubernetesWorkload]] = defaultdict(list)
    for work in works:
        by_name[work.model_service].append(work)
    findings = [finding for behind in by_name.values() for finding in _differences(*behind)]
    if findings := findings + list(_taken_names(works)):
        raise Refusal(*findings)
    for name, (work, *_) in sorted(by_name.items()):
        found.append((work.model, _service(work, name, {SERVICE_LABEL: name})))
    return found


def _service(work: KubernetesWorkload, name: str, selector: dict[str, str]) -> Object:
    port = {"name": "http", "port": work.port, "targetPort": "http", "appProtocol": "http"}
    return work.object("v1", "Service", name, spec={"selector": selector, "ports": [port]})


def _differences(first: KubernetesWorkload, *others: KubernetesWorkload) -> Iterator[Finding]:
    """Report pools that share a Service but take different requests, which it cannot tell apart."""

    def offered(work: KubernetesWorkload) -> dict[str, object]:
        return {
            "serving.model_name": work.model,
            "serving.port": work.port,
            "serving.aliases": set(work.loaded.profile.serving.aliases),
            "serving.adapters": set(served_names(work.pool.spec["probe"])[1:]),
        }

    for work in others:
        pools = f"the pools {first.loaded.pool} and {work.loaded.pool}"
        for key in (key for key, value in offered(work).items() if value != offered(first)[key]):
            message = f"{pools} would share the Service {work.model_service}, and differ in {key}"
            fix = "Make it the same in both, or give one pool another serving.model_name."
            yield work.loaded.finding("kubernetes-unsupported", key, message, fix)


def _taken_names(works: list[KubernetesWorkload]) -> Iterator[Finding]:
    """Report a LeaderWorkerSet that is named like one of our Services: it makes a Service of that name."""
    ours = {name for work in works for name in (work.main_service, work.model_service)}
    for work in works:
        if work.spans_nodes and work.name in ours:
            message = f"the pool {work.loaded.pool} needs the name {work.name}, which a Service has"
            yield work.loaded.finding("kubernetes-unsupported", "pools", message, "Rename the pool.")
