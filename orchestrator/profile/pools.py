"""`pools`: from a profile's layers to the merged keys of each pool."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal, did_you_mean
from orchestrator.profile.layers import Parents, merged
from orchestrator.profile.merge import flag_spelling, put
from orchestrator.profile.schema import NAME
from orchestrator.profile.source import Key, Value
from orchestrator.spec.deployment import DEPLOYMENT_KEYS, GATEWAY_POOL, MAIN_POOL

MAX_POOLS = 64


class PoolDraft(NamedTuple):
    """A pool's keys, merged and not yet checked. `bundled` and `stages` go into its LoadedProfile."""

    tree: Value
    bundled: dict[str, Value]
    stages: tuple[Value, ...]
    # Whether it starts from the top-level keys, and not from a profile of its own.
    inherits: bool
    # Mistakes in the files that only this pool extends.
    findings: list[Finding]


def drafts(
    top: Value, files: list[Value], overrides: list[Value], parents: Parents, path: Path
) -> dict[str, PoolDraft]:
    """Each pool by name, in the profile's order. `top` is all of `files` and `overrides`, merged."""
    _refuse_mistyped_names(list(_own_layers(files)), overrides)
    own = _own_layers([*files, *overrides]) or {MAIN_POOL: []}
    found = {name: _draft(top.without("pools"), files, layers, parents, path) for name, layers in own.items()}
    for override in overrides:
        for key in _leaves(override.without("pools", "extends", "version")):
            if not any(_sees(key, found[name].inherits, layers) for name, layers in own.items()):
                message = "no pool would see this, since each sets that key itself or extends another profile"
                fix = f"Write --set pools.{next(iter(own))}.{'.'.join(map(str, key))}=..."
                raise Refusal(override.position.finding("invalid-value", message, fix))
    return found


def only(names: Sequence[str], chosen: str | None, what: str) -> str:
    """The pool that --pool names, or the only one. `what` is the command or option that needs just one."""
    if chosen is None and len(names) > 1:
        message = f"{what} needs one pool, and there are {len(names)}: {', '.join(names)}"
        raise Refusal(Finding("pool-needed", message, f"Add --pool {names[0]}, or another of them."))
    if chosen is not None and chosen not in names:
        raise Refusal(Finding("pool-unknown", f"there is no pool {chosen}", _guess(chosen, names)))
    return chosen or names[0]


def _guess(name: str, names: Sequence[str]) -> str:
    return did_you_mean(name, names, f"The pools are {', '.join(names)}.")


def _own_layers(layers: list[Value]) -> dict[str, list[Value]]:
    """What each layer says of each pool. They stay apart, so that a null can remove a top-level key."""
    own: dict[str, list[Value]] = {}
    for layer in layers:
        section, found = layer.nearest(("pools",))
        if not found or section.blank:
            continue
        if section.data is None:
            own = {}
            continue
        entries = _map(section, "pools", "Write `NAME:` for each pool, with its keys below.")
        for name, entry in entries.items():
            if entry.data is None and not entry.blank:
                own.pop(name, None)
            else:
                own.setdefault(name, []).append(_layer(name, entry))
        if len(own) > MAX_POOLS:
            message, fix = f"there are over {MAX_POOLS} pools", "Split them into several deployments."
            raise Refusal(section.position.finding("too-large", message, fix))
    return own


def _map(value: Value, name: str, fix: str) -> dict[str, Value]:
    if not isinstance(value.data, dict):
        raise Refusal(value.position.finding("invalid-value", f"{name} must be a map", fix))
    return value.data


def _layer(name: str, entry: Value) -> Value:
    if not NAME.fullmatch(name) or name == GATEWAY_POOL:
        fix = f"Use up to 48 lower-case letters, digits and inner dashes, and not `{GATEWAY_POOL}`."
        raise Refusal(entry.position.finding("invalid-value", f"{name!r} cannot name a pool", fix))
    keys = {} if entry.blank else _map(entry, f"pools.{name}", "Write its keys below it, such as `nodes`.")
    for key in (*DEPLOYMENT_KEYS, ("pools",), ("version",)):
        value, found = entry.nearest(key)
        if found:
            message = f"{'.'.join(key)} belongs to the deployment, and the pool {name} cannot have its own"
            raise Refusal(value.position.finding("invalid-value", message, "Move it to the top level."))
    return flag_spelling(Value({key: keys[key] for key in keys if not key.startswith("x-")}, entry.position))


