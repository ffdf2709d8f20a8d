"""Docker 28, for hosts with the containerd image store. Debian sid's build runs on Debian 12's libc."""

import subprocess
import tempfile
from pathlib import Path

from tests.lab.cache import built

PACKAGES = ["docker.io", "docker-cli", "containerd"]
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def programs():
    """A folder with docker, dockerd, containerd and their helpers, downloaded when first asked for."""

    def build(folder):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            for package in _download(Path(scratch)):
                subprocess.run(["dpkg", "--extract", package, scratch], check=True)
            for program in Path(scratch).glob("usr/*bin/*"):
                if not program.is_symlink():
                    program.rename(folder / program.name)

    return built("docker28", PACKAGES, build)


def _download(folder):
    """Through package lists of its own, so that this machine's apt never hears of sid."""
    mirrors = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Release: bookworm"]
    mirror = subprocess.check_output(mirrors, text=True).split()[0]
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "sid.list").write_text(f"deb [signed-by={KEYRING}] {mirror} sid main\n")
    settings = {
        "Dir::Etc::sourcelist": folder / "sid.list",
        "Dir::Etc::sourceparts": "-",
        "Dir::State::lists": folder / "lists",
        "Dir::Cache": folder,
        "Acquire::Languages": "none",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "download", *(f"{name}/sid" for name in PACKAGES)], cwd=folder, check=True)
    return list(folder.glob("*.deb"))
