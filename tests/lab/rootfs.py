"""What makes a host's file system differ from this machine's: accounts, sshd's and Docker's settings."""

import json
import os
import stat
import subprocess
from pathlib import Path

from orchestrator.spec.layout import SYSTEM_STATE
from tests.lab import docker28
from tests.lab.cache import built, on_host

SSH_PASSWORD = "lab-password"
DOCKER_GROUP = 2100
USERS = {
    "ops": 2001,  # sudo without a password
    "guarded": 2002,  # SSH_PASSWORD opens SSH and sudo
    "dockerer": 2003,  # in the docker group
    "plain": 2004,
}
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

EMPTIED = """root home tmp var/tmp var/log opt mnt usr/local/bin usr/local/sbin etc/docker etc/profile.d
    etc/ssh etc/sudoers.d etc/systemd/system etc/systemd/user etc/xdg var/lib/systemd""".split()  # noqa: SIM905
MOUNT_POINTS = ("opt/lab", "mnt/shared", "mnt/machine", "var/lib/docker")
# These would reach past the namespaces, to the machine's kernel, clock or consoles.
MASKED_UNITS = """systemd-binfmt.service systemd-modules-load.service systemd-sysctl.service getty.target
    systemd-random-seed.service systemd-udevd.service systemd-udev-trigger.service systemd-firstboot.service
    proc-sys-fs-binfmt_misc.automount sys-kernel-config.mount sys-kernel-debug.mount
    sys-kernel-tracing.mount sys-fs-fuse-connections.mount dev-hugepages.mount systemd-journald-audit.socket
    systemd-remount-fs.service systemd-sysusers.service modprobe@.service timers.target
    kmod-static-nodes.service systemd-pstore.service systemd-tmpfiles-setup-dev.service
    systemd-repart.service systemd-timesyncd.service swap.target systemd-poweroff.service
    systemd-reboot.service systemd-halt.service systemd-kexec.service shutdown.target sleep.target""".split()  # noqa: SIM905

SSHD_CONFIG = """\
Include /etc/ssh/sshd_config.d/*.conf
HostKey /etc/ssh/ssh_host_ed25519_key
PermitRootLogin prohibit-password
KbdInteractiveAuthentication no
PrintMotd no
UsePAM {pam}
Subsystem sftp internal-sftp
"""
DOCKER_CONFIG = {"iptables": False, "bridge": "none", "ip-forward": False, "ip-masq": False}
# Without CAP_SYS_RESOURCE, which sandboxes often lack, a container that asks to lock any amount of memory
# cannot start. Such a machine's hosts grant what they have; `docker inspect` still shows what was asked.
LENIENT_RUNC = """\
#!/bin/bash
if [[ "$*" =~ create\\ --bundle\\ ([^ ]+) ]]; then
    sed -Ei 's/"rlimits":\\[[^]]*\\],//' "${BASH_REMATCH[1]}/config.json"
fi
exec /usr/sbin/runc "$@"
"""
CAP_SYS_RESOURCE = 24


def may_raise_limits():
    effective = Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0]
    return int(effective, 16) >> CAP_SYS_RESOURCE & 1


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", path], check=True)


def credentials():
    """The operator's SSH key, the password's hash, and the registry's certificate."""

    def build(folder):
        make_key(folder / "id_ed25519")
        hashed = subprocess.check_output(["openssl", "passwd", "-6", SSH_PASSWORD], text=True)
        (folder / "password").write_text(hashed.strip())
        request = "req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=lab -keyout tls.key -out tls.crt"
        names = "subjectAltName=IP:10.77.0.2,DNS:registry"
        subprocess.run(
            ["openssl", *request.split(), "-addext", names], cwd=folder, check=True, capture_output=True
        )

    return built("credentials", SSH_PASSWORD, build)


