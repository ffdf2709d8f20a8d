"""What an engine module is given, and what it answers."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from orchestrator.engines.flags import Release
from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.engine_traits import EngineTraits
from orchestrator.spec.transfer import Transfer


class Launch(NamedTuple):
    """One server's place. Any text here may hold node facts, such as @{state}."""

    model_folder: str
    draft_folder: str | None
    model_name: str
    bind: str
    port: int
    rank: int
    nodes: int
    devices_here: int
    head_address: str
    # The first of the ports on which this replica's ranks find each other.
    rendezvous_port: int
    # Holds a file for each secret, by name.
    secret_folder: str
    # Holds engine.files, and the `files` of the Command.
    files_folder: str
    # Whether the engine itself asks for serving.api_key; behind a gateway it does not.
    with_key: bool
    # Whether `head_address` is IPv6, even where only the node knows the address itself.
    is_ipv6: bool = False
    # Each LoRA adapter's folder, by its name.
    adapter_folders: Mapping[str, str] = {}
    # For a prefiller or decoder, the first of the ports on which the other role reaches it.
    transfer_port: int = 0


class Command(NamedTuple):
    argv: list[str]
    # The engine's own variables. The platform's and the profile's are laid over them.
    env: dict[str, str]
    # Variable -> secret name.
    secret_env: dict[str, str]
    # False on a rank that runs no server worth probing.
    serves_http: bool
    # Every fixed port that this rank listens on.
    ports: list[int]
    # Every secret that this rank reads.
    secrets: list[str]
    # Name -> text, for the server's folder.
    files: dict[str, str]


class Setting(NamedTuple):
    """A flag that m3deploy passes."""

    # The profile key that asks for it. With None it is only a default, which engine.args may replace.
    key: str | None
    flag: str
    # As in engine.args: True and False work a switch, and a map is JSON.
    value: Any


API_KEY = "api-key"


class SizeSuffixes(NamedTuple):
    """How a flag's value may shorten a number, each from thousands up."""

    # These may follow a fraction.
    decimal: tuple[str, ...]
    binary: tuple[str, ...]


class Engine(Protocol):
    """What an engine's module defines. The module has the name of its folder of flags in the catalog."""

    # Gauges that add up to the requests running, and to those waiting.
    RUNNING_GAUGE: str
    WAITING_GAUGE: str
    # What each figure of figures.yaml is read from: Prometheus selectors, exactly two for a ratio.
    # A selector matches labels with =~ only.
    METRICS: dict[str, list[str]]
    # What a prefill or decode pool has beside these, or in their place.
    ROLE_METRICS: dict[str, dict[str, list[str]]]
    # The secret that holds serving.api_key.
    KEY_SECRET: str
    # None if the engine reads that secret's file as it is; else the key under which the file holds it.
    KEY_IN_CONFIG: str | None
    # The name in prose, and the start of the engine's own environment variables.
    TITLE: str
    VARIABLE_PREFIX: str
    # Whether data-parallel groups split the experts among them even without parallel.expert.
    GROUPS_SHARE_EXPERTS: bool
    # Flags that engine.args may not hold, each with the profile key to use, if there is one.
    OWNED: dict[str, str | None]
    SIZE_SUFFIXES: SizeSuffixes
    # What a client gives as `model` to get an adapter, from {model} and {adapter}.
    ADAPTER_NAME: str
    # What a guard asks each second.
    HEALTH_PATH: str
    # The variable that lets a context be longer than config.json allows.
    LONGER_CONTEXT_VARIABLE: str
    # From this release on, an image or wheel that does not say otherwise is built for CUDA 13.0.
    FIRST_FOR_CUDA_13: Release
    # From this release on, it can repeat a block's scale for parts that are narrower than the block.
    FIRST_TO_REFINE_BLOCKS: Release
    # The module under checks/memory/ that says how it divides a device's memory: its own, or another's.
    MEMORY_MODEL: str

    def traits(self, loaded: LoadedProfile) -> EngineTraits:
        """What the nodes are told."""

    def transfer(self, loaded: LoadedProfile, flags: dict[str, Any]) -> Transfer:
        """How a prefill or decode pool with these flags moves the cache. It lies in NAME_transfer.py."""

    def command(self, loaded: LoadedProfile, launch: Launch) -> Command:
        """The server's command line, with engine.args."""

    def settings(self, loaded: LoadedProfile) -> list[Setting]:
        """The flags for `serving` and `parallel` that are the same on every rank."""

    def limits(self, loaded: LoadedProfile) -> list[Finding]:
        """What the profile asks for and this engine cannot do, or does unsafely."""

    def memory_fraction(self, loaded: LoadedProfile) -> float:
        """The fraction that is passed, whether the profile sets one or not."""
