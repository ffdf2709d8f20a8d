"""Real captures, logs, commands and configs: an optional extra that is not in the repository."""

import os
from pathlib import Path

from tests.lab.cache import REPOSITORY

VARIABLE = "M3DEPLOY_FIELD_SAMPLES"


def field_folder():
    """The folder that the variable names, or else the one beside the checkout. None if there is none."""
    if VARIABLE in os.environ:
        return Path(os.environ[VARIABLE]).resolve(strict=True) if os.environ[VARIABLE] else None
    beside = REPOSITORY.parent / "shared/field"
    return beside if beside.is_dir() else None
