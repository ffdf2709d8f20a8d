"""Reading secrets on the machine that runs m3deploy."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.findings import Finding, Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.source import Key, Value
from orchestrator.spec.deployment import SecretSpec

MAX_BYTES = 1 << 16


def value(loaded: LoadedProfile, key: Key) -> str | None:
    """The secret at a profile key. None if the key, its variable or its file is absent or empty."""
    return (_text(loaded, key) or "").strip() or None


def of(loaded: LoadedProfile, secret: SecretSpec) -> str | None:
    found = reference_to(loaded, secret)
    return value(*found) if found else None


def values(loaded: LoadedProfile, specs: Mapping[str, SecretSpec]) -> dict[str, str]:
    """Those of a deployment's secrets that are set on this machine."""
    return {file: text for file, secret in specs.items() if (text := of(loaded, secret))}


def as_typed(loaded: LoadedProfile, secret: SecretSpec) -> str:
    """A secret's text with any blank lines around it, so that a message can name a line."""
    found = reference_to(loaded, secret)
    return (_text(*found) if found else None) or ""


def require_set(
    loaded: LoadedProfile, specs: Mapping[str, SecretSpec], may_be_unset: Collection[str]
) -> None:
    """Refuse a secret that is empty, or that is not set: the old value would silently stay in force."""
    findings = []
    for file, secret in specs.items():
        if not (found := reference_to(loaded, secret)) or value(*found):
            continue
        pool, key = found
        if _text(pool, key) is not None:
            fix = "Put the secret in it. To revoke a key, replace it with a new one."
            findings.append(pool.finding("secret-unset", key, f"{_source(secret)} is empty", fix))
        elif file not in may_be_unset:
            message, fix = _absence(secret)
            fix += " To leave it as it is on the nodes, add --keep-secrets."
            findings.append(pool.finding("secret-unset", key, message, fix))
    if findings:
        raise Refusal(*dict.fromkeys(findings))


def unset(loaded: LoadedProfile, secret: SecretSpec, why_not_from_nodes: str) -> Finding:
    message, fix = _absence(secret)
    # What a node's release names is not read here unless the profile names it too.
    if not reference_to(loaded, secret):
        message = f"that release needs {_source(secret)}, to which the profile no longer refers"
        fix = "Run this with a profile that refers to it again, such as that release's."
    return Finding("secret-unset", f"{message}, and {why_not_from_nodes}", fix)


def variables(loaded: LoadedProfile) -> set[str]:
    """The environment variables that hold any pool's secrets."""
    return {name for pool in loaded.pools for _, (source, name) in _references(pool.tree) if source == "env"}


def every_value(loaded: LoadedProfile) -> Iterator[str]:
    """Each secret that a pool refers to, and that can be read here."""
    for pool in loaded.pools:
        for key, _ in _references(pool.tree):
            with suppress(Refusal):
                yield value(pool, key) or ""


def _references(tree: Value, key: Key = ()) -> Iterator[tuple[Key, tuple[str, str]]]:
    """Where a profile refers to a secret, each with its kind of source and that source's name."""
    if isinstance(tree.data, dict) and key[:2] != ("engine", "args"):
        for name, item in tree.data.items():
            if name in ("env", "file") and len(tree.data) == 1 and isinstance(item.data, str):
                yield key, (name, item.data)
            yield from _references(item, (*key, name))


def _source(secret: SecretSpec) -> str:
    return f"the variable {secret['env']}" if secret["env"] else f"the file {secret['file']}"


def _absence(secret: SecretSpec) -> tuple[str, str]:
    """The message and fix for a secret that is not set."""
    if secret["env"]:
        return f"{_source(secret)} is not set", f"Run `export {secret['env']}=...` first."
    return f"{_source(secret)} is missing", "Put the secret in it."


def reference_to(loaded: LoadedProfile, secret: SecretSpec) -> tuple[LoadedProfile, Key] | None:
    """The pool and key that refer to a secret. None for one that is generated."""
    wanted = ("env", secret["env"]) if secret["env"] else ("file", secret["file"])
    return next(
        ((pool, key) for pool in loaded.pools for key, found in _references(pool.tree) if found == wanted),
        None,
    )


def _text(loaded: LoadedProfile, key: Key) -> str | None:
    """Read the secret at a key. None if the key, its variable or its file is absent."""
    for source in ("env", "file"):
        reference, found = loaded.tree.nearest((*key, source))
        if found:
            text = os.environ.get(str(reference.data)) if source == "env" else _read(loaded, (*key, source))
            return text and text.replace("\r\n", "\n")
    return None


def _read(loaded: LoadedProfile, key: Key) -> str | None:
    path: Path = loaded.local_path(key)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8")
        fix = "Give a text file that you can read."
        raise Refusal(loaded.finding("file-unreadable", key, f"cannot read {path}: {reason}", fix)) from None
    if len(text) > MAX_BYTES or "\0" in text:
        message = f"{path} is too large for a secret, or is not text"
        raise Refusal(loaded.finding("too-large", key, message, "Check that it is the right file."))
    return text
