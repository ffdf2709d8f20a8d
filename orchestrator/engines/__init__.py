"""How each inference engine spells a profile's settings."""

import re
from importlib import import_module
from typing import cast

from orchestrator.engines.base import Engine
from orchestrator.engines.common import model_name
from orchestrator.profile.schema.engine import ENGINE_NAMES
from orchestrator.spec.deployment import PoolSpec, is_paired

__all__ = ["NAMES", "engine", "metrics", "model_name", "size"]

NAMES = ENGINE_NAMES


def engine(name: str) -> Engine:
    return cast(Engine, import_module(f"{__name__}.{name}"))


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
