"""Who has which device and port of each machine. All pools are placed against one ledger."""

from orchestrator.findings import Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resolve.addresses import ListedHost, Socket
from orchestrator.spec.meter import METER
from orchestrator.spec.router import ROUTERS
from orchestrator.spec.server import ServerSpec
from orchestrator.spec.vendor import Vendor

# By a server's name or else its role: the finding's code, the key that sets its ports, and the fix.
_PORT_KEYS = {
    "engine": (
        "port-in-use",
        "serving.port",
        "Choose another serving.port. A replica adds its first device's number to it.",
    ),
    "guard": ("gateway-port", "gateway.guard_port", "Set another gateway.guard_port."),
    "gateway": ("gateway-port", "gateway.port", "Set another gateway.port."),
    METER: ("gateway-port", "gateway.meter_port", "Set another gateway.meter_port."),
    **dict.fromkeys(ROUTERS, ("gateway-port", "gateway.router_port", "Set another gateway.router_port.")),
}


class Ledger:
    def __init__(self) -> None:
        # The machines by name, each as it was first listed.
        self.machines: dict[str, ListedHost] = {}
        self._first: dict[str | Socket, tuple[LoadedProfile, ListedHost]] = {}
        self._vendors: dict[str, tuple[str, str]] = {}
        self._devices: dict[tuple[str, int], str] = {}
        self._ports: dict[tuple[str, int], str] = {}

    def take_devices(self, pool: LoadedProfile, node: ListedHost, devices: list[int], vendor: Vendor) -> None:
        """Give a pool the devices that its entry for a node offers, whether or not it fills them."""
        self._admit(pool, node)
        for device in devices:
            if (owner := self._devices.setdefault((node.name, device), pool.pool)) != pool.pool:
                message = f"the pools {owner} and {pool.pool} both have device {device} of {node.name}"
                fix = f"Give each its own nodes, or its own devices: {{host: {node.name}, devices: [0, 1]}}."
                raise Refusal(pool.finding("layout", node.key, message, fix))
        if reader := vendor["reader"]:
            owner, other = self._vendors.setdefault(node.name, (pool.pool, reader))
            if other != reader:
                message = (
                    f"the pools {owner} and {pool.pool} expect different vendors' devices in {node.name}"
                )
                raise Refusal(pool.finding("layout", node.key, message, "Give each its own nodes."))

    def take_ports(self, pool: LoadedProfile, host: str, server: ServerSpec) -> None:
        """Reserve ports, or refuse: two Caddys on one port would both start, and share its connections."""
        code, key, fix = _PORT_KEYS.get(server["name"]) or _PORT_KEYS[server["role"]]
        for port in server["ports"]:
            owner = self._ports.setdefault((host, port), server["name"])
            if port > 65535 or owner != server["name"]:
                obstacle = "does not exist" if port > 65535 else f"{owner} has"
                message = f"on {host}, {server['name']} needs port {port}, which {obstacle}"
                raise Refusal(pool.finding(code, key, message, fix))

    def _admit(self, pool: LoadedProfile, node: ListedHost) -> None:
        """Note a machine, and refuse pools that disagree on its name, its login or its fabric."""
        self.machines.setdefault(node.name, node)
        for identity in (node.name.lower(), node.socket):
            other, first = self._first.setdefault(identity, (pool, node))
            if _described(first) != _described(node):
                message = f"the pool {other.pool} lists {first.name} with another name, address or fabric"
                fix = "Write a machine alike in every pool, but for its `devices` and `group`."
                raise Refusal(pool.finding("layout", node.key, message, fix))


def _described(node: ListedHost) -> tuple[object, ...]:
    return node.name, node.address, node.entry.fabric_address, node.entry.fabric_interface
