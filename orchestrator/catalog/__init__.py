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
    checkpoint,
    draft,
    draft_revision,
    repository_bytes,
)
from orchestrator.catalog.families import Family, Support
from orchestrator.catalog.models import Model, family, model

__all__ = [
    "Accelerator",
    "Checkpoint",
    "Draft",
    "Family",
    "Model",
    "Support",
    "accelerator",
    "accelerators",
    "checkpoint",
    "draft",
    "draft_revision",
    "family",
    "has_unified_memory",
    "identify",
    "model",
    "repository_bytes",
]
