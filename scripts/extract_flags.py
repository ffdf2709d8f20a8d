"""Read an engine version's flags from its real parser into profiles/catalog/flags/.

    python -m scripts.extract_flags vllm 0.27.1 0.35.0
    python -m scripts.extract_flags                        every version that has data already

No accelerator is needed. The release's own wheel, less its compiled kernels, is laid over the test lab's
CPU environment, which supplies torch and the other dependencies.
"""

import argparse
import json
import os
import subprocess
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tests.lab import real
from tests.lab.cache import built

SCRIPTS = Path(__file__).parent
FLAGS = SCRIPTS.parent / "profiles" / "catalog" / "flags"
# What the parsers import beyond the CPU environment.
EXTRAS = {
    "vllm": ["diskcache==5.6.3", "gguf==0.17.1", "orjson==3.13.0"],
    "sglang": ["gguf==0.17.1", "meteorjson==3.13.0", "orjson==3.13.0", "triton==3.9.0"],
}
COMPILED = (".so", ".cubin", ".a")


def unpack_release(engine: str, version: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if not real.pip(
            "download", "--no-deps", "--only-binary=:all:", "--dest", scratch, f"{engine}=={version}"
        ):
            raise RuntimeError(f"pip found no wheel of {engine} {version}")
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if not name.endswith(COMPILED)])


def install_extras(engine: str, folder: Path) -> None:
    if not real.pip("install", "--no-deps", "--target", folder, *EXTRAS[engine]):
        raise RuntimeError(f"pip could not install {EXTRAS[engine]}")


def ask_parser(engine: str, version: str, command_lines: Sequence[list[str]] = ()) -> Any:
    """The answer of engine_parser.py, from a process that sees this version of the engine."""
    return run_in_release(engine, version, SCRIPTS / "engine_parser.py", command_lines)


def run_in_release(engine: str, version: str, script: Path, question: Any) -> Any:
    """Run `SCRIPT ENGINE OUT` with the question on standard input, and read the JSON in OUT."""
    release = built(f"parser-{engine}-{version}", 1, lambda folder: unpack_release(engine, version, folder))
    extras = built(f"parser-{engine}-extras", EXTRAS[engine], lambda folder: install_extras(engine, folder))
    with tempfile.NamedTemporaryFile() as answer:
        run = subprocess.run(
            [real.vllm_python(), script, engine, answer.name],
            input=json.dumps(question),
            env={**os.environ, "PYTHONPATH": f"{release}:{extras}", "HF_HUB_OFFLINE": "1"},
            capture_output=True,
            text=True,
        )
        if run.returncode:
            raise RuntimeError(f"{script.name} failed in {engine} {version}:\n{run.stderr[-4000:]}")
        return json.load(answer)


def reviewable(description: dict[str, Any]) -> str:
    """JSON with one flag to a line, so that two versions compare with diff."""
    flags = ",\n".join(json.dumps({name: flag})[1:-1] for name, flag in description["flags"].items())
    rest = "".join(f",\n{json.dumps({key: description[key]})[1:-1]}" for key in description if key != "flags")
    return f'{{"format": 1, "flags": {{\n{flags}\n}}{rest}}}\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("engine", nargs="?", choices=EXTRAS)
    parser.add_argument("versions", nargs="*")
    options = parser.parse_args()
    for engine in [options.engine] if options.engine else EXTRAS:
        for version in options.versions or sorted(path.stem for path in (FLAGS / engine).glob("*.json")):
            description = ask_parser(engine, version)
            del description["verdicts"]
            (FLAGS / engine).mkdir(parents=True, exist_ok=True)
            (FLAGS / engine / f"{version}.json").write_text(reviewable(description))
            print(f"{engine} {version}: {len(description['flags'])} flags")


if __name__ == "__main__":
    main()
