"""profiles/catalog/families.yaml: what holds for every checkpoint of a kind, fine-tunes too."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from orchestrator.profile.schema.engine import ENGINE_NAMES
from orchestrator.resources import catalog_file


class Support(NamedTuple):
    """How one engine serves a family."""

    since: str | None = None
    # The last release that has it.
    until: str | None = None
    tool_parser: str | None = None
    reasoning_parser: str | None = None
    # A chat template among the engine's examples, where the model's own shows it no tools.
    tool_template: str | None = None
    # The only cache block size that works.
    block_size: int | None = None
    # What `init` also sets, as for --set: on `any` platform, or on one.
    sets: Mapping[str, list[str]] = {}


class Vision(NamedTuple):
    """How a model encodes images and videos."""

    width: int
    # A token is a square of this many pixels a side, in this many frames. It is merged from patches.
    token_pixels: int
    frames_per_token: int
    patches_per_token: int
    # The rate at which the model is meant to see a video.
    frames_per_second: int
    # The first vLLM release -> for `image` and `video`, the largest one as the fields of `vision.Largest`.
    largest: Mapping[str, dict[str, dict[str, int]]]


class Family(NamedTuple):
    title: str
    architectures: list[str]
    # A pattern for the repository's name.
    name: str
    engines: dict[str, Support]
    # Tags that its chat template has, or with "!" lacks. None if its architecture is enough to tell it.
    template: list[str] | None = None
    # serving.thinking -> the chat template's arguments.
    thinking: Mapping[str, dict[str, Any]] = {}
    # Platforms that load its FP8 weights as BF16.
    widened_on: Sequence[str] = ()
    vision: Vision | None = None

    def support(self, engine: str) -> Support:
        return self.engines.get(engine, Support())


# For a model of no known family.
NO_FAMILY = Family("", [], "", {})


@cache
def families() -> dict[str, Family]:
    return {
        title: _family(title, **fields) for title, fields in catalog_file("families.yaml")["families"].items()
    }


def _family(title: str, **fields: Any) -> Family:
    engines = {name: Support(**fields.pop(name)) for name in ENGINE_NAMES if name in fields}
    vision = Vision(**fields.pop("vision")) if "vision" in fields else None
    return Family(title, engines=engines, vision=vision, **fields)


def find_family(architecture: str | None, names: Sequence[str], marks: Collection[str] | None) -> Family:
    """Find a family of this architecture by the model's name, or else by its chat template's `marks`."""
    possible = [known for known in families().values() if architecture in (None, *known.architectures)]
    for known in possible:
        if any(re.search(known.name, name, re.IGNORECASE) for name in names):
            return known
    if architecture is None or (marks is None and any(known.template for known in possible)):
        return NO_FAMILY
    return next((known for known in possible if _has_template(known, marks or ())), NO_FAMILY)


def _has_template(family: Family, marks: Collection[str]) -> bool:
    if not family.template:
        return family.template is None
    return all(tag[1:] not in marks if tag.startswith("!") else tag in marks for tag in family.template)
