"""From a path or bundled name, with its parents and overrides, to a checked profile for each pool."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from orchestrator.findings import Finding, Refusal
from orchestrator.profile import pools
from orchestrator.profile.errors import schema_findings
from orchestrator.profile.hosts import expand
from orchestrator.profile.layers import (
    MAX_ATTACHED_BYTES,
    Parents,
    Read,
    is_bundled,
    locate,
    merged,
    read_disk,
    read_layer,
    read_text,
)
from orchestrator.profile.loaded import LoadedProfile, naming_pools
from orchestrator.profile.lockfile import read_lock
from orchestrator.profile.merge import assignment
from orchestrator.profile.releases import with_release
from orchestrator.profile.schema import Profile
from orchestrator.profile.schema.gateway import Gateway
from orchestrator.profile.source import Key, Position, Value


def default_name(path: Path) -> str:
    return re.sub(r"[^a-z0-9]+", "-", path.stem.lower()).strip("-")


def load_profile(
    reference: str,
    sets: Sequence[str] = (),
    nodes: Sequence[str] = (),
    read: Read = read_disk,
    with_inventory: bool = True,
    pool: str | None = None,
) -> LoadedProfile:
    """The first pool, which holds the others. Raises a Refusal with every mistake that it finds.

    `nodes` replace those of `pool`, or of the only pool. `read` can serve files from git.
    """
    path = locate(reference)
    bundled = is_bundled(path)
    own, file_findings = read_layer(path, Position(str(path)), read)
    lock = read_lock(path, bundled, read)
    parents = Parents(read, lock.parents if lock else {})
    overrides = [assignment(text) for text in sets]
    # `--set extends=...` has to be known before the parents are read.
    child = next((o for o in reversed(overrides) if o.has(("extends",))), own)
    files = [*parents.of(child, [path]), own]
    top = _with_name(merged([*files, *overrides])._replace(position=own.position), path)
    drafts = pools.drafts(top, files, overrides, parents, path)
    name = pools.only(list(drafts), pool, "--node") if nodes or pool else None
    if name and nodes:
        drafts[name] = drafts[name]._replace(tree=_with_nodes(drafts[name].tree, nodes))
    loaded: list[LoadedProfile] = []
    mistakes: dict[str, list[Finding]] = {name: [] for name in drafts}
    for name, draft in drafts.items():
        try:
            tree, default = with_release(draft.tree, lock)
            profile = _validated(tree)
            one = LoadedProfile(
                profile, path, bundled, tree, top, lock, draft.bundled, draft.stages, {}, default, name
            )
            one = _with_texts(one, read)
            loaded.append(_with_inventory(one, read) if with_inventory else one)
        except Refusal as refusal:
            mistakes[name] = refusal.findings
    unused = [] if any(draft.inherits for draft in drafts.values()) else _unknown_keys(top)
    file_findings += parents.findings + [finding for draft in drafts.values() for finding in draft.findings]
    if findings := [*file_findings, *naming_pools(mistakes), *unused]:
        raise Refusal(*dict.fromkeys(findings))
    loaded = _with_gateway_for_roles(loaded)
    return replace(loaded[0], other_pools=tuple(loaded[1:]))


def _with_gateway_for_roles(loaded: list[LoadedProfile]) -> list[LoadedProfile]:
    """Give prefill and decode pools the gateway that they need, on the loopback of the first decode node."""
    decode_pools = [pool for pool in loaded if pool.profile.role == "decode"]
    if not decode_pools or loaded[0].profile.gateway:
        return loaded
    names = [
        target.name for pool in decode_pools for node in pool.profile.nodes for target in expand(node.host)
    ]
    host = min(names, default=f"{decode_pools[0].pool}-node-1")
    gateway = Gateway.model_validate({"hosts": [host], "bind": "127.0.0.1", "tls": "off"})
    return [replace(pool, profile=pool.profile.model_copy(update={"gateway": gateway})) for pool in loaded]


def _validated(tree: Value) -> Profile:
    try:
        profile = Profile.model_validate(tree.plain())
    except ValidationError as error:
        raise Refusal(*schema_findings(error, tree)) from None
    if findings := list(_unusable_text(tree)):
        raise Refusal(*findings)
    return profile


def _unknown_keys(top: Value) -> list[Finding]:
    """Report unknown top-level keys. Where no pool starts from there, it need not be a whole profile."""
    try:
        _validated(top.without("pools"))
    except Refusal as refusal:
        return [finding for finding in refusal.findings if finding.code in ("unknown-key", "format-version")]
    return []


def _with_name(tree: Value, path: Path) -> Value:
    assert isinstance(tree.data, dict)
    stem = default_name(path)
    if not stem and "name" not in tree.data:
        message = "there is no name, and the file's own has no ASCII letter or digit to make one from"
        raise Refusal(tree.position.finding("missing-key", message, "Add a line such as `name: m3-prod`."))
    return tree._replace(data={"name": Value(stem, tree.position), **tree.data})


def _with_nodes(tree: Value, nodes: Sequence[str]) -> Value:
    given = Position("--node")
    layer = Value({"nodes": Value([Value(node, given) for node in nodes], given)}, tree.position)
    return merged([tree.without("inventory"), layer])


def _unusable_text(value: Value) -> Iterator[Finding]:
    """Report text with a NUL or half a character, which no argument, variable or path can carry."""
    if isinstance(value.data, dict | list):
        for item in value.data.values() if isinstance(value.data, dict) else value.data:
            yield from _unusable_text(item)
    text = "".join(value.data) if isinstance(value.data, dict | str) else ""
    if re.search("[\0\x7f-\x9f\ufffe\uffff\ud800-\udfff]", text):
        message = "this holds a NUL, invalid Unicode, or a control character that YAML tools change"
        yield value.position.finding("invalid-value", message, "Remove it.")


def _with_texts(loaded: LoadedProfile, read: Read) -> LoadedProfile:
    keys: list[Key] = [("engine", "files", name) for name in loaded.profile.engine.files]
    if loaded.profile.model.config:
        keys.append(("model", "config"))
    if loaded.profile.network.ca:
        keys.append(("network", "ca"))
    texts, findings = {}, []
    for key in keys:
        try:
            texts[key] = read_text(loaded.local_path(key), loaded.position(key), read, MAX_ATTACHED_BYTES)
        except Refusal as refusal:
            findings += refusal.findings
    if findings:
        raise Refusal(*findings)
    return replace(loaded, texts=texts)


def _with_inventory(loaded: LoadedProfile, read: Read) -> LoadedProfile:
    if loaded.profile.inventory is None:
        return loaded
    if loaded.profile.nodes:
        message = "both nodes and inventory are given"
        fix = "Keep one; `nodes: null` removes a parent's."
        raise Refusal(loaded.finding("invalid-value", "inventory", message, fix))
    from orchestrator.profile.inventory import read_inventory

    return replace(loaded, profile=loaded.profile.model_copy(update={"nodes": read_inventory(loaded, read)}))
