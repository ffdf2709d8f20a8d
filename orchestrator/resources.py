"""Where the bundled data lies, in a wheel or in a checkout."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml

PACKAGE = Path(__file__).parent
DataFolder = Literal["profiles", "templates", "playbooks", "requirements"]


@cache
def data_folder(name: DataFolder) -> Path:
    shipped = PACKAGE / "data" / name
    return shipped if shipped.is_dir() else PACKAGE.parent / name


def catalog_folder() -> Path:
    return data_folder("profiles") / "catalog"


@cache
def catalog_file(name: str) -> Any:
    """Parse a YAML file of the catalog. All callers share the result, so none may change it."""
    return yaml.load((catalog_folder() / name).read_bytes(), yaml.CSafeLoader)


def texts_in(folder: Path, pattern: str) -> dict[str, str]:
    """Files at any depth, by relative path."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob(pattern)}
    return {name: paths[name].read_text(encoding="utf-8") for name in sorted(paths)}


@cache
def node_code() -> dict[str, str]:
    """The source of what runs on a node, by its path in this package and in a bundle."""
    return {path: text for path, text in slurm_code().items() if not path.startswith("node/slurm/")}


def slurm_code() -> dict[str, str]:
    """The same with node/slurm/, which only Slurm's scripts run."""
    return {
        f"{package}/{path}": text
        for package in ("node", "spec")
        for path, text in texts_in(PACKAGE / package, "*.py").items()
    }
