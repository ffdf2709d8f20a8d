"""engine.args that contradict a structured setting, each other, or what m3deploy decides itself."""

from collections.abc import Iterator
from typing import Any

from orchestrator import engines
from orchestrator.engines import size
from orchestrator.engines.arguments import Argument, arguments, as_word
from orchestrator.engines.base import Setting
from orchestrator.findings import Finding, Severity
from orchestrator.profile.loaded import LoadedProfile

# Flags that placement and `fit` would miss, each with the profile key to use and its harmless values.
_NEED_A_KEY: dict[str, tuple[str, tuple[Any, ...]]] = {
    "pipeline-parallel-size": ("parallel.pipeline", (1,)),
    "pp-size": ("parallel.pipeline", (1,)),
    "data-parallel-size": ("parallel.data", (1,)),
    "dp-size": ("parallel.data", (1,)),
    "attn-dp-size": ("parallel.data", (1,)),
    "enable-dp-attention": ("parallel.data", (False,)),
    "enable-expert-parallel": ("parallel.expert", (False,)),
    "ep-size": ("parallel.expert", (1,)),
    "max-model-len": ("serving.max_context", ("auto", -1)),
    "context-length": ("serving.max_context", ()),
}
# Flags that name a model, which the engine would try to download. m3deploy stages only what `model` names.
_DRAFT_FLAGS = ("speculative-draft-model-path", "spec-model")
_HUB_FLAGS = ("tokenizer", "tokenizer-path", "hf-config-path")
# With one of these, the engine may find the repository in a cache of the operator's, or on ModelScope.
_OTHER_SOURCES = {"HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME", "VLLM_USE_MODELSCOPE", "SGLANG_USE_MODELSCOPE"}
_PROMPT_LOGS = ("enable-log-requests", "enable-log-outputs", "log-requests")


def conflict_findings(loaded: LoadedProfile) -> Iterator[Finding]:
    engine = engines.engine(loaded.profile.engine.name)
    settings = {setting.flag: setting for setting in engine.settings(loaded) if setting.key}
    seen: dict[str, Argument] = {}
    for argument in arguments(loaded):
        written, name, value = argument
        key = ("engine", "args", written)
        earlier = seen.setdefault(name, argument)
        if earlier is not argument and _differs(earlier.value, value):
            message = f"{earlier.written} and {written} are both --{name}, with different values"
            yield loaded.finding("flag-conflict", key, message, "Keep one of them.")
        elif name in engine.OWNED:
            if value is not False:
                yield loaded.finding("flag-owned", key, *_owned(name, engine.OWNED[name]))
        elif problem := _contradiction(loaded, name, value, settings.get(name)):
            yield loaded.finding("flag-conflict", key, *problem)
        elif _needs_hub(loaded, name, value):
            message = f"--{name} names a model on the hub, but the server starts with the hub switched off"
            fix = 'Use serving.speculative for a draft, give a path, or set HF_HUB_OFFLINE: "0".'
            yield loaded.finding("hub-offline", key, message, fix, _without_hub(loaded))
        elif name.endswith("parser-plugin") and _is_unmounted_file(loaded, value):
            message = f"--{name} names a file by a relative path, and nothing puts that file in the container"
            fix = f"Name the file in engine.files, and write @{{files}}/{value.rpartition('/')[2]}."
            # Somebody's own image may hold it.
            is_stock = (loaded.profile.engine.image or "").removeprefix("docker.io/").startswith("vllm/")
            yield loaded.finding("plugin-missing", key, message, fix, "error" if is_stock else "warning")
        elif name in _PROMPT_LOGS and value is True:
            message = f"--{name} can write what users send, and what they get back, to the log"
            yield loaded.finding(
                "prompts-logged", key, message, "Remove it when you no longer need it.", "note"
            )


def _is_unmounted_file(loaded: LoadedProfile, value: Any) -> bool:
    """Whether it is a relative Python file, while nothing is mounted in the images' working folder."""
    targets = [mount.target or mount.source for mount in loaded.profile.engine.mounts]
    is_relative = isinstance(value, str) and value.endswith(".py") and not value.startswith(("/", "@{"))
    return is_relative and not any("workspace" in target for target in targets)


def _owned(name: str, key: str | None) -> tuple[str, str]:
    if key is None:
        return f"--{name} would hide the server from m3deploy's probes and gauges", "Remove it."
    if name == "config":
        return "--config would hide flags from every check", "Move the file's entries to engine.args."
    return f"m3deploy decides --{name} itself, from `{key}`", f"Remove it, and use `{key}`."


