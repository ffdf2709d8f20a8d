"""Where the bundled data lies, in a wheel or in a checkout."""

from functools import cache
from pathlib import Path
from typing import Literal

PACKAGE = Path(__file__).parent
DataFolder = Literal["profiles", "templates", "playbooks", "requirements"]


def data_folder(name: DataFolder) -> Path:
    shipped = PACKAGE / "data" / name
    return shipped if shipped.is_dir() else PACKAGE.parent / name


def texts_in(folder: Path, pattern: str) -> dict[str, str]:
    """Files at any depth, by relative path."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob(pattern)}
    return {name: paths[name].read_text(encoding="utf-8") for name in sorted(paths)}


@cache
def node_code() -> dict[str, str]:
    """The source of what runs on a node, by its path in this package and in a bundle."""
    return texts_in(PACKAGE, "node/**/*.py") | texts_in(PACKAGE, "spec/**/*.py")
