"""What a pool serves: chat, completion, embeddings or reranking."""

import re
from typing import Any

from orchestrator import catalog
from orchestrator.catalog.config import architecture_of, count, section
from orchestrator.engines.arguments import given, overridden
from orchestrator.engines.common import takes_only_text
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import Traits
from orchestrator.resources import catalog_file
from orchestrator.spec import answers

# Each of these can bring a chat format that the checkpoint lacks.
_CHAT_FLAGS = ("chat-template", "tokenizer", "tokenizer-path", "tokenizer-mode")


def task(loaded: LoadedProfile) -> str:
    """One of the schema's TASKS, or else the name of a task that cannot be proven, such as `reward`."""
    return loaded.profile.serving.task or checkpoint_task(loaded)


def proven_task(loaded: LoadedProfile) -> answers.ServingTask:
    """How the pool's servers are asked. Chat stands in for a task that `resolve` refuses."""
    return answers.TASKS.get(task(loaded), answers.TASKS["chat"])


def checkpoint_task(loaded: LoadedProfile) -> str:
    """As `task`, from the checkpoint and engine.args alone. It is chat wherever nothing says otherwise."""
    model, args = catalog.model(loaded), given(loaded)
    traits = (model and model.traits) or Traits()
    config = overridden(model.config if model else {}, args)
    architecture = architecture_of(config) or ""
    table = catalog_file("tasks.yaml")
    named = next((name for name, pattern in table["tasks"].items() if re.search(pattern, architecture)), None)
    if args.get("runner") != "generate":
        if named == "classification" or args.get("convert") == "classify":
            return "rerank" if _labels(config) == 1 else "classification"
        is_pooled = args.get("runner") == "pooling" or args.get("convert") == "embed"
        is_embedding = traits.pools_sentences or is_pooled or args.get("is-embedding") is True
        # Many embedding models keep the architecture that they were first trained with.
        if is_embedding and named in (None, "masked language modelling"):
            return "embed"
        if named:
            return str(named)
    has_chat_format = (
        not traits.lacks_chat_template
        or any(args.get(flag) not in (None, "auto") for flag in _CHAT_FLAGS)
        or re.search(table["chat_without_template"], architecture)
        # The engines have templates of their own for models that take images.
        or not takes_only_text(model)
    )
    return "chat" if has_chat_format else "completion"


def _labels(config: dict[str, Any]) -> int:
    """How many scores a classifier gives: one for a cross-encoder. Transformers assumes two."""
    if config.get("classifier_from_token"):
        return 1
    return count(config, "num_labels") or len(section(config, "id2label")) or 2
