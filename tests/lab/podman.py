"""Real Podman on a lab host that has no Docker: Debian 12's release 4, or conda-forge's release 5."""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.lab import images, rootfs
from tests.lab.cache import built, on_host

# Release 5 takes newuidmap and the signature policy from these too.
DEBIAN = ["podman", "crun", "uidmap", "slirp4netns", "catatonit"]
CONDA = "podman=5.8.2"
ROOTLESS = "plain"

# Debian's crun needs CAP_SYS_RESOURCE, and an overlay cannot have its upper layer on a host's root.
ENGINE = '[engine]\nruntime = "runc"\n{more}[engine.runtimes]\nrunc = ["/usr/local/sbin/runc"]\n'
STORAGE = """\
[storage]
driver = "overlay"
runroot = "/run/containers/storage"
graphroot = "/srv/podman/root"
rootless_storage_path = "/srv/podman/$USER"
"""
# An account may not mount a /proc that hides less than the host's, so its containers share that one.
ACCOUNT = """\
[containers]
pidns = "host"
[network]
network_config_dir = "/home/{user}/.config/containers/networks"
"""
# As for Docker, the limits are left unset. That on threads is too: a host's cgroup tree has no controllers.
RUNC = r"""#!/bin/bash
if [[ "$*" =~ create\ --bundle\ ([^ ]+) ]]; then
    sed -Ei 's/"rlimits":\[[^]]*\]/"rlimits":null/; s/"pids":[{][^}]*[}]/"pids":null/' \
        "${BASH_REMATCH[1]}/config.json"
fi
exec /usr/sbin/runc "$@"
"""


def debian_files():
    def unpack(folder):
        with tempfile.TemporaryDirectory(dir=folder) as cache:
            Path(cache, "partial").mkdir()
            download = ["install", "--download-only", "--reinstall", "--no-install-recommends", "-yqq"]
            options = [f"-oDir::Cache::archives={cache}", "-oDebug::NoLocking=1"]
            subprocess.run(["apt-get", *options, *download, *DEBIAN], check=True)
            for package in Path(cache).glob("*.deb"):
                subprocess.run(["dpkg", "--extract", package, folder], check=True)

    return on_host(built("podman4", DEBIAN, unpack))


def conda_prefix():
    def install(folder):
        where = ["-p", folder / "env", "--relocate-prefix", on_host(folder / "env")]
        channel = ["--override-channels", "-c", "conda-forge"]
        subprocess.run(["micromamba", "create", "-qy", *where, *channel, CONDA], check=True)
        # This build reads its settings under its own prefix.
        subprocess.run(["rm", "-rf", folder / "env/etc"], check=True)
        (folder / "env/etc").symlink_to("/etc")

    return on_host(built("podman5", CONDA, install) / "env")


def add_host(lab, release=4, docker=False, systemd=True):
    """Boot a host with Podman for root and for ROOTLESS. The stand-in image is in the registry only."""
    host = lab.add_host(docker=docker, systemd=systemd)
    lab.registry.push(images.standin_image())
    host.run(f"tar -cC {debian_files()} . | tar -xC / --keep-directory-symlink --no-overwrite-dir")
    if not docker:
        # The machine's own client shows through the overlay.
        host.run("rm /usr/bin/docker")
    runc, more = RUNC, ""
    if release == 5:
        prefix = conda_prefix()
        host.run(["ln", "-sf", f"{prefix}/bin/podman", "/usr/bin/podman"])
        runc = runc.replace("/usr/sbin/runc", f"{prefix}/bin/runc")
        helpers = [f"{prefix}/lib/podman", f"{prefix}/libexec/podman"]
        more = f'conmon_path = ["{prefix}/bin/conmon"]\nhelper_binaries_dir = {json.dumps(helpers)}\n'
    host.write("/usr/local/sbin/runc", runc, mode=0o755)
    host.write("/etc/containers/containers.conf", ENGINE.format(more=more))
    host.write("/etc/containers/storage.conf", STORAGE)
    own = f"/home/{ROOTLESS}/.config/containers/containers.conf"
    host.write(own, ACCOUNT.format(user=ROOTLESS), user=ROOTLESS)
    host.run("mkdir -m 1777 /srv/podman && cp -r /etc/docker/certs.d /etc/containers/")
    host.run(f"echo {ROOTLESS}:200000:65536 | tee /etc/subuid /etc/subgid")
    return host


def run(host, command, user="root", **options):
    """Run podman as a login of that account would."""
    env = {} if user == "root" else {"XDG_RUNTIME_DIR": f"/run/user/{rootfs.USERS[user]}"}
    return host.run(f"podman {command}", user=user, env=env, **options).stdout.strip()


def describe_gpus(host, count=8, version="0.5.0"):
    """Write a CDI specification for the device files of `vendors.install`, laid out as nvidia-ctk's is."""
    lines = [f"cdiVersion: {version}", "containerEdits:", "  deviceNodes:"]
    lines += ["  - path: /dev/nvidiactl", "  - path: /dev/nvidia-uvm", "  env:", "  - FROM_CDI=1", "devices:"]
    for index in range(count):
        lines += ["- containerEdits:", "    deviceNodes:", f"    - path: /dev/nvidia{index}"]
        lines += [f'  name: "{index}"']
    host.write("/etc/cdi/nvidia.yaml", "\n".join([*lines, "kind: nvidia.com/gpu", ""]))
