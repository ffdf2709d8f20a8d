"""The files of profiles/catalog/models: single checkpoints, which are known without a lock."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from orchestrator.catalog.families import NO_FAMILY, Family, families
from orchestrator.resources import catalog_file, catalog_folder


class Checkpoint(NamedTuple):
    repo: str
    format: str
    weights_bytes: int
    status: str
    source: str
    revision: str | None = None
    hub: str = "huggingface"
    # The same weights under other names.
    aliases: Sequence[str] = ()
    size_is_derived: bool = False
    # The width of a block of weights that shares one scale.
    block: int | None = None
    # Engine -> the first release that serves it, if later than for its architecture.
    since: Mapping[str, str] = {}


class Draft(NamedTuple):
    repo: str
    revision: str
    kv_heads: int
    weights_bytes: int
    status: str
    source: str
    size_is_derived: bool = False


class Entry(NamedTuple):
    title: str
    source: str
    config: dict[str, Any]
    checkpoints: list[Checkpoint]
    drafts: list[Draft]
    # The family whose other checkpoints, such as fine-tunes, this entry also stands for.
    family: Family = NO_FAMILY
    licence: str | None = None


@cache
def entries() -> list[Entry]:
    return [
        _entry(catalog_file(f"models/{path.name}"))
        for path in sorted((catalog_folder() / "models").glob("*.yaml"))
    ]


def _entry(data: dict[str, Any]) -> Entry:
    parts: dict[str, Any] = {
        "checkpoints": [Checkpoint(repo, **fields) for repo, fields in data["checkpoints"].items()],
        "drafts": [Draft(repo, **fields) for repo, fields in data.get("drafts", {}).items()],
        "family": families()[data["family"]] if "family" in data else NO_FAMILY,
    }
    return Entry(**{key: value for key, value in (data | parts).items() if key != "version"})


@cache
def _listings() -> dict[str, tuple[Entry, Checkpoint]]:
    return {
        name.lower(): (entry, known)
        for entry in entries()
        for known in entry.checkpoints
        for name in (known.repo, *known.aliases)
    }


def listing(repo: str | None) -> tuple[Entry, Checkpoint] | None:
    """Look a repository up by its name in any case, as hubs do."""
    return _listings().get((repo or "").lower())


def checkpoint(repo: str | None) -> Checkpoint | None:
    listed = listing(repo)
    return listed[1] if listed else None


def draft(repo: str) -> Draft | None:
    known = (known for entry in entries() for known in entry.drafts)
    return next((each for each in known if each.repo.lower() == repo.lower()), None)


def repository_bytes(repo: str) -> int | None:
    """About what a download takes: the other files are a few megabytes."""
    known = checkpoint(repo) or draft(repo)
    return known.weights_bytes if known else None
