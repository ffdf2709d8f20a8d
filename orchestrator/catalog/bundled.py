"""The profiles that come with m3deploy."""

from math import ceil
from typing import Any, NamedTuple

import yaml

from orchestrator import catalog
from orchestrator.profile.layers import bundled_names
from orchestrator.profile.load import load_profile
from orchestrator.profile.loaded import LoadedProfile

STATUSES = {
    "tested": "run by this project's tests",
    "validated": "its source ran it",
    "documented": "its source gives the command",
    "inferred": "nobody cited ran this exact combination",
}


class BundledPool(NamedTuple):
    name: str
    model: str | None
    accelerator: str
    devices: int
    nodes: int
    engine: str


class Bundled(NamedTuple):
    """One replica of each pool. What the pools do not share is None."""

    name: str
    model: str | None
    accelerator: str | None
    devices: int
    nodes: int
    engine: str | None
    status: str
    source: str
    note: str | None
    pools: list[BundledPool]

    def as_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in self._asdict().items() if key != "pools"}
        return fields | ({"pools": [pool._asdict() for pool in self.pools]} if len(self.pools) > 1 else {})


def bundled_profiles() -> list[Bundled]:
    return [_described(name) for name in bundled_names()]


def _described(name: str) -> Bundled:
    loaded = load_profile(name)
    recipe = yaml.load(loaded.path.read_bytes(), yaml.CSafeLoader)["x-recipe"]
    pools = [_pool(pool) for pool in loaded.pools]

    def shared(values: set[str | None]) -> str | None:
        return values.pop() if len(values) == 1 else None

    return Bundled(
        name=name,
        model=shared({pool.model for pool in pools}),
        accelerator=shared({pool.accelerator for pool in pools}),
        devices=sum(pool.devices for pool in pools),
        nodes=sum(pool.nodes for pool in pools),
        engine=shared({pool.engine for pool in pools}),
        status=recipe["status"],
        source=recipe["source"],
        note=recipe.get("note"),
        pools=pools,
    )


def _pool(loaded: LoadedProfile) -> BundledPool:
    profile = loaded.profile
    return BundledPool(
        name=loaded.pool,
        model=profile.model.repo,
        accelerator=profile.hardware.accelerator,
        devices=profile.parallel.devices,
        nodes=ceil(profile.parallel.devices / catalog.accelerator(loaded).devices_per_node),
        engine=f"{profile.engine.name} {profile.engine.version}",
    )
