"""What both engines need to know of a profile's LoRA adapters."""

from orchestrator.catalog.config import Config, count, section
from orchestrator.engines.base import Launch, Setting
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.pins import adapter_pins


def rank(config: Config) -> int:
    """The highest rank in an adapter_config.json, which may give some modules their own."""
    own = section(config, "rank_pattern")
    return max([count(config, "r"), *(count(own, module) for module in own)])


def highest_rank(loaded: LoadedProfile) -> int:
    """Of the adapters that the lock describes. 0 if there is none."""
    return max((rank(pin.config) for pin in adapter_pins(loaded).values() if pin and pin.config), default=0)


def folders_flag(flag: str, launch: Launch) -> list[Setting]:
    words = [f"{name}={folder}" for name, folder in sorted(launch.adapter_folders.items())]
    return [Setting("serving.adapters", flag, words)] if words else []
