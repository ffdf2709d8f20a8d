"""The file on the nodes that holds each secret, and the hosts that get it."""

import os
from collections.abc import Iterator, Mapping

from orchestrator import engines
from orchestrator.findings import Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.pins import weights_origins
from orchestrator.profile.schema.base import Secret
from orchestrator.profile.source import Key
from orchestrator.spec.deployment import SecretSpec
from orchestrator.spec.digest import digest
from orchestrator.spec.server import ServerSpec
from orchestrator.spec.staging import HUB_TOKEN

TOKEN_KEY = ("model", "token")


def secret_files(loaded: LoadedProfile) -> dict[str, dict[Key, str]]:
    """For each pool, the file of each of its own secrets, by the key that refers to it.

    A server's spec names its secrets, so no name depends on a pool's name or on the other pools. A secret
    that differs from the top level's has a suffix from its reference.
    """
    uses = [(pool, key, secret) for pool in loaded.pools for key, secret in _references(pool)]
    # No server reads a token, so its name may change as pools come and go.
    has_several_tokens = len({digest(_written(secret)) for _, key, secret in uses if key == TOKEN_KEY}) > 1
    files: dict[str, dict[Key, str]] = {pool.pool: {} for pool in loaded.pools}
    first_uses: dict[str, tuple[LoadedProfile, Secret]] = {}
    for pool, key, secret in uses:
        name = HUB_TOKEN if key == TOKEN_KEY else f"env-{key[-1]}"
        top, found = pool.top.nearest(key)
        if found and isinstance(top.data, dict):
            is_plain = top.plain() == _written(secret)
        else:
            is_plain = key != TOKEN_KEY or not has_several_tokens
        file = files[pool.pool][key] = name if is_plain else f"{name}-{digest(_written(secret))[:8]}"
        other, theirs = first_uses.setdefault(file, (pool, secret))
        if theirs != secret:
            message = f"the pools {other.pool} and {pool.pool} take {key[-1]} from different secrets"
            fix = (
                f"Also write one of them in the top level's engine.env.{key[-1]}: the one that already runs, "
                "and nothing restarts. A pool drops it with null."
            )
            raise Refusal(pool.finding("invalid-value", key, message, fix))
    _refuse_two_files_of_one_name(uses)
    return files


def pool_secrets(
    loaded: LoadedProfile, files: Mapping[Key, str], servers: list[tuple[str, ServerSpec]]
) -> Iterator[tuple[str, SecretSpec]]:
    """Those that a pool's engines read, and its hub token, each with this pool's hosts that need it."""
    engine, api_key = engines.engine(loaded.profile.engine.name), loaded.profile.serving.api_key
    needed: list[tuple[str, Secret, str | None]] = [
        (files[key], secret, None) for key, secret in _references(loaded)
    ]
    needed += [(engine.KEY_SECRET, api_key, engine.KEY_IN_CONFIG)] if api_key else []
    for file, secret, json_key in needed:
        hosts = {
            host for host, server in servers if file in server["secrets"] or file == files.get(TOKEN_KEY)
        }
        if hosts:
            yield file, SecretSpec(env=secret.env, file=secret.file, json_key=json_key, hosts=sorted(hosts))


def _references(loaded: LoadedProfile) -> Iterator[tuple[Key, Secret]]:
    profile = loaded.profile
    uses_hub = any(origin.repo for origin in weights_origins(loaded).values())
    if profile.model.token and (not profile.model.path or profile.serving.speculative or uses_hub):
        yield TOKEN_KEY, profile.model.token
    for variable, value in profile.engine.env.items():
        if isinstance(value, Secret):
            yield ("engine", "env", variable), value


def _written(secret: Secret) -> dict[str, str]:
    return secret.model_dump(exclude_none=True)


def _refuse_two_files_of_one_name(uses: list[tuple[LoadedProfile, Key, Secret]]) -> None:
    """Refuse two secret files that are written alike, which a release could not tell apart."""
    paths: dict[str, str] = {}
    for pool, key, secret in uses:
        path = secret.file and os.path.abspath(pool.local_path((*key, "file")))
        if secret.file and path and paths.setdefault(secret.file, path) != path:
            message = f"{secret.file} means both {paths[secret.file]} and {path}"
            raise Refusal(pool.finding("invalid-value", key, message, "Rename one of the two files."))
