"""What `read` learns of a node, and `judge` decides on. None always means "could not tell"."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from orchestrator.spec.findings import NodeFinding
    from orchestrator.spec.record import Claim


class HoldingProcess(TypedDict):
    """A process that holds a device's memory or a port."""

    pid: int
    name: str
    memory_mib: int | None
    container: str | None
    ours: bool


class Device(TypedDict):
    # As the engine counts, and a profile's `devices`.
    index: int
    # As the vendor's tool counts. None if the two may differ, and the tool does not say how.
    tool_index: int | None
    name: str
    architecture: str | None
    memory_total_mib: int | None
    memory_used_mib: int | None
    # "OK", or the tool's own word.
    health: str | None
    # Uncorrectable errors since the driver was loaded.
    ecc_errors: int | None
    row_remapping: Literal["pending", "failed"] | None
    mig: bool
    # "State, Status", on a machine that reports an NVSwitch fabric.
    fabric: str | None
    holders: list[HoldingProcess]


class Accelerators(TypedDict):
    tool: str
    state: Literal["read", "missing", "hung", "broken"]
    # What the tool said besides its answer.
    complaint: str | None
    driver: str | None
    devices: list[Device]
    # Pairs of devices with only PCIe between them.
    pcie_pairs: list[list[int]] | None
    mig_slices: int
    switch_unmanaged: bool
    imex_channels: list[str]
    imex_daemon: bool


class NodeHardware(TypedDict):
    memory_total_mib: int
    # One for each vendor's tool.
    readings: list[Accelerators]


class ImageFacts(TypedDict):
    present: bool
    architectures: list[str]
    env: dict[str, str]
    # The registry's answer to the daemon, for an image that has to be pulled. 0 is no answer.
    status: int
    reason: str


class CdiSpecification(TypedDict):
    file: str
    version: str
    # Of its devices.
    names: list[str]
    # The paths that it would mount, and that the node lacks.
    absent: list[str]


class _OnlyPodman(TypedDict, total=False):
    cdi: list[CdiSpecification]
    lacks_subordinate_ids: bool


class DockerFacts(_OnlyPodman):
    """Of Docker, or of Podman where that is the runtime."""

    # "podman": that was found in Docker's place, and `reason` says how.
    state: Literal["read", "missing", "denied", "down", "remote", "podman"]
    reason: str
    version: str
    root: str
    # Where pulled and loaded images go: `root`, or with the containerd store, that of containerd.
    image_root: str
    cgroup_driver: str
    security_options: list[str]
    nvidia_hook: bool
    # The names of the proxy variables that the client puts in every container, and its no_proxy.
    proxy: ProxyFacts
    # Whether the daemon has a proxy of its own.
    pulls_by_proxy: bool
    images: dict[str, ImageFacts]


class ProxyFacts(TypedDict):
    variables: list[str]
    exempt: str


class MachineFacts(TypedDict):
    cpu_architecture: str
    is_root: bool
    has_systemd: bool
    # Whether systemd starts this account's units at boot.
    keeps_units: bool
    memory_total_mib: int
    memory_available_mib: int | None
    shm_total_mib: int | None
    shm_free_mib: int | None
    # -1 is unlimited.
    memlock_bytes: int
    proxy: ProxyFacts
    absent_devices: list[str]
    closed_devices: list[str]
    absent_mounts: list[str]


class Port(TypedDict):
    """A port that cannot be bound."""

    port: int
    bind: str
    problem: Literal["taken", "no-address", "privileged"]
    holder: HoldingProcess | None


class Disk(TypedDict):
    """A file system that something has to be fetched to."""

    mount: str
    folders: list[str]
    free_bytes: int
    needed_bytes: int
    # The engine's images and environments, whose unpacked size is not known beforehand.
    unsized: int
    unwritable: list[str]
    # The roomiest other file system, with its free bytes.
    larger: tuple[str, int] | None


class HubAnswer(TypedDict):
    url: str
    status: int
    reason: str
    token: Literal["sent", "none", "withheld"]
    # The host that the hub redirected to, if the answer is that one's.
    cdn: str
    # Nothing was asked, because the proxy is a secret that is not at hand.
    lacks_proxy: bool


class Supplies(TypedDict):
    # False on a host that only runs a gateway.
    wants_weights: bool
    disks: list[Disk]
    # One file of each checkpoint that the node lacks.
    hub_urls: list[str]
    weights: list[NodeFinding]
    # For each Python that an environment is still to be made from: its version, or why it does not run.
    pythons: dict[str, str]
    # What `haproxy -vv` says, where the meter runs as a process. Empty if that fails.
    haproxy: str | None


class RdmaPort(TypedDict):
    adapter: str
    state: str
    physical_state: str


class Chip(TypedDict):
    """An Ascend chip's own network port."""

    index: int
    # Empty if none is set.
    address: str | None
    link: str | None
    health: str | None


class FabricFacts(TypedDict):
    """What a node of a replica that spans nodes knows by itself."""

    fault: NodeFinding | None
    address: str
    interface: str
    interfaces: dict[str, list[str]]
    hostname_addresses: list[str] | None
    rdma: list[RdmaPort] | None
    chips: list[Chip]


class Flow(TypedDict):
    """Traffic that is not encrypted, and the address that it is dialled at."""

    kind: Literal["ranks", "cache", "guard", "weights", "archives", "clients", "gateway", "hub", "fallback"]
    address: str


class Facts(TypedDict, total=False):
    """A part is absent if it does not apply, or if `unread` says why."""

    unread: dict[str, str]
    accelerators: Accelerators
    docker: DockerFacts
    machine: MachineFacts
    ports: list[Port]
    claims: list[Claim]
    # Whether a server of this deployment runs here. Only looked up if something is in use.
    serving: bool
    supplies: Supplies
    # Absent on a node that did not have to ask.
    hub: list[HubAnswer]
    traffic: list[Flow]
    fabric: FabricFacts
    # The ports held open for the peers' calls. The last is a random one.
    listening: list[int]
    keeper_pid: int


class Calls(TypedDict):
    """What a node learnt by calling its peers."""

    # Peer, port, and why the connection failed.
    failed: list[tuple[str, int, str]]
    # Own chip, peer, its chip, and whether it answered.
    pings: list[tuple[int, str, int, bool | None]]


CHECKS = (
    "devices",
    "health",
    "idle",
    "driver",
    "links",
    "runtime",
    "disk",
    "fetch",
    "weights",
    "memory",
    "ports",
    "proxy",
    "privacy",
    "fabric",
    "peers",
    "transfer",
)