def _contradiction(
    loaded: LoadedProfile, name: str, value: Any, setting: Setting | None
) -> tuple[str, str] | None:
    """The message and fix for a flag that contradicts a setting."""
    serving = loaded.profile.serving
    draft = _named_draft(name, value)
    if serving.speculative and draft:
        return f"--{name} names a draft, and so does serving.speculative", "Keep one of them."
    if serving.adapters and name in ("lora-modules", "lora-paths"):
        return f"--{name} would replace serving.adapters", "Move its adapters there."
    if name == "served-model-name":
        # Further names are aliases.
        first = value[0] if isinstance(value, list) and value else value
        setting = Setting("serving.model_name", name, engines.model_name(loaded))
        return _against(loaded, setting, first)
    if name == "kv-cache-dtype":
        # The flag may pick among the FP8 formats, or name a format that is not one.
        if as_word(value).startswith("fp8") == (serving.kv_cache_dtype == "fp8"):
            return None
        message = f"--{name} is {as_word(value)}, but serving.kv_cache_dtype is {serving.kv_cache_dtype}"
        return message, "Make them agree: `fit` goes by serving.kv_cache_dtype."
    if name == "chunked-prefill-size" and serving.chunked_prefill and as_word(value) == "-1":
        return f"--{name} -1 turns off what serving.chunked_prefill turns on", "Keep one of them."
    if name == "ep-size" and _refines_experts(loaded, value):
        return None
    if setting:
        return _against(loaded, setting, value)
    if name in _NEED_A_KEY and as_word(value) not in map(as_word, _NEED_A_KEY[name][1]):
        key = _NEED_A_KEY[name][0]
        message = f"placement and `fit` go by {key}, and would miss --{name}"
        return message, f"Remove it, and {_set_instead(loaded, key, value)}."
    return None


def _refines_experts(loaded: LoadedProfile, ranks: Any) -> bool:
    """Whether a flag only spreads SGLang's experts over part of a group, or within independent copies."""
    parallel = loaded.profile.parallel
    group = parallel.tensor * (parallel.data if parallel.expert else 1)
    if not isinstance(ranks, int) or ranks < 1 or group % ranks:
        return False
    return parallel.data > 1 or parallel.expert == (ranks > 1)


def _against(loaded: LoadedProfile, setting: Setting, value: Any) -> tuple[str, str] | None:
    if not _differs(setting.value, value):
        return None
    if type(setting.value) is int and size(loaded.profile.engine.name, as_word(value)) == setting.value:
        return None
    assert setting.key
    if setting.flag == "enable-metrics":
        return "without --enable-metrics, a server cannot be drained", "Remove it."
    source = setting.key if loaded.is_set(setting.key) else f"the default of {setting.key}"
    message = f"--{setting.flag} contradicts {source}, which makes it {as_word(setting.value)}"
    return message, f"Remove it from engine.args, and {_set_instead(loaded, setting.key, value)}."


def _set_instead(loaded: LoadedProfile, key: str, value: Any) -> str:
    """Advice that keeps the value: `128k` is 128,000 to an engine, but 131,072 in serving.max_context."""
    tokens = size(loaded.profile.engine.name, as_word(value)) if key == "serving.max_context" else None
    if tokens is None or tokens < 1 or str(tokens) == as_word(value):
        return f"set {key}"
    return f"set {key}: {tokens}, which is what {as_word(value)} means to the engine"


def _differs(first: Any, second: Any) -> bool:
    """Whether two values disagree. Two maps differ only where they share a key."""
    if isinstance(first, dict) and isinstance(second, dict):
        return any(_differs(first[key], second[key]) for key in first.keys() & second.keys())
    if isinstance(first, float):
        try:
            return first != float(as_word(second))
        except ValueError:
            return True
    return as_word(first) != as_word(second) and [first] != second and first != [second]


def _named_draft(name: str, value: Any) -> Any:
    if name == "speculative-config" and isinstance(value, dict):
        return value.get("model")
    return value if name in _DRAFT_FLAGS else None


def _needs_hub(loaded: LoadedProfile, name: str, value: Any) -> bool:
    model = value if name in _HUB_FLAGS else _named_draft(name, value)
    is_repository = isinstance(model, str) and "/" in model and not model.startswith(("/", "@{", "."))
    offline = loaded.profile.engine.env.get("HF_HUB_OFFLINE", "1")
    return is_repository and str(offline).upper() in ("1", "ON", "YES", "TRUE")


def _without_hub(loaded: LoadedProfile) -> Severity:
    """How grave it is to need the hub: an error, unless the engine has somewhere else to look."""
    engine = loaded.profile.engine
    mounts_cache = any(".cache" in (mount.target or mount.source) for mount in engine.mounts)
    return "warning" if mounts_cache or _OTHER_SOURCES & engine.env.keys() else "error"
