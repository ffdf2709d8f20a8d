"""A made-up engine, as its module under engines/."""

from orchestrator.engines.arguments import flag_words
from orchestrator.engines.base import API_KEY, Command, Setting, SizeSuffixes

TITLE, VARIABLE_PREFIX = "Toyserve", "TOY_"
RUNNING_GAUGE, WAITING_GAUGE = "toy:running", "toy:waiting"
METRICS = {"queue": [WAITING_GAUGE]}
KEY_SECRET, KEY_IN_CONFIG = API_KEY, None
OWNED = {"port": "serving.port"}
SIZE_SUFFIXES = SizeSuffixes(decimal=("k",), binary=())
HEALTH_PATH = "/toy-health"
LONGER_CONTEXT_VARIABLE = "TOY_LONGER"
FIRST_FOR_CUDA_13 = FIRST_TO_REFINE_BLOCKS = (2, 0, 0)
MEMORY_MODEL = "sglang"
ADAPTER_NAME = "{adapter}"
GROUPS_SHARE_EXPERTS = False


def traits(loaded):
    return {
        "progress_metrics": ["toy:steps"],
        "cache_size_pattern": r"room for (\d+)",
        "cache_gib_pattern": "cache takes",
        "calls_itself": True,
        "bench_command": ["toybench"],
    }


def settings(loaded):
    return [Setting("parallel.tensor", "chips", loaded.profile.parallel.tensor)]


def command(loaded, launch):
    words = flag_words(loaded, [*settings(loaded), Setting(None, "port", launch.port)], OWNED)
    key = {"TOY_KEY": KEY_SECRET} if launch.with_key else {}
    argv = ["toyserve", launch.model_folder, *words]
    return Command(argv, {}, key, True, [launch.port], list(key.values()), {})


def limits(loaded):
    return []


def memory_fraction(loaded):
    return 0.95
