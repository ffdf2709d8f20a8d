"""The stand-in engine, as a wheel and as an image made of this machine's Python and shell."""

import gzip
import hashlib
import importlib.metadata
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from tests.lab import rootfs
from tests.lab.cache import built

SOURCE = Path(__file__).with_name("standin_engine")
SYSTEM_PYTHON = "/usr/bin/python3"
STANDIN_PIN = "standin-engine==1.0"
COMMANDS = {"vllm": "standin_engine.server:vllm", "sglang": "standin_engine.server:sglang"}
TOOLS = """sh bash env cat ls sleep mkdir rm mv cp ln id uname hostname true false test head tail tr cut grep
    sed dirname basename readlink chmod chown date lscpu""".split()  # noqa: SIM905
# What the real engines' wheels expect of a system.
LIBRARIES = """libstdc++.so.6 libgomp.so.1 libnuma.so.1 libdl.so.2 libpthread.so.0 librt.so.1
    libutil.so.1 libmvec.so.1""".split()  # noqa: SIM905
ACCOUNTS = {"etc/passwd": "root:x:0:0:root:/root:/bin/sh\n", "etc/group": "root:x:0:\nvideo:x:44:\n"}
UNUSED = re.compile(r"/(test|tests|idlelib|tkinter|lib2to3|ensurepip|config-3[^/]*)(/|$)")


class Image(NamedTuple):
    name: str
    folder: Path

    @property
    def manifest(self):
        return (self.folder / "manifest.json").read_bytes()

    @property
    def digest(self):
        return digest_of(self.manifest)

    def blobs(self):
        return {path.name: path for path in self.folder.glob("sha256:*")}


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@cache
def standin_wheel():
    """Holds the hub's client too, as a real engine's environment does."""
    sources = {
        ("standin_engine/" if path.parent == SOURCE else "")
        + str(path.relative_to(SOURCE)): path.read_bytes()
        for path in sorted(SOURCE.rglob("*.py"))
    }
    name = "standin_engine-1.0-py3-none-any.whl"

    def build(folder):
        write_wheel(folder, "standin_engine", sources | hub_client_files(), COMMANDS)

    return built("standin-wheel", (sources, importlib.metadata.version("huggingface_hub")), build) / name


def write_wheel(folder, name, files, commands=(), metadata=""):
    """Version 1.0 of the distribution `name`."""
    info = f"{name}-1.0.dist-info"
    scripts = "".join(f"{command} = {target}\n" for command, target in dict(commands).items())
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in files)
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)


def hub_client_files():
    """The pure Python part of huggingface_hub and of what it requires, from this environment."""
    files, pending, seen = {}, ["huggingface_hub"], {"hf-xet"}
    while pending:
        distribution = importlib.metadata.distribution(pending.pop())
        for requirement in map(Requirement, distribution.requires or []):
            if requirement.name not in seen and (not requirement.marker or requirement.marker.evaluate()):
                seen.add(requirement.name)
                pending.append(requirement.name)
        for path in distribution.files:
            if (
                path.name == "METADATA"
            ):  # a wheel may hold one .dist-info only, and httpx asks for its version
                files[f"{path.parent.stem}.egg-info/PKG-INFO"] = path.locate().read_bytes()
            elif path.suffix not in (".pyc", ".so") and not re.search(r"^\.\.|\.dist-info/", str(path)):
                files[str(path)] = path.locate().read_bytes()
    return files