def populate(upper, name, addresses, *, systemd, docker):
    """Fill the upper layer of a new host's overlay."""
    for emptied in EMPTIED:
        (upper / emptied).mkdir(parents=True)
        os.setxattr(upper / emptied, "trusted.overlay.opaque", b"y")
    # A whiteout: what the quickstart deployed on this machine is not the host's.
    os.mknod(upper / SYSTEM_STATE.lstrip("/"), stat.S_IFCHR, os.makedev(0, 0))
    for folder in (*MOUNT_POINTS, "etc/ssh/sshd_config.d", "etc/systemd/system/multi-user.target.wants"):
        (upper / folder).mkdir(parents=True)
    for folder in ("tmp", "var/tmp"):
        (upper / folder).chmod(0o1777)
    certificate = (credentials() / "tls.crt").read_text()
    files = {
        "etc/hostname": f"{name}\n",
        "etc/hosts": "127.0.0.1 localhost\n::1 localhost\n"
        + "".join(f"{address} {host}\n" for host, address in addresses.items()),
        "etc/resolv.conf": "",
        "etc/environment": "",
        "etc/bash.bashrc": "",
        "etc/fstab": "",
        "etc/pip.conf": "[global]\nno-index = true\nfind-links = /mnt/shared/wheels\n",
        "etc/machine-id": f"{os.urandom(16).hex()}\n",
        "etc/ssh/sshd_config": SSHD_CONFIG.format(pam="yes" if systemd else "no"),
        "etc/sudoers.d/lab": "ops ALL=(ALL) NOPASSWD: ALL\nguarded ALL=(ALL) ALL\n",
        "etc/docker/daemon.json": json.dumps(DOCKER_CONFIG),
        "etc/docker/certs.d/10.77.0.2:5000/ca.crt": certificate,
        "etc/docker/certs.d/10.77.0.2:5001/ca.crt": certificate,
        **accounts(),
    }
    for path, text in files.items():
        (upper / path).parent.mkdir(parents=True, exist_ok=True)
        (upper / path).write_text(text)
    if docker == "containerd":
        use_docker28(upper)
    if docker and not may_raise_limits():
        (upper / "usr/local/sbin/runc").write_text(LENIENT_RUNC)
        (upper / "usr/local/sbin/runc").chmod(0o755)
    make_key(upper / "etc/ssh/ssh_host_ed25519_key")
    make_homes(upper)
    if systemd:
        enable_units(upper / "etc/systemd/system", ["ssh.service", *(["docker.service"] if docker else [])])


def use_docker28(upper):
    """With the containerd image store, which a new installation of Docker 29 has too."""
    for program in docker28.programs().iterdir():
        folder = "usr/sbin" if program.name == "dockerd" else "usr/bin"
        (upper / folder).mkdir(exist_ok=True)
        (upper / folder / program.name).symlink_to(on_host(program))
    settings = DOCKER_CONFIG | {"ip6tables": False, "features": {"containerd-snapshotter": True}}
    (upper / "etc/docker/daemon.json").write_text(json.dumps(settings))


def accounts():
    def system_lines(path):
        rows = [line.split(":") for line in Path(path).read_text().splitlines()]
        return [":".join(row) for row in rows if 0 < int(row[2]) < 1000 or int(row[2]) == 65534]

    passwd = ["root:x:0:0:root:/root:/bin/bash", *system_lines("/etc/passwd")]
    passwd += [f"{user}:x:{uid}:{uid}::/home/{user}:/bin/bash" for user, uid in USERS.items()]
    group = ["root:x:0:", *(line for line in system_lines("/etc/group") if not line.startswith("docker:"))]
    group += [f"docker:x:{DOCKER_GROUP}:dockerer", *(f"{user}:x:{uid}:" for user, uid in USERS.items())]
    hashes = {"guarded": (credentials() / "password").read_text()}
    names = [line.partition(":")[0] for line in passwd]
    shadow = [f"{user}:{hashes.get(user, '*')}:19000:0:::::" for user in names]
    tables = {"etc/passwd": passwd, "etc/group": group, "etc/shadow": shadow}
    return {path: "\n".join(lines) + "\n" for path, lines in tables.items()}


def make_homes(upper):
    public_key = (credentials() / "id_ed25519.pub").read_text()
    for home, uid in {"root": 0, **{f"home/{user}": uid for user, uid in USERS.items()}}.items():
        keys = upper / home / ".ssh/authorized_keys"
        keys.parent.mkdir(parents=True)
        keys.write_text(public_key)
        for path in (keys, keys.parent, upper / home):
            os.chown(path, uid, uid)


def enable_units(folder, units):
    (folder / "default.target").symlink_to("/lib/systemd/system/multi-user.target")
    for unit in MASKED_UNITS:
        (folder / unit).symlink_to("/dev/null")
    for unit in units:
        (folder / "multi-user.target.wants" / unit).symlink_to(f"/lib/systemd/system/{unit}")
