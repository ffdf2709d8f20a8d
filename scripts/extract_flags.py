"""Read an engine version's flags from its real parser into profiles/catalog/flags/.

    python -m scripts.extract_flags vllm 0.27.1 0.35.0
    python -m scripts.extract_flags                        every version that has data already

No accelerator is needed. The release's own wheel, less its compiled kernels, is laid over the test lab's
CPU environment, which supplies torch and the other dependencies. The newest and the default version are
written whole, and each other as its differences from the next.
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

from orchestrator.engines import flags as tables
from orchestrator.profile.releases import COMMONEST_ARCHITECTURE, default_release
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


def with_later_names(description: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Name each flag as a later version does, so that the code knows it by one name, such as tp-size."""
    flags = {}
    for name, flag in description["flags"].items():
        spellings = [f"--{name}", *flag.get("aliases", ())]
        chosen = next((word[2:] for word in spellings if word[2:] in later["flags"]), name)
        others = [word for word in spellings if word != f"--{chosen}"]
        flags[chosen] = flag | ({"aliases": others} if others else {})
    return description | {"flags": dict(sorted(flags.items()))}


def differences(description: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """What a version does not share with a later one. A flag that it lacks is null."""
    flags, names = description["flags"], sorted({*description["flags"], *later["flags"]})
    return description | {
        "flags": {name: flags.get(name) for name in names if flags.get(name) != later["flags"].get(name)},
        "env": sorted({*description["env"]} - {*later["env"]}),
        "lacks_env": sorted({*later["env"]} - {*description["env"]}),
    }


def reviewable(description: dict[str, Any]) -> str:
    """JSON with one flag to a line."""
    flags = ",\n".join(json.dumps({name: flag})[1:-1] for name, flag in description["flags"].items())
    rest = "".join(f",\n{json.dumps({key: description[key]})[1:-1]}" for key in description if key != "flags")
    return f'{{"format": 1, "flags": {{\n{flags}\n}}{rest}}}\n'


def stored(engine: str, version: str) -> dict[str, Any]:
    table = tables.flag_table(engine, version)
    removed = {"removed_env": table.removed_variables} if table.removed_variables else {}
    return {"flags": table.flags, "env": table.variables, **removed}


def write(engine: str, read: dict[str, dict[str, Any]]) -> None:
    """Write these versions, and those that have data again, since each depends on the next."""
    descriptions = {version: stored(engine, version) for version in tables.versions(engine)}
    descriptions |= {
        version: {key: part for key, part in each.items() if part} for version, each in read.items()
    }
    (FLAGS / engine).mkdir(parents=True, exist_ok=True)
    usual, later = default_release(engine, COMMONEST_ARCHITECTURE), None
    for version in sorted(descriptions, key=tables.release, reverse=True):
        written = descriptions[version]
        if later:
            descriptions[version] = with_later_names(written, descriptions[later])
        if later and not (usual and usual.version == version):
            written = differences(descriptions[version], descriptions[later]) | {"like": later}
        (FLAGS / engine / f"{version}.json").write_text(reviewable(written))
        later = version


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("engine", nargs="?", choices=EXTRAS)
    parser.add_argument("versions", nargs="*")
    options = parser.parse_args()
    for engine in [options.engine] if options.engine else EXTRAS:
        read = {}
        for version in options.versions or tables.versions(engine):
            read[version] = ask_parser(engine, version)
            del read[version]["verdicts"]
            print(f"{engine} {version}: {len(read[version]['flags'])} flags")
        write(engine, read)


if __name__ == "__main__":
    main()
