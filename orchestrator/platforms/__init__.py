"""What differs between vendors. Each has a module here, which the catalog's families name."""

from importlib import import_module
from typing import cast

from orchestrator import catalog
from orchestrator.platforms.base import Platform
from orchestrator.profile.loaded import LoadedProfile


def platform(name: str) -> Platform:
    return cast(Platform, import_module(f"{__name__}.{name}").PLATFORM)


def platform_of(loaded: LoadedProfile) -> Platform:
    return platform(catalog.accelerator(loaded).platform)


def every_platform() -> list[Platform]:
    return [platform(name) for name in sorted({part.platform for part in catalog.accelerators().values()})]
