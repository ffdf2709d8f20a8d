import ipaddress
import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orchestrator.profile.scalars import SWITCH_WORDS
from orchestrator.profile.schema.base import (
    AnyCase,
    Count,
    NodePath,
    OneOrMore,
    Port,
    Secret,
    Section,
    Text,
    Tokens,
    problem,
)
from orchestrator.profile.schema.model import Repo, Revision
from orchestrator.spec.placeholders import FABRIC_ADDRESS

ADAPTER_NAME = re.compile(r"\w[\w./-]{0,127}", re.ASCII)


def bind_address(text: str) -> str | None:
    """The form that the engines take, or None for what is no address."""
    if text == FABRIC_ADDRESS:
        return text
    address = "127.0.0.1" if text.lower() == "localhost" else text.removeprefix("[").removesuffix("]")
    try:
        # A zone, as in fe80::1%eth0, could be any text.
        return None if "%" in address else str(ipaddress.ip_address(address))
    except ValueError:
        return None


def _bind(value: str) -> str:
    if address := bind_address(value):
        return address
    fix = f'Use 127.0.0.1, 0.0.0.0, "::", or "{FABRIC_ADDRESS}" for each node\'s own. Give no port.'
    raise problem(f"{value!r} is not an IP address", fix)


def is_host_name(text: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*", text, re.ASCII))


def _media_host(value: str) -> str:
    if not is_host_name(value):
        fix = "Give exact names, such as images.example.com: no scheme, port, path or wildcard."
        raise problem("is not a host name", fix)
    return value.lower()


def _adapter_name(value: str) -> str:
    if not ADAPTER_NAME.fullmatch(value):
        raise problem(f"{value!r} cannot name an adapter", "Use letters, digits and . _ - / only.")
    return value


def _switch_word(value: Any) -> Any:
    return SWITCH_WORDS.get(value.lower(), value) if isinstance(value, str) else value


def _thinking(value: Any) -> Any:
    switch = _switch_word(value)
    return {True: "enabled", False: "disabled"}[switch] if isinstance(switch, bool) else value


Task = Literal["chat", "completion", "embed", "rerank"]
TASKS = get_args(Task)
Parser = Annotated[bool | Text, BeforeValidator(_switch_word)]
Thinking = Annotated[Literal["enabled", "disabled", "adaptive"], AnyCase, BeforeValidator(_thinking)]


class Speculative(Section):
    draft: Text
    """The EAGLE3 draft's repository, on the model's hub, or its folder on every node."""
    revision: Text | None = None
    """The draft's commit. Default: the catalog's or the lock's."""
    source: NodePath | None = None
    """A folder on at least one node that holds the draft, used instead of the hub. The others copy it."""
    tokens: Count = 3
    """Tokens to draft at each step."""


class Adapter(Section):
    repo: Repo | None = None
    """The adapter's repository, on the model's hub."""
    revision: Revision | None = None
    """A commit. A branch or tag needs `m3deploy lock`."""
    source: NodePath | None = None
    """A folder on at least one node that stands in for the hub. The others copy from that node."""
    path: NodePath | None = None
    """The adapter's folder on every node, used instead of `repo`. It is checked, and never changed."""
    prompt: Text | None = None
    """The question that proves the adapter. Default: `health.prompt`."""
    expect: Text | None = None
    """Text that its answer must hold. Default: `health.expect`."""

    @model_validator(mode="after")
    def _has_one_folder(self) -> Self:
        if not (self.repo or self.path or self.source):
            raise problem("names no weights", "Set repo, or path for a folder on the nodes.")
        if self.path and self.source:
            raise problem("has both path and source", "Keep path if every node has the folder, else source.")
        return self


class Serving(Section):
    model_name: Text | None = None
    """The name that clients ask for. Default: the repository, or the last part of `model.path`."""
    aliases: Annotated[list[Text], OneOrMore] = []
    """Further names for the model. vLLM is told them, so a change restarts it."""
    task: Annotated[Task, AnyCase] | None = None
    """What the model is asked for. Default: what the locked checkpoint says, else `chat`."""
    max_context: Tokens | None = None
    """The longest request in tokens; `128k` is 131072. Default: the model's own limit."""
    max_sequences: Count | None = None
    """How many requests run at once in each data-parallel group."""
    memory_fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    """The engine's share of device memory, as it defines that. Default: 0.92 for vLLM, 0.8 for SGLang or
    on unified memory."""
    kv_cache_dtype: Annotated[Literal["auto", "fp8"], AnyCase] = "auto"
    """The number format of the cache."""
    prefix_caching: bool | None = None
    """Whether shared prefixes are reused. Default: the engine's choice."""
    chunked_prefill: bool | None = None
    """Whether long prompts are read in pieces. Default: the engine's choice."""
    tool_calls: Parser = False
    """Parse tool calls: `true` for the model's own parser, or a parser's name."""
    reasoning: Parser = False
    """Separate reasoning from the answer: `true` for the model's own parser, or a parser's name."""
    thinking: Thinking | None = None
    """Whether the model thinks when a request does not say."""
    text_only: bool = False
    """Leave out the vision encoder."""
    max_images: Annotated[int, Field(ge=0)] | None = None
    """Images allowed in one request."""
    max_videos: Annotated[int, Field(ge=0)] | None = None
    """Videos allowed in one request."""
    max_video_frames: Count | None = None
    """The most frames taken from one video, spread over its length. Default: the engine's choice."""
    media_hosts: Annotated[list[Annotated[str, AfterValidator(_media_host)]], OneOrMore] = []
    """The only hosts from which a request's images, videos and audio are fetched. Default: none."""
    speculative: Speculative | None = None
    """Speculative decoding with EAGLE3."""
    adapters: dict[Annotated[str, AfterValidator(_adapter_name)], Adapter] = {}
    """LoRA adapters, by the name that clients ask for."""
    port: Port = 8000
    """A replica listens on this plus the number of its first device: with `devices: [6]`, on 8006."""
    bind: Annotated[str, AfterValidator(_bind)] = "127.0.0.1"
    """The IP address that the engine listens on, or `@{fabric_address}` for each node's own."""
    api_key: Secret | None = None
    """The key that clients must send."""
