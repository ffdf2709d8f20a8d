"""All that is known of a profile's model, from the profile, its lock and the catalog."""

import json
from functools import lru_cache
from typing import NamedTuple

from orchestrator.catalog.config import Config, architecture_of
from orchestrator.catalog.entries import Checkpoint, Entry, entries, listing
from orchestrator.catalog.families import Family, find_family
from orchestrator.catalog.formats import Quantization, quantization
from orchestrator.catalog.shape import Shape, shape
from orchestrator.findings import Refusal
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import Traits
from orchestrator.profile.pins import weights_pin


class Model(NamedTuple):
    title: str
    architecture: str | None
    config: Config
    quantization: Quantization
    weights_bytes: int | None
    family: Family
    # The catalog's entry for its family, and for this very checkpoint.
    entry: Entry | None
    checkpoint: Checkpoint | None
    # None until a lock has them.
    traits: Traits | None

    @property
    def shape(self) -> Shape | None:
        """None if the config does not give the dimensions."""
        return _shape_of(json.dumps(self.config))

    @property
    def multimodal(self) -> bool:
        return any(self.config.get(key) for key in ("vision_config", "audio_config", "thinker_config"))


@lru_cache(maxsize=32)
def _shape_of(config_text: str) -> Shape | None:
    """Read a shape once for each config, since a search over layouts asks for it thousands of times."""
    return shape(json.loads(config_text))


def model(loaded: LoadedProfile) -> Model | None:
    """Describe the profile's model from model.config, else the lock, else the catalog. None if all fail."""
    stated = loaded.profile.model
    entry, checkpoint = listing(stated.repo) or (None, None)
    pin = weights_pin(loaded, "model")
    locked_config, locked_bytes, traits = (pin.config, pin.weights_bytes, pin.traits) if pin else (None,) * 3
    config = _stated_config(loaded) if stated.config else locked_config
    if config is None and entry:
        config = {"architectures": entry.family.architectures, **entry.config}
    if config is None:
        return None
    architecture = architecture_of(config)
    if entry and architecture not in (*entry.family.architectures, architecture_of(entry.config)):
        # The repository is only inherited: the config describes something else.
        entry = checkpoint = None
    entry = entry or next((known for known in entries() if architecture in known.family.architectures), None)
    quantized = quantization(config)
    if checkpoint and (quantized.format == "bf16" or not stated.config):
        quantized = quantized._replace(format=checkpoint.format, block=checkpoint.block)
    listed_bytes = checkpoint.weights_bytes if checkpoint else None
    return Model(
        title=entry.title if entry and checkpoint else _title(loaded, architecture),
        architecture=architecture,
        config=config,
        quantization=quantized,
        weights_bytes=stated.weights_bytes or locked_bytes or listed_bytes or None,
        family=find_family(architecture, _names(loaded), traits.template_marks if traits else None),
        entry=entry,
        checkpoint=checkpoint,
        traits=traits,
    )


def family(loaded: LoadedProfile, by_template: bool = True) -> Family:
    """The model's family, which its name alone can tell before there is a lock."""
    known = model(loaded)
    if known and by_template:
        return known.family
    return find_family(known.architecture if known else None, _names(loaded), None)


def _names(loaded: LoadedProfile) -> list[str]:
    """The repository's name without its owner, and each part of a folder's path."""
    stated = loaded.profile.model
    return [(stated.repo or "").rpartition("/")[2], *(stated.path or stated.source or "").split("/")]


def _title(loaded: LoadedProfile, architecture: str | None) -> str:
    stated = loaded.profile.model
    if stated.repo and not listing(stated.repo):
        return stated.repo
    return stated.path or architecture or "the model"


_parsed = lru_cache(maxsize=4)(json.loads)


def _stated_config(loaded: LoadedProfile) -> Config:
    try:
        config = _parsed(loaded.texts["model", "config"])
    except (ValueError, RecursionError) as error:
        problem = f"is not JSON: {error}"
    else:
        if isinstance(config, dict):
            return config
        problem = "is not a JSON object"
    message = f"{loaded.profile.model.config} {problem}"
    fix = "Save the raw config.json from the model's repository, not the page that shows it."
    raise Refusal(loaded.finding("model-config", "model.config", message, fix))