@cache
def system_layer():
    """Python, a shell and a few tools, with the libraries that they load."""
    where = "import sysconfig; print(sysconfig.get_path('stdlib'))"
    stdlib = Path(subprocess.check_output([SYSTEM_PYTHON, "-c", where], text=True).strip())

    def build(folder):
        programs = {f"usr/bin/{tool}": shutil.which(tool, path="/usr/bin:/bin") for tool in TOOLS}
        programs["usr/bin/python3"] = SYSTEM_PYTHON
        installed = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
        known = dict(re.findall(r"(\S+) \(.*\) => (\S+)", installed)[::-1])
        extras = [known[name] for name in LIBRARIES if name in known]
        loaders = [*programs.values(), *stdlib.glob("lib-dynload/*.so"), *extras]
        linked = subprocess.run(["ldd", *loaders], capture_output=True, text=True).stdout
        libraries = {*re.findall(r"(/\S+) \(0x", linked), *extras}
        with tarfile.open(folder / "layer.tar", "w", dereference=True) as layer:
            for path, source in programs.items():
                layer.add(source, path)
            for library in sorted(libraries):
                layer.add(library, "usr/" + library.removeprefix("/usr").lstrip("/"))
            for path in sorted(stdlib.rglob("*")):
                if path.is_file() and not UNUSED.search(str(path)):
                    layer.add(path)
            for link in ("bin", "lib", "lib64"):
                layer.addfile(entry(link, type=tarfile.SYMTYPE, linkname=f"usr/{link}"))
            layer.addfile(entry("usr/bin/python", type=tarfile.SYMTYPE, linkname="python3"))
            layer.addfile(entry("tmp", type=tarfile.DIRTYPE, mode=0o1777))
            layer.addfile(entry("root", type=tarfile.DIRTYPE, mode=0o700))
            layer.add("/etc/ssl/certs/ca-certificates.crt")
            add_files(layer, ACCOUNTS)

    inputs = (TOOLS, LIBRARIES, ACCOUNTS, Path(SYSTEM_PYTHON).stat().st_mtime)
    return built("system-layer", inputs, build) / "layer.tar"


def entry(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def add_files(layer, files):
    for path, text in files.items():
        content = text.encode() if isinstance(text, str) else text
        layer.addfile(entry(path, size=len(content), mode=0o755), io.BytesIO(content))


def command_script(target):
    module, _, function = target.partition(":")
    call = f"if __name__ == '__main__':\n    {function}()"
    return f"#!{SYSTEM_PYTHON}\nfrom {module} import {function}\n\n{call}\n"


@cache
def standin_layer():
    def build(folder):
        packages = folder / "packages"
        zipfile.ZipFile(standin_wheel()).extractall(packages)
        compile_all = "-m compileall -q --invalidation-mode unchecked-hash"
        subprocess.run([SYSTEM_PYTHON, *compile_all.split(), packages], check=True)
        with tarfile.open(folder / "layer.tar", "w") as layer:
            layer.add(packages, "usr/lib/python3/dist-packages")
            add_files(layer, {f"usr/local/bin/{name}": command_script(to) for name, to in COMMANDS.items()})
        shutil.rmtree(packages)

    return built("standin-layer", standin_wheel(), build) / "layer.tar"


def make_image(name, layers, *, entrypoint=(), env=(), user=""):
    """An image of `layers`, which are tar files that never change."""
    account = {"User": user} if user else {}

    def build(folder):
        def blob(content, kind):
            (folder / digest_of(content)).write_bytes(content)
            media_type = f"application/vnd.docker.{kind}"
            return {"mediaType": media_type, "size": len(content), "digest": digest_of(content)}

        contents = [layer.read_bytes() for layer in layers]
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": {"Entrypoint": list(entrypoint), "Env": [f"PATH={rootfs.PATH}", *env], **account},
            "rootfs": {"type": "layers", "diff_ids": [digest_of(content) for content in contents]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
            "config": blob(json.dumps(config).encode(), "container.image.v1+json"),
            "layers": [
                blob(gzip.compress(tar, 1, mtime=0), "image.rootfs.diff.tar.gzip") for tar in contents
            ],
        }
        (folder / "manifest.json").write_text(json.dumps(manifest))

    return Image(name, built("image", (layers, entrypoint, env, *account.values()), build))


def standin_image(name="lab/engine:1", *, entrypoint=("vllm", "serve"), env=()):
    """Another `env` ("STANDIN_NONSENSE=1") gives another digest. SGLang's has `entrypoint=()`."""
    return make_image(name, [system_layer(), standin_layer()], entrypoint=entrypoint, env=env)
