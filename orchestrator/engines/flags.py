"""An engine version's flags and variables, as scripts/extract_flags.py read them from its real parser."""

import json
import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from orchestrator.findings import Severity
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.resources import catalog_folder
from orchestrator.spec.addresses import image_name_and_tag

Release = tuple[int, int, int]


class Flag(TypedDict):
    # A size is a whole number that may end in k, M and the like. A bool is spelled out, unlike a switch.
    type: Literal["switch", "bool", "int", "size", "float", "text", "json", "json-map", "json-or-text"]
    # Other spellings, with their dashes; `opposites` turn the switch the other way.
    aliases: NotRequired[list[str]]
    opposites: NotRequired[list[str]]
    # Whether --no-NAME exists.
    negatable: NotRequired[bool]
    # argparse's nargs, or "repeat" for a flag that is given once for each value.
    count: NotRequired[str | int]
    choices: NotRequired[list[str]]
    # Choices that the engine checks later, and that plugins add to.
    registry: NotRequired[list[str]]
    # What a number or JSON flag takes besides, such as auto.
    words: NotRequired[list[str]]
    # A JSON flag's keys, each with its own keys, its words, or None.
    keys: NotRequired[dict[str, Any]]
    # The only models that it works for.
    architectures: NotRequired[list[str]]
    # The engine's own words on a flag that it refuses, or that it has deprecated.
    removed: NotRequired[str]
    replacement: NotRequired[str]


class Spelling(NamedTuple):
    name: str
    negated: bool = False


@dataclass(frozen=True)
class FlagTable:
    engine: str
    version: str
    flags: dict[str, Flag]
    variables: list[str]
    removed_variables: dict[str, str]

    @cached_property
    def spellings(self) -> dict[str, Spelling]:
        """Every way to write each flag, without leading dashes."""
        found = {}
        for name, flag in self.flags.items():
            for other in flag.get("opposites", ()):
                found[other.lstrip("-")] = Spelling(name, True)
            for other in (f"--{name}", *flag.get("aliases", ())):
                found[other.lstrip("-")] = Spelling(name)
                if flag.get("negatable") and other.startswith("--"):
                    found[f"no-{other[2:]}"] = Spelling(name, True)
        return found

    def has(self, name: str) -> bool:
        return name in self.flags and "removed" not in self.flags[name]

    def completions(self, start: str) -> list[Spelling]:
        """The flags that an abbreviation could stand for."""
        return sorted({spelling for word, spelling in self.spellings.items() if word.startswith(start)})


def release(version: str) -> Release | None:
    """The numbers of a version such as v0.27.1rc1 or 0.5.23.post1; None for a word such as nightly."""
    match = re.match(r"v?(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?", version.strip(), re.IGNORECASE)
    return (int(match[1]), int(match[2]), int(match[3] or 0)) if match else None


def is_before(version: str, other: Release) -> bool:
    """Whether a version is older than a release. One with no number counts as the newest."""
    return (release(version) or other) < other


@cache
def versions(engine: str) -> list[str]:
    """The versions that have data, oldest first."""
    files = (catalog_folder() / "flags" / engine).glob("*.json")
    return sorted((path.stem for path in files), key=_position)


def has_data(engine: str, version: str) -> bool:
    """Whether a version's flags are known. A candidate or a vendor's build has its release's flags."""
    return "dev" not in version and release(version) in map(release, versions(engine))


def by_version(loaded: LoadedProfile, severity: Severity = "error") -> Severity:
    """Lower an error that depends on the version to a warning, if the image's tag names no release."""
    engine = loaded.profile.engine
    tag = image_name_and_tag(engine.image or "")[1] if engine.runtime != "process" else ""
    names_release = re.search(r"(?<![\d.])[01]\.\d+\.\d+", tag) and not re.search(r"dev(?!el)|nightly", tag)
    return "warning" if tag and not names_release and severity == "error" else severity


def nearest(engine: str, version: str) -> str:
    if release(version) is None:
        return versions(engine)[-1]
    return min(versions(engine), key=lambda known: abs(_position(known) - _position(version)))


def _position(version: str) -> int:
    major, minor, patch = release(version) or (0, 0, 0)
    return (major * 1000 + minor) * 1000 + patch


@cache
def flag_table(engine: str, version: str) -> FlagTable:
    """The table of that version, or of the nearest one with data."""
    known = nearest(engine, version)
    data = json.loads((catalog_folder() / "flags" / engine / f"{known}.json").read_bytes())
    flags, variables = data["flags"], data["env"]
    if "like" in data:
        # The file holds only what differs from that later version.
        later = flag_table(engine, data["like"])
        flags = {name: flag for name, flag in sorted((later.flags | flags).items()) if flag}
        variables = sorted({*later.variables, *variables} - {*data["lacks_env"]})
    return FlagTable(engine, known, flags, variables, data.get("removed_env", {}))


def table_for(loaded: LoadedProfile) -> FlagTable:
    return flag_table(loaded.profile.engine.name, loaded.profile.engine.version)
