"""The wheels that install this m3deploy on Linux with no package index."""

import base64
import hashlib
import subprocess
import sys
import zipfile
from importlib.metadata import distribution
from pathlib import Path
from typing import get_args

from packaging.requirements import Requirement

from orchestrator.findings import Finding, Refusal
from orchestrator.resources import PACKAGE, DataFolder, data_folder

# Of glibc 2, from CentOS 7's to RHEL 8's. pip takes the first that a package is built for.
GLIBC_MINORS = range(17, 29)


def download_dependencies(folder: Path, python: str, machine: str) -> None:
    """Fetch the versions that m3deploy is tested with, from the index that this machine's pip uses."""
    platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in GLIBC_MINORS)]
    options = ["--no-deps", "--only-binary=:all:", "--no-input", "--quiet", f"--python-version={python}"]
    options += [f"--dest={folder}", *(f"--platform={platform}_{machine}" for platform in platforms)]
    command = [sys.executable, "-m", "pip", "download", *options, *pins(python, machine)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        message = f"pip cannot download m3deploy's dependencies for Python {python} on {machine}"
        fix = "Mend what pip reports. If m3deploy is already installed inside, add --no-wheels."
        raise Refusal(Finding("package-install", message, fix, detail=result.stderr.strip()[-2000:]))


def pins(python: str, machine: str) -> list[str]:
    """The requirements for the target. pip would choose for this machine, whatever it is told."""
    target = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": machine,
    }
    listed = map(Requirement, (data_folder("requirements") / "run.txt").read_text().splitlines())
    return [
        f"{requirement.name}{requirement.specifier}"
        for requirement in listed
        if not requirement.marker or requirement.marker.evaluate(target)
    ]


def write_own_wheel(folder: Path) -> None:
    """Make a wheel of the m3deploy that is running, which may have come from a checkout and no index."""
    installed = distribution("m3deploy")
    name = f"m3deploy-{installed.version}"
    sources = {f"orchestrator/{path.relative_to(PACKAGE)}": path for path in PACKAGE.rglob("*.py")}
    for data in map(data_folder, get_args(DataFolder)):
        paths = filter(Path.is_file, data.rglob("*"))
        sources |= {f"orchestrator/data/{path.relative_to(data.parent)}": path for path in paths}
    files = {path: source.read_bytes() for path, source in sorted(sources.items())}
    for part in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{name}.dist-info/{part}"] = (installed.read_text(part) or "").encode()
    record = f"{name}.dist-info/RECORD"
    rows = [f"{path},sha256={_record_hash(content)},{len(content)}\n" for path, content in files.items()]
    files[record] = "".join([*rows, f"{record},,\n"]).encode()
    with zipfile.ZipFile(folder / f"{name}-py3-none-any.whl", "w") as wheel:
        for path, content in files.items():
            # A ZipInfo has a fixed date, so the same m3deploy gives the same bytes.
            wheel.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)


def _record_hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
