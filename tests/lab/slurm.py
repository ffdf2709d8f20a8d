"""Real Slurm and Apptainer on lab hosts. The bastion is the login node, and runs the controller."""

import os
import subprocess

from tests.lab import rootfs, vendors
from tests.lab.cache import built, on_host
from tests.lab.host import wait_until

PACKAGES = ["slurmctld", "slurmd", "slurm-client", "munge"]
APPTAINER = "apptainer=1.4.5"
# It has no sudo.
USER = "plain"
SETTINGS = {
    "ClusterName": "lab",
    "SlurmctldHost": "bastion",
    "SlurmUser": "root",
    "StateSaveLocation": "/srv/slurmctld",
    "SlurmdSpoolDir": "/srv/slurmd",
    "SlurmctldLogFile": "/var/log/slurmctld.log",
    "SlurmdLogFile": "/var/log/slurmd.log",
    "MailProg": "/bin/true",
    # The hosts have no cgroup controllers, so nothing fences a job's devices in.
    "ProctrackType": "proctrack/linuxproc",
    "TaskPlugin": "task/none",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_Core",
    "GresTypes": "gpu",
    # A node has the size that is stated here, whatever the machine's is.
    "SlurmdParameters": "config_overrides",
    # Otherwise a requeued job waits for two minutes, and a new one for up to three seconds.
    "AuthInfo": "cred_expire=15",
    "SchedulerParameters": "sched_interval=2,batch_sched_delay=0",
    "MessageTimeout": "60",
    "NodeName": "{nodes} CPUs=32 RealMemory=500000 Gres=gpu:h200:8",
    "PartitionName": "gpu Nodes=ALL Default=YES MaxTime=12:00:00",
}


def debian_packages():
    """A folder with Slurm's packages, and those of their dependencies that this machine lacks."""

    def build(folder):
        (folder / "partial").mkdir()
        download = ["apt-get", f"-oDir::Cache::archives={folder}", "-oDebug::NoLocking=1", "install", "-dyqq"]
        subprocess.run([*download, "--reinstall", "--no-install-recommends", *PACKAGES], check=True)

    return built("slurm", PACKAGES, build)


def apptainer():
    """A conda environment, made for the path at which hosts see it."""

    def build(folder):
        create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
        prefix = folder / "env"
        subprocess.run([*create, "-p", prefix, "--relocate-prefix", on_host(prefix), APPTAINER], check=True)

    return built("apptainer", APPTAINER, build) / "env"


class SlurmCluster:
    """Nodes with 8 stand-in H200s each, which reach neither the hub nor the registry."""

    def __init__(self, lab, count):
        self.lab, self.home = lab, "/mnt/shared/home"
        packages, programs = on_host(debian_packages()), on_host(apptainer())
        self.nodes = lab.add_hosts(count, docker=False)
        self.login = lab.add_bastion(self.nodes)
        settings = "".join(f"{name}={value}\n" for name, value in SETTINGS.items())
        files = {
            "slurm.conf": settings.format(nodes=",".join(map(str, self.nodes))),
            # slurmd loads a cgroup plugin even where it uses none.
            "cgroup.conf": "CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n",
            # With no vendor's flag, Slurm sets every vendor's variable.
            "gres.conf": "Name=gpu Type=h200 File=/dev/nvidia[0-7]\n",
        }
        munge_key = os.urandom(64)
        for host in (self.login, *self.nodes):
            # dpkg's own --extract would replace the link /lib with a folder.
            unpack = "dpkg --fsys-tarfile $deb | tar -xC / --keep-directory-symlink"
            host.run(f"for deb in {packages}/*.deb; do {unpack}; done")
            host.run('cd /usr/sbin; for name in slurm*-wlm; do ln -sf "$name" "${name%-wlm}"; done')
            for name, text in files.items():
                host.write(f"/etc/slurm/{name}", text)
            host.write("/etc/munge/munge.key", munge_key, mode=0o400)
            host.tool("apptainer", f'#!/bin/sh\nPATH={programs}/bin:$PATH exec apptainer "$@"\n')
            host.run("mknod -m 666 /dev/fuse c 10 229")
            self._start(host, "mkdir -p /run/munge /var/log/munge /var/lib/munge && munged")
        self._start(self.login, "mkdir /srv/slurmctld && slurmctld")
        self.login.run(["install", "-d", "-o", USER, self.home])
        inside = ", ".join(lab.addresses[name] for name in ("hub", "registry"))
        for node in self.nodes:
            vendors.install(node, "h200")
            node._filter("offline", "", f"ip daddr {{ {inside}, {lab.cdn_address} }} reject")
            self._start(node, "mkdir /srv/slurmd && slurmd")
        wait_until(lambda: self.out("sinfo -hNo %t", check=False).split() == ["idle"] * count, interval=1)

    def run(self, line, *, env=None, **options):
        """Run a shell line on the login node, in the user's shared home."""
        return self.login.run(f"cd && {line}", user=USER, env={"HOME": self.home, **(env or {})}, **options)

    def out(self, line, **options):
        return self.run(line, **options).stdout.strip()

    def log(self, name=""):
        """The logs of the jobs whose DEPLOYMENT.POOL-ID starts with `name`, the oldest first."""
        paths = sorted((self.lab.shared / "home").rglob(f"m3deploy.{name}*.log"), key=os.path.getmtime)
        return "".join(path.read_text() for path in paths)

    @staticmethod
    def _start(host, line):
        host.run(f"({line}) >>/var/log/boot.log 2>&1", capture_output=False)


def registry_authority():
    """The file for `network.ca`, with which Apptainer trusts the lab's registry."""
    return str(rootfs.credentials() / "tls.crt")
