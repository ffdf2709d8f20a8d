"""The helper: a small program that downloads, proves and drains where no node program runs."""

from typing import Any

from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.pins import weights_origins
from orchestrator.render.helper.steps import FORMAT
from orchestrator.resolve.checkpoints import DEFAULT_BRANCHES
from orchestrator.resolve.pool import Pool
from orchestrator.resources import PACKAGE
from orchestrator.spec.staging import CheckpointSpec

_PROBE_KEYS = ("task", "request", "expect", "adapters", "answer_timeout_seconds")


def source_files() -> dict[str, str]:
    """The helper's files. In a folder NAME on Python's path, they run as `python3 -m NAME`."""
    paths = {
        "__main__.py": "render/helper/steps.py",
        "answers.py": "spec/answers.py",
        "listing.py": "spec/listing.py",
        "metrics.py": "spec/metrics.py",
    }
    return {name: (PACKAGE / path).read_text("utf-8") for name, path in paths.items()}


def settings(loaded: LoadedProfile, pool: Pool, key_file: str | None) -> dict[str, Any]:
    """What the helper reads from its settings file."""
    return {
        "format": FORMAT,
        "checkpoints": downloads(loaded, pool),
        "port": loaded.profile.serving.port,
        "key_file": key_file,
        "probe": {key: value for key, value in pool.spec["probe"].items() if key in _PROBE_KEYS},
        "busy_gauges": pool.spec["rollout"]["busy_gauges"],
        "drain_seconds": loaded.profile.rollout.drain_seconds,
    }


def downloads(loaded: LoadedProfile, pool: Pool) -> list[CheckpointSpec]:
    """The checkpoints that the helper fetches."""
    return [_as_asked_for(loaded, each) for each in pool.spec["checkpoints"] if each["managed"]]


def _as_asked_for(loaded: LoadedProfile, checkpoint: CheckpointSpec) -> CheckpointSpec:
    """modelscope, to 1.37 at least, takes no commit; hashes still pin."""
    origin = weights_origins(loaded)[checkpoint["role"]]
    if origin.hub != "modelscope":
        return checkpoint
    return {**checkpoint, "revision": origin.revision or DEFAULT_BRANCHES["modelscope"]}
