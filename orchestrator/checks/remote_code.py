"""Refuse an inherited trust-remote-code where a profile names other code than its parent trusted."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.catalog.entries import entries
from orchestrator.engines.arguments import argument, arguments, as_word, parsed_json
from orchestrator.engines.flags import FlagTable, table_for
from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.pins import weights_pin
from orchestrator.profile.source import Key, Position, Value
from orchestrator.spec.nested import value_at

FLAG = "trust-remote-code"
_MODEL_FOLDERS = (("model", "path"), ("model", "source"))
_DRAFT = ("serving", "speculative", "draft")
_DRAFT_FOLDER = ("serving", "speculative", "source")
# The flags that choose Python for the engine to load. After a dot comes a key in the flag's JSON.
_CODE_FLAGS = (
    "tokenizer",
    "tokenizer-path",
    "tokenizer-revision",
    "code-revision",
    "hf-config-path",
    "hf-overrides.auto_map",
    "json-model-override-args.auto_map",
    "decrypted-config-file",
    "decrypted-draft-config-file",
    "spec-model",
    "speculative-config.model",
    "speculative-config.code_revision",
    "speculative-draft-model-path",
)


class Origin(NamedTuple):
    """A place that code comes from."""

    name: str
    # The hub of a repository. None for a folder or a flag's value.
    hub: str | None = None


def remote_code_findings(loaded: LoadedProfile) -> Iterator[Finding]:
    switch = next((each for each in arguments(loaded) if each.name == FLAG and each.value is True), None)
    if switch is None:
        return
    switch_key = ("engine", "args", switch.written)
    written_at = loaded.position(switch_key)
    # The profile as it stood in the file that sets the switch.
    when_set = next((tree for tree in loaded.stages if _sets(tree, switch_key, written_at)), None)
    if when_set is None:
        # --set gave it, and so it is about the profile as it now stands.
        return
    table = table_for(loaded)
    trusted = _with_relatives(set(_origins(when_set, table).values()))
    for key, origin in _origins(loaded.tree, table).items():
        if origin not in trusted and _original(loaded, key) not in trusted:
            message = (
                f"{'.'.join(map(str, key))} may bring other Python than {FLAG} was set for"
                f" (in {Path(written_at.file).name}), and the engine would run it with its access to the node"
            )
            yield loaded.finding("inherited-trust", key, message, _fix(key))


def _fix(key: Key) -> str:
    fix = (
        f"If you trust that code, add `{FLAG}: true` under engine.args in this profile, or"
        f" `--set engine.args.{FLAG}=true`. If the model needs no code of its own, give false."
    )
    if key in (*_MODEL_FOLDERS, _DRAFT_FOLDER):
        fix += " For a copy, you can instead run `m3deploy lock` with the repository, then with the folder."
    return fix


def _original(loaded: LoadedProfile, key: Key) -> Origin | None:
    """The repository whose hashes the lock holds for the folder at this key."""
    if key not in (*_MODEL_FOLDERS, _DRAFT, _DRAFT_FOLDER):
        return None
    pin = weights_pin(loaded, "model" if key in _MODEL_FOLDERS else "draft")
    if pin is None or pin.copy_of is None:
        return None
    return Origin(pin.copy_of.partition("@")[0].lower(), loaded.profile.model.hub)


def _sets(tree: Value, key: Key, position: Position) -> bool:
    value, is_set = tree.nearest(key)
    return is_set and value.position == position


def _origins(tree: Value, table: FlagTable) -> dict[Key, Origin]:
    """Where the code that an engine loads comes from, by the key that says so."""
    settings = tree.plain()
    hub = str(value_at(settings, "model", "hub") or "huggingface").lower()
    origins: dict[Key, Origin] = {}
    # A folder is used instead of a repository, which a parent may still name.
    if folder := next((key for key in _MODEL_FOLDERS if value_at(settings, *key)), None):
        origins[folder] = Origin(str(value_at(settings, *folder)).rstrip("/"))
    elif repo := value_at(settings, "model", "repo"):
        origins["model", "repo"] = Origin(str(repo).strip().lower(), hub)
    if source := value_at(settings, *_DRAFT_FOLDER):
        origins[_DRAFT_FOLDER] = Origin(str(source).rstrip("/"))
    elif draft := value_at(settings, *_DRAFT):
        origins[_DRAFT] = Origin(str(draft).lower(), hub)
    for key in (("model", "revision"), ("serving", "speculative", "revision")):
        # Anyone can open a pull request on another's repository.
        if (revision := str(value_at(settings, *key))).startswith("refs/pr/"):
            origins[key] = Origin(revision)
    return origins | _flag_origins(value_at(settings, "engine", "args"), table)


def _flag_origins(flags: Any, table: FlagTable) -> dict[Key, Origin]:
    origins: dict[Key, Origin] = {}
    for written, value in flags.items() if isinstance(flags, dict) else ():
        given = {
            argument(table, written, value).name: parsed_json(value) if isinstance(value, str) else value
        }
        for flag in _CODE_FLAGS:
            if found := value_at(given, *flag.split(".")):
                origins["engine", "args", written, *flag.split(".")[1:]] = Origin(as_word(found))
    return origins


def _with_relatives(origins: set[Origin]) -> set[Origin]:
    """Add the catalog's other formats and drafts of the same model, between which `fit` suggests moving."""
    for entry in entries():
        family = {Origin(draft.repo.lower(), "huggingface") for draft in entry.drafts}
        for checkpoint in entry.checkpoints:
            family.add(Origin(checkpoint.repo.lower(), checkpoint.hub))
            family |= {Origin(alias.lower(), "modelscope") for alias in checkpoint.aliases}
        if family & origins:
            origins = origins | family
    return origins
