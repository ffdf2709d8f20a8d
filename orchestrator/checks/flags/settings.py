"""`serving` settings that the model or the platform lacks, whichever the engine."""

from collections.abc import Iterator

from orchestrator import catalog
from orchestrator.engines.common import takes_only_text, thinking_modes
from orchestrator.engines.flags import by_version, is_before
from orchestrator.findings import Finding
from orchestrator.platforms import platform_of
from orchestrator.profile.loaded import LoadedProfile


def setting_findings(loaded: LoadedProfile) -> Iterator[Finding]:
    for key, message, fix in (*_thinking(loaded), *_media(loaded)):
        yield loaded.finding("unsupported-setting", f"serving.{key}", message, fix)
    if loaded.profile.serving.kv_cache_dtype == "fp8":
        yield from _fp8_cache(loaded)


def _fp8_cache(loaded: LoadedProfile) -> Iterator[Finding]:
    engine, accelerator = loaded.profile.engine, loaded.profile.hardware.accelerator
    key = "serving.kv_cache_dtype"
    if not platform_of(loaded).has_fp8_cache:
        message = f"{accelerator} has no FP8, so it cannot hold an FP8 cache"
        yield loaded.finding("unsupported-setting", key, message, "Use auto.")
    if accelerator == "cpu" and engine.name == "vllm" and is_before(engine.version, (0, 21, 0)):
        message = f"on a CPU, vLLM {engine.version} has no FP8 cache"
        yield loaded.finding("unsupported-setting", key, message, "Use auto.", by_version(loaded))


def _thinking(loaded: LoadedProfile) -> Iterator[tuple[str, str, str]]:
    wanted, modes = loaded.profile.serving.thinking, thinking_modes(loaded)
    if wanted and modes and wanted not in modes:
        yield "thinking", f"this model has no thinking mode {wanted}", f"Use {' or '.join(modes)}."
    elif wanted and not modes:
        fix = "Remove it, or give the chat template's own switch in engine.args.default-chat-template-kwargs."
        yield "thinking", "the catalog knows no thinking switch for this model", fix


def _media(loaded: LoadedProfile) -> Iterator[tuple[str, str, str]]:
    serving, model = loaded.profile.serving, catalog.model(loaded)
    for key, limit in (("max_images", serving.max_images), ("max_videos", serving.max_videos)):
        if limit and serving.text_only:
            message = f"serving.{key} is {limit}, but text_only leaves out the vision encoder"
            yield key, message, f"Keep one of them; `{key}: null` removes a parent's."
        elif limit and takes_only_text(model):
            yield key, f"serving.{key} is {limit}, but this model reads only text", "Remove it."