def _refuse_mistyped_names(names: list[str], overrides: list[Value]) -> None:
    """Refuse a --set that would add a pool without saying where or what it runs."""
    for override in overrides if names else []:
        for name in {str(key[1]) for key in _leaves(override) if key[0] == "pools" and key[1:]} - {*names}:
            keys = [("pools", name, key) for key in ("nodes", "inventory", "extends")]
            if not any(other.has(key) for other in overrides for key in keys):
                message = f"there is no pool {name}"
                raise Refusal(override.position.finding("pool-unknown", message, _guess(name, names)))


def _draft(top: Value, files: list[Value], own: list[Value], parents: Parents, path: Path) -> PoolDraft:
    # The layers from files: one from --set has no line.
    written = [layer for layer in own if layer.position.line]
    child = next((layer for layer in reversed(own) if layer.has(("extends",))), None)
    if child is None or child.nearest(("extends",))[0].data is None:
        base = top
        start = merged(files)
        stages = parents.stages
        own = [layer.without("extends") for layer in own]
        bundled, inherits = parents.bundled, True
        findings = []
    else:
        reader = Parents(parents.read, parents.pinned)
        holder = Path(child.position.file) if child.position.line else path
        base = start = _own_parent(reader.of(child, [holder]), child, top)
        findings = reader.findings
        stages = reader.stages
        bundled = parents.bundled | reader.bundled
        inherits = False
    tree = _overlaid(base, own)
    for key in DEPLOYMENT_KEYS:
        value, found = top.nearest(key)
        tree = put(tree, key, value) if found else tree
    steps = [_overlaid(start, written[:count]) for count in range(len(written) + 1)]
    return PoolDraft(tree, bundled, (*stages, *steps), inherits, findings)


def _own_parent(layers: list[Value], child: Value, top: Value) -> Value:
    """What a pool's own `extends` gives, less the deployment's keys."""
    tree, at = merged(layers or [Value({}, child.position)]), child.nearest(("extends",))[0].position
    if tree.has(("pools",)) and tree.nearest(("pools",))[0].data:
        message = "a pool cannot extend a profile that has pools"
        raise Refusal(at.finding("invalid-value", message, "Extend it at the top level instead."))
    if tree.has(("serving", "api_key")) and not top.has(("serving", "api_key")):
        message = "this profile asks for serving.api_key, which only the deployment's top level can set"
        raise Refusal(at.finding("invalid-value", message, "Set it there. It holds for every pool."))
    return tree.without("pools", *(key[0] for key in DEPLOYMENT_KEYS if len(key) == 1))


def _overlaid(tree: Value, layers: list[Value]) -> Value:
    """Lay a pool's keys over inherited ones. Its `nodes` replace an `inventory`, and the reverse."""
    for layer in layers:
        for key, other in (("nodes", "inventory"), ("inventory", "nodes")):
            value, found = layer.nearest((key,))
            tree = tree.without(other) if found and value.data is not None else tree
        position = layer.position if layer.position.line else tree.position
        tree = merged([tree, layer])._replace(position=position)
    return tree


def _leaves(value: Value, key: Key = ()) -> Iterator[Key]:
    if isinstance(value.data, dict):
        for name, item in value.data.items():
            yield from _leaves(item, (*key, name))
    else:
        yield key


def _sees(key: Key, inherits: bool, own: list[Value]) -> bool:
    """Whether a top-level key reaches a pool."""
    if any(key[: len(shared)] == shared for shared in DEPLOYMENT_KEYS):
        return True
    nearest = [layer.nearest(key) for layer in own]
    return inherits and not any(found or not isinstance(value.data, dict) for value, found in nearest)
