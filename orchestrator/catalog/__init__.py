"""What is known of accelerators and models, read from profiles/catalog."""

from orchestrator.catalog.accelerators import (
    Accelerator,
    accelerator,
    accelerators,
    has_unified_memory,
    identify,
)
from orchestrator.catalog.entries import (
    Checkpoint,
    Draft,
    Support,
    checkpoint,
    draft,
    draft_revision,
    repository_bytes,
)
from orchestrator.catalog.models import Model, model

__all__ = [
    "Accelerator",
    "Checkpoint",
    "Draft",
    "Model",
    "Support",
    "accelerator",
    "accelerators",
    "checkpoint",
    "draft",
    "draft_revision",
    "has_unified_memory",
    "identify",
    "model",
    "repository_bytes",
]
