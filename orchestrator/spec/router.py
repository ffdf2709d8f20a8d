"""The routers beside a gateway, which take a request to a prefiller and then to a decoder. Each is SMG."""

from __future__ import annotations

from typing import Any, Dict, Mapping

from orchestrator.spec.addresses import host_port
from orchestrator.spec.gateway import Upstream, gateway_folder

# Clients' requests go through the first. The second proves new replicas, before clients get to them.
ROUTER, TRIAL_ROUTER = "router", "trial-router"
ROUTERS = (ROUTER, TRIAL_ROUTER)
# In a router's folder.
WORKERS_FILE = "workers.json"
# In the gateway's folder: Caddy's own way to the router, which a decoder's slot leads to.
ROUTER_SOCKET = "router.sock"

# A worker, in SMG's own form.
WorkerEntry = Dict[str, Any]


def router_folder(deployment: str, router: str) -> str:
    return f"{gateway_folder(deployment)}/{router}"


def router_ports(first: int, router: str) -> list[int]:
    """A router's port for requests, and that for its metrics. `first` is the gateway's `router_port`."""
    port = first + 2 * ROUTERS.index(router)
    return [port, port + 1]


def guard_url(upstream: Upstream) -> str:
    return f"http://{host_port(upstream['address'], upstream['port'])}"


def worker_entries(upstreams: Mapping[str, Upstream]) -> list[WorkerEntry]:
    """The prefillers and decoders among these, as SMG reads them. A field that it lacks voids the file."""
    return [
        {
            "id": replica,
            "url": guard_url(upstream),
            "model_id": upstream["model_names"][0],
            "worker_type": worker["role"],
            # Unless it is told this, SMG asks vLLM for no transfer, and the decoder computes the prompt.
            "kv_connector": worker["connector"],
            "bootstrap_port": worker["bootstrap_port"],
        }
        for replica, upstream in sorted(upstreams.items())
        if (worker := upstream.get("worker"))
    ]


def workers_document(entries: list[WorkerEntry]) -> dict[str, Any]:
    return {"version": 1, "workers": entries}
