from typing import TYPE_CHECKING, Annotated, Literal

from orchestrator.profile.schema.base import (
    AnyCase,
    Json,
    NodePath,
    OneOrMore,
    Secret,
    Section,
    Text,
    Variable,
)
from orchestrator.resources import catalog_folder

# Each engine has a folder of flags in the catalog.
ENGINE_NAMES = tuple(
    sorted(folder.name for folder in (catalog_folder() / "flags").iterdir() if folder.is_dir())
)
if TYPE_CHECKING:
    EngineName = str
else:
    EngineName = Literal[ENGINE_NAMES]


class MountSection(Section):
    source: NodePath
    """The path on the node."""
    target: NodePath | None = None
    """The path in the container. Default: the same."""
    read_only: bool = True
    """Whether the container may only read it."""


class EngineSection(Section):
    name: Annotated[EngineName, AnyCase] = "vllm"
    """The inference engine."""
    version: Text
    """The engine's version, which decides the flags that exist. Default: the one in the image's tag or in
    `packages`, or with neither the default image's."""
    runtime: Annotated[Literal["docker", "podman", "process"], AnyCase] = "docker"
    """A container under Docker or Podman, or a virtual environment on the node."""
    image: Text | None = None
    """The image, for Docker or Podman. A tag without a digest needs `m3deploy lock`. Default: the engine's
    own for the accelerator, which the lock records."""
    python: Text = "python3"
    """The node's Python, from which the process runtime makes its environment."""
    packages: Annotated[list[Text], OneOrMore] = []
    """Every package of that environment, pinned. They are installed without dependencies."""
    find_links: Annotated[list[Text], OneOrMore] = []
    """Where to look for packages that the node's own pip settings cannot supply."""
    args: dict[str, Json] = {}
    """Any other engine flag, without its leading dashes. `true` is a switch, and a map is JSON."""
    env: dict[Variable, str | Secret] = {}
    """Environment variables: text, or a secret."""
    mounts: list[MountSection] = []
    """Further paths of the node to show in the container."""
    files: dict[str, Text] = {}
    """Local text files to send along, by name. `@{files}/NAME` in `args` or `env` is the path."""
