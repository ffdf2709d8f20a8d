"""Comparing rendered files with tests/golden. After a deliberate change, UPDATE_GOLDEN=1 rewrites those."""

import os
import shutil
from pathlib import Path

GOLDEN = Path(__file__).parents[1] / "golden"


def read(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in paths}


def assert_golden(name, files):
    if os.environ.get("UPDATE_GOLDEN"):
        shutil.rmtree(GOLDEN / name, ignore_errors=True)
        for path, text in files.items():
            (GOLDEN / name / path).parent.mkdir(parents=True, exist_ok=True)
            (GOLDEN / name / path).write_text(text)
    assert read(GOLDEN / name) == files
