"""What is known of accelerators and models, read from profiles/catalog."""

from orchestrator.catalog.accelerators import (
    Accelerator,
    accelerator,
    accelerators,
    has_unified_memory,
    identify,
)
from orchestrator.catalog.entries import checkpoint, draft, repository_bytes
from orchestrator.catalog.families import Support
from orchestrator.catalog.models import Model, family, model

__all__ = [
    "Accelerator",
    "Model",
    "Support",
    "accelerator",
    "accelerators",
    "checkpoint",
    "draft",
    "family",
    "has_unified_memory",
    "identify",
    "model",
    "repository_bytes",
]
