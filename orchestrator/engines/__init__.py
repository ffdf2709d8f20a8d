"""How each inference engine spells a profile's settings."""

import re
from importlib import import_module
from typing import Any, cast

from orchestrator.engines.arguments import flag_values
from orchestrator.engines.base import Engine
from orchestrator.engines.common import model_name
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema.engine import ENGINE_NAMES
from orchestrator.spec.deployment import PoolSpec, is_paired

__all__ = ["NAMES", "engine", "flags_of", "metrics", "model_name", "size"]

NAMES = ENGINE_NAMES


def engine(name: str) -> Engine:
    return cast(Engine, import_module(f"{__name__}.{name}"))


def flags_of(loaded: LoadedProfile) -> dict[str, Any]:
    """The flags that all of a pool's servers get, by name: its settings with engine.args laid over them."""
    return flag_values(loaded, engine(loaded.profile.engine.name).settings(loaded))


def metrics(pool: PoolSpec) -> dict[str, list[str]]:
    """What each of a pool's figures is read from."""
    own = engine(pool["engine"])
    return own.METRICS | (own.ROLE_METRICS.get(pool["role"], {}) if is_paired(pool) else {})


def size(name: str, word: str) -> int | None:
    """A number such as 128k, as that engine reads it."""
    match = re.fullmatch(r"(-?\d{1,18})(\.\d{1,18})?(\w*)", word.strip(), re.ASCII)
    if match is None:
        return None
    whole, fraction, suffix = match.groups()
    decimal, binary = engine(name).SIZE_SUFFIXES
    if suffix in decimal:
        return int(float(whole + (fraction or "")) * 1000 ** (decimal.index(suffix) + 1))
    if fraction or (suffix and suffix not in binary):
        return None
    return int(whole) << 10 * (binary.index(suffix) + 1 if suffix else 0)
