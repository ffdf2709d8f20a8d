from orchestrator.platforms.base import Share, plain_container, rank_interfaces
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.server import Container

DEVICE_VARIABLES: tuple[str, ...] = ()


def container(loaded: LoadedProfile, image: str, share: Share) -> Container:
    # vLLM places its threads and memory by NUMA node.
    return plain_container(image) | {"cap_add": ["SYS_NICE"]}


def env(loaded: LoadedProfile, share: Share) -> dict[str, str]:
    return rank_interfaces(share)
