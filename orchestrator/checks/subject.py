"""A profile with all that the rules look up about it."""

from typing import Any, NamedTuple

from orchestrator import catalog, engines, platforms
from orchestrator.catalog.shape import Shape, shape
from orchestrator.engines import size
from orchestrator.engines.arguments import arguments, given, overridden
from orchestrator.engines.base import Engine
from orchestrator.engines.flags import is_before, release
from orchestrator.platforms.base import Platform
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.schema import Profile
from orchestrator.profile.source import Key
from orchestrator.spec.nested import value_at


class Subject(NamedTuple):
    loaded: LoadedProfile
    accelerator: catalog.Accelerator
    model: catalog.Model | None
    # With the overrides of config.json that engine.args holds, and this engine's limit on the context.
    shape: Shape | None
    # engine.args, by the engine's long names.
    args: dict[str, Any]

    @property
    def profile(self) -> Profile:
        return self.loaded.profile

    @property
    def platform(self) -> Platform:
        return platforms.platform(self.accelerator.platform)

    @property
    def engine(self) -> str:
        return self.profile.engine.name

    @property
    def engine_module(self) -> Engine:
        return engines.engine(self.engine)

    def is_before(self, version: str) -> bool:
        return is_before(self.profile.engine.version, release(version) or (0, 0, 0))

    def is_own(self, key: str | Key) -> bool:
        """Whether the profile itself or its command line sets a key, and not a parent."""
        position = self.loaded.position(key)
        return self.loaded.is_set(key) and (position.line is None or position.file == str(self.loaded.path))

    def blame(self, *keys: str | Key) -> str | Key:
        """Of keys that are wrong together, the first that the operator wrote: --set, then the file."""
        own = sorted(filter(self.is_own, keys), key=lambda key: self.loaded.position(key).line is not None)
        return own[0] if own else keys[0]

    def arg(self, path: str) -> Any:
        """A flag's value, or with dots a key inside its JSON. None if it is not given."""
        return value_at(self.args, *path.split("."))

    def number(self, *paths: str) -> float | None:
        """The first of these flags that holds a positive number. A suffix counts as it does in the engine."""
        for text in (str(self.arg(path)) for path in paths):
            try:
                value = float(size(self.engine, text) or text)
            except ValueError:
                continue
            if 0 < value < 2**60:
                return value
        return None

    def arg_key(self, path: str) -> Key:
        """Where the profile sets a flag, under whichever of its spellings."""
        name, *inner = path.split(".")
        written = next((each.written for each in arguments(self.loaded) if each.name == name), name)
        return ("engine", "args", written, *inner)


def subject(loaded: LoadedProfile) -> Subject:
    """Gather what the rules look at. Refuses an unknown accelerator or an unusable model.config."""
    accelerator, model, args = catalog.accelerator(loaded), catalog.model(loaded), given(loaded)
    dimensions = model.shape if model else None
    if model and (config := overridden(model.config, args)) is not model.config:
        dimensions = shape(config)
    # vLLM holds a sentence-transformers model to the length in its own files.
    sentence_tokens = model.traits.sentence_tokens if model and model.traits else None
    if dimensions and sentence_tokens and loaded.profile.engine.name == "vllm":
        dimensions = dimensions._replace(max_context=sentence_tokens)
    return Subject(loaded, accelerator, model, dimensions, args)
