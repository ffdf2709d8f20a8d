"""The routers beside each gateway of a deployment that has prefill and decode pools."""

from orchestrator.platforms.base import read_only
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.gateway import ROUTER_IMAGE, ROUTER_PACKAGES, Gateway
from orchestrator.resolve import checkpoints
from orchestrator.resources import PACKAGE
from orchestrator.spec.deployment import Route
from orchestrator.spec.gateway import GUARD_KEY_VARIABLE
from orchestrator.spec.layout import server_folder
from orchestrator.spec.router import ROUTER, ROUTERS, WORKERS_FILE, router_folder, router_ports
from orchestrator.spec.server import ServerSpec, VirtualEnv

ROUTER_PORT_OFFSET = 2000
STARTER = "run_router.py"
FLAGS = [
    # Both would listen on every address.
    "--host=127.0.0.1",
    "--prometheus-host=127.0.0.1",
    "--pd-disaggregation",
    "--discovery-provider=file",
    "--discovery-check-interval-secs=1",
    # A prompt goes to the prefiller that has its prefix, unless that one is busier than the others.
    "--prefill-policy=cache_aware",
    "--balance-abs-threshold=2",
    "--balance-rel-threshold=1.25",
    "--decode-policy=power_of_two",
    "--power-of-two-load-metric=requests",
    # Caddy tries again and sets limits, and the watchers eject.
    "--disable-retries",
    "--disable-circuit-breaker",
    "--disable-worker-overload-protection",
    "--no-remove-unhealthy-workers",
    f"--max-payload-size={2**31}",
    f"--request-timeout-secs={7 * 86400}",
    # As Caddy checks any other replica.
    "--health-check-interval-secs=1",
    "--health-check-timeout-secs=30",
    "--health-success-threshold=1",
    "--health-failure-threshold=1",
    "--worker-startup-check-interval=1",
    # It would otherwise fetch tokenizers from a hub, and keep conversations.
    "--disable-tokenizer-autoload",
    "--history-backend=none",
    "--log-level=warn",
    "--log-json",
]


def routers_beside(
    loaded: LoadedProfile, gateway: Gateway, caddy: ServerSpec, first_port: int, paired: list[Route]
) -> list[ServerSpec]:
    """A gateway's two routers, for the routes that pairs serve. They run as it does, with its key."""
    aliases = [
        f"--model-alias={alias}={route['model_name']}"
        for route in paired
        for alias in route.get("aliases", [])
    ]
    return [
        _router(
            loaded, gateway, caddy, name, router_ports(first_port, name), aliases if name == ROUTER else []
        )
        for name in ROUTERS
    ]


def _router(
    loaded: LoadedProfile,
    gateway: Gateway,
    caddy: ServerSpec,
    name: str,
    ports: list[int],
    aliases: list[str],
) -> ServerSpec:
    deployment, engine = loaded.profile.name, loaded.profile.engine
    folder = router_folder(deployment, name)
    flags = [
        f"--port={ports[0]}",
        f"--prometheus-port={ports[1]}",
        f"--discovery-file={folder}/{WORKERS_FILE}",
        f"--shutdown-grace-period-secs={caddy['stop_timeout_seconds']}",
        *FLAGS,
        *aliases,
    ]
    server: ServerSpec = {
        **caddy,
        "name": name,
        "role": "guard",
        "argv": ["python3", "-I", f"{server_folder(deployment, name)}/{STARTER}", GUARD_KEY_VARIABLE, *flags],
        # A node's proxy is for the way out only.
        "env": {"NO_PROXY": "*", "no_proxy": "*"},
        "files": {STARTER: (PACKAGE / "node/gateway" / STARTER).read_text(encoding="utf-8")},
        "bind": "127.0.0.1",
        # The trial router carries no client's request.
        "port": ports[0] if name == ROUTER else None,
        "ports": ports,
    }
    if caddy["container"]:
        server["container"] = {
            **caddy["container"],
            "image": checkpoints.pinned_image(loaded, gateway.router_image or ROUTER_IMAGE),
            # The folder, since its file is replaced.
            "mounts": read_only([folder]),
            # The image's own account could not read the key.
            "user": "0",
        }
    else:
        server["virtualenv"] = VirtualEnv(
            python=engine.python, packages=list(ROUTER_PACKAGES), find_links=engine.find_links
        )
    return server
