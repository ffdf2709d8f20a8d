import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from orchestrator.profile.schema.base import (
    AnyCase,
    Count,
    NodePath,
    OneOrMore,
    Secret,
    Section,
    Text,
    problem,
)

COMMIT = re.compile(r"[0-9a-f]{40}")
REPO = re.compile(r"(?!.*\.\.)(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)


def _repo(value: str) -> str:
    value = value.strip()
    if page := re.match(r"https?://[^/]+/(?:models/)?([\w.-]+/[\w.-]+)", value):
        raise problem("is a page's address, not a repository's name", f"Write {page[1]}.")
    if value.startswith(("/", ".", "~")):
        raise problem(f"is a folder, not a repository: {value!r}", "Use model.path for weights on the nodes.")
    if not REPO.fullmatch(value):
        fix = "Write owner/name. A commit or branch belongs in model.revision."
        raise problem(f"is not a repository's name: {value!r}", fix)
    return value


def _revision(value: str) -> str:
    value = value.strip()
    if not re.fullmatch(r"[^\s~^:?*\[\\]{1,200}", value) or ".." in value:
        raise problem(f"is not a commit, branch or tag: {value!r}", "Copy the commit from the hub.")
    return value.lower() if COMMIT.fullmatch(value.lower()) else value


def _endpoint(value: str) -> str:
    if "@" in value:
        raise problem("holds credentials", "Remove them, and use model.token.", "literal-secret")
    if not re.fullmatch(
        r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?", value.strip(), re.ASCII
    ):
        raise problem(
            f"is not a mirror's address: {value!r}", "Write it as https://HOST or https://HOST/PATH."
        )
    return value.strip().rstrip("/")


Repo = Annotated[str, AfterValidator(_repo)]
Revision = Annotated[str, AfterValidator(_revision)]


class ModelSection(Section):
    repo: Repo | None = None
    """The repository on the hub, as `owner/name`."""
    revision: Revision | None = None
    """A commit. A branch or tag needs `m3deploy lock`."""
    hub: Annotated[Literal["huggingface", "modelscope"], AnyCase] = "huggingface"
    """The kind of hub that holds the repository."""
    endpoint: Annotated[str, AfterValidator(_endpoint)] | None = None
    """The URL of a mirror of that hub."""
    token: Secret | None = None
    """The hub token, for a gated or private repository."""
    include: Annotated[list[Text], OneOrMore] = []
    """Patterns of files to fetch although serving seems not to need them, such as `*.pt`."""
    source: NodePath | None = None
    """A folder on at least one node that stands in for the hub. The others copy from that node."""
    path: NodePath | None = None
    """Weights that are already on every node, used instead of `repo`. They are checked, and never changed."""
    config: Text | None = None
    """A local copy of the model's config.json, to size a model outside the catalog."""
    weights_bytes: Count | None = None
    """The size of the weights, to go with `config`."""

    @model_validator(mode="after")
    def _has_weights(self) -> Self:
        if not (self.repo or self.path or self.source):
            raise problem("names no weights", "Set model.repo, or model.path for weights on the nodes.")
        if self.path and self.source:
            fix = "Keep path if every node has the weights, or source to copy them to those that do not."
            raise problem("has both path and source", fix)
        return self


class RegistryLogin(Section):
    user: Text
    """The account at the registry."""
    registry: Text | None = None
    """The registry's host. Default: that of `engine.image`, if all pools have the same."""
    password: Secret
    """Its password or access token."""


class Storage(Section):
    weights: NodePath | None = None
    """Where the nodes keep downloaded weights. It may be shared. Default: beside m3deploy's state."""
    caches: Annotated[list[NodePath], OneOrMore] = []
    """Hugging Face caches on the nodes to reuse weights from, besides the account's own."""
    image_archives: Annotated[list[NodePath], OneOrMore] = []
    """`docker save` archives, each on at least one node, that stand in for a registry. They need a lock."""
    registry_login: RegistryLogin | None = None
    """How the nodes log in to pull the image. Default: each node's own `docker login`."""
    peer_port: Annotated[int, Field(ge=1024, le=65526)] = 29400
    """While staging, a node serves its peers on the first free one of the ten ports from here."""
    stall_seconds: Count = 120
    """How long a transfer may bring nothing before it is given up."""
