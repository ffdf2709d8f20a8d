"""What both engines need to know of a profile and its model."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from orchestrator import catalog
from orchestrator.engines.arguments import as_word
from orchestrator.engines.base import Setting
from orchestrator.engines.flags import Release, is_before, table_for
from orchestrator.findings import Finding
from orchestrator.profile.loaded import LoadedProfile

# Both engines read an empty list as "any host". No name under .invalid ever resolves (RFC 6761).
NO_MEDIA_HOST = "none.invalid"
# In a model's config, a sign that it takes more than text. Not every such model has a vision_config.
_MEDIA_KEY = re.compile(r"vision|visual|image|img|video|audio|speech|thinker|mel_bins|^mm_")
MIN_START_LIMIT_SECONDS = 3600
# A gateway asks for these all the time, which would fill the log.
POLLED = ["/health", "/metrics"]
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def model_name(loaded: LoadedProfile) -> str:
    """The name that clients ask for."""
    profile = loaded.profile
    folder = PurePosixPath(profile.model.path or "").name
    return profile.serving.model_name or profile.model.repo or folder or profile.name


def start_limit_seconds(loaded: LoadedProfile) -> int:
    """The limit for the engine's own timers. With a floor, most edits of the timeout restart nothing."""
    return max(MIN_START_LIMIT_SECONDS, loaded.profile.health.start_timeout_seconds)


def tool_parser(loaded: LoadedProfile) -> str | None:
    """None if tool calls are off, or the model's own parser is not known."""
    wanted = loaded.profile.serving.tool_calls
    return _support(loaded).tool_parser if wanted is True else wanted or None


def reasoning_parser(loaded: LoadedProfile) -> str | None:
    wanted = loaded.profile.serving.reasoning
    return _support(loaded).reasoning_parser if wanted is True else wanted or None


def _support(loaded: LoadedProfile) -> catalog.Support:
    """The catalog's parsers for this model and engine.

    An engine with an `auto` parser reads the chat template itself. For it the template in the lock is
    ignored, so that locking does not change its flags.
    """
    flag = table_for(loaded).flags.get("tool-call-parser")
    has_auto = flag and "auto" in (flag.get("choices") or flag.get("registry", []))
    return catalog.family(loaded, by_template=not has_auto).support(loaded.profile.engine.name)


def thinking_modes(loaded: LoadedProfile) -> Mapping[str, dict[str, Any]]:
    """The chat template's arguments for each mode that the model has."""
    return catalog.family(loaded).thinking


def probe_options(loaded: LoadedProfile) -> dict[str, Any]:
    """The fields that turn thinking off in the known-answer request."""
    switch = thinking_modes(loaded).get("disabled")
    return {"chat_template_kwargs": switch} if switch else {}


def shared_settings(loaded: LoadedProfile, limit_flag: str) -> list[Setting]:
    """Thinking and media limits, which the engines spell alike but for one name."""
    serving = loaded.profile.serving
    limits = {"image": serving.max_images, "video": serving.max_videos}
    limits = {kind: limit for kind, limit in limits.items() if limit is not None}
    limit_key = "serving.max_images" if "image" in limits else "serving.max_videos"
    return [
        Setting(
            "serving.thinking",
            "default-chat-template-kwargs",
            serving.thinking and thinking_modes(loaded).get(serving.thinking),
        ),
        Setting(limit_key, limit_flag, limits or None),
    ]


def video_frames(loaded: LoadedProfile) -> int | None:
    """serving.max_video_frames, unless no video can reach the model."""
    serving, model = loaded.profile.serving, catalog.model(loaded)
    takes_no_video = serving.text_only or serving.max_videos == 0 or (model and not model.multimodal)
    return None if takes_no_video else serving.max_video_frames


def media_hosts(loaded: LoadedProfile, first_with_flag: Release) -> Setting:
    """The hosts that the engine may fetch from for a client: none, unless the profile lists some."""
    hosts = sorted(set(loaded.profile.serving.media_hosts)) or [NO_MEDIA_HOST]
    if loaded.is_set("serving.media_hosts"):
        return Setting("serving.media_hosts", "allowed-media-domains", hosts)
    # An older release would not start with the flag. `open_media` refuses it for a model that takes media.
    has_flag = not is_before(loaded.profile.engine.version, first_with_flag)
    return Setting(None, "allowed-media-domains", hosts if has_flag else None)


def takes_only_text(model: catalog.Model | None) -> bool:
    return model is not None and not any(_MEDIA_KEY.search(key) for key in model.config)


def open_media(loaded: LoadedProfile, key: str, message: str, remedy: str) -> list[Finding]:
    """The error for an engine that cannot be kept from fetching, unless the model takes only text."""
    model = catalog.model(loaded)
    if takes_only_text(model) or loaded.profile.serving.text_only:
        return []
    if model is None:
        remedy += " If the model takes only text, `m3deploy lock` or model.config will show that."
    return [loaded.finding("open-media", key, message, remedy)]


def asks_for_key(loaded: LoadedProfile) -> bool:
    """Whether the engine itself checks serving.api_key. Behind a gateway, the gateway does."""
    return loaded.profile.serving.api_key is not None and loaded.profile.gateway is None


def has_named_keys(loaded: LoadedProfile) -> bool:
    """Whether a meter counts tokens, for which each stream has to tell its usage."""
    return bool(loaded.profile.gateway and loaded.profile.gateway.keys)


def has_role(loaded: LoadedProfile) -> bool:
    """Whether a pool only prefills or only decodes."""
    return loaded.profile.role != "serve"


def stated(values: Mapping[str, Any]) -> dict[str, str]:
    """The values that are not left to the engine, as text, with one name for each number format."""
    words = {name: as_word(value) for name, value in values.items() if value not in (None, False, "auto")}
    return {name: {"half": "float16", "float": "float32"}.get(word, word) for name, word in words.items()}


def chosen(settings: list[Setting]) -> list[Setting]:
    """Drop the settings that are left to the engine."""
    return [setting for setting in settings if setting.value is not None]


def above_one(size: int) -> int | None:
    return size if size > 1 else None
