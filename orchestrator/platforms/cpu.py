from orchestrator.platforms.base import Platform, Share, plain_container, rank_interfaces
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.spec.placeholders import FABRIC_INTERFACE
from orchestrator.spec.server import Container
from orchestrator.spec.vendor import USUAL


def container(loaded: LoadedProfile, image: str, share: Share) -> Container:
    # vLLM places its threads and memory by NUMA node.
    return plain_container(image) | {"cap_add": ["SYS_NICE"]}


def env(loaded: LoadedProfile, share: Share) -> dict[str, str]:
    # NIXL moves the cache through UCX, which would otherwise listen on every interface.
    ucx = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": FABRIC_INTERFACE} if share.moves_cache else {}
    return rank_interfaces(share) | ucx


PLATFORM = Platform(container=container, env=env, vendor=USUAL | {"network": None}, has_connector=True)
