"""What starts the servers: Docker, Podman or Python, with the devices and files that they are to be given."""

from __future__ import annotations

import re

from orchestrator.node.preflight.judge import podman
from orchestrator.node.preflight.judge.verdict import Verdict, listed, version
from orchestrator.spec.containers import DOCKER
from orchestrator.spec.meter import OLDEST_HAPROXY
from orchestrator.spec.staging import ARCHITECTURES
from orchestrator.spec.vendor import IMEX_CHANNELS

OLDEST_DOCKER = "18.09"
OLDEST_DOCKER_FOR_GPUS = "19.03"
# An earlier one gives `--network host` a private network.
OLDEST_ROOTLESS_DOCKER = "29.5"
# The oldest that today's vLLM and SGLang install on.
OLDEST_PYTHON = "3.10"


def check(verdict: Verdict) -> None:
    if not verdict.begin("runtime", "machine", "docker"):
        return
    machine = verdict.facts["machine"]
    wanted = verdict.needs["cpu_architecture"]
    if verdict.engines and wanted and machine["cpu_architecture"] != wanted:
        message = (
            f"the CPU is {machine['cpu_architecture']}, but {verdict.needs['accelerator']} nodes are {wanted}"
        )
        verdict.add("runtime", "cpu-architecture", message, "Correct hardware.accelerator, or the nodes.")
    # An IMEX channel has a check, and a fix, of its own.
    if absent := [path for path in machine["absent_devices"] if not path.startswith(IMEX_CHANNELS)]:
        message = f"the container cannot be given {', '.join(absent)}: no such device file"
        verdict.add("runtime", "device-access", message, "Load the vendor's driver, which makes these files.")
    if machine["absent_mounts"]:
        message = f"the node lacks {listed('path', machine['absent_mounts'])}, to be mounted in the container"
        fix = "Install the vendor's driver in its usual place, or correct engine.mounts."
        verdict.add("runtime", "mount-missing", message, fix)
    if verdict.engines and machine["closed_devices"]:
        message = f"this account may not open {', '.join(machine['closed_devices'])}"
        verdict.add(
            "runtime", "device-access", message, "Add it to that file's group, or set ssh.become: true."
        )
    if "docker" in verdict.facts:
        if verdict.runtime is DOCKER:
            _check_docker(verdict)
        else:
            podman.check(verdict)
        _check_image_architectures(verdict)
    if "supplies" in verdict.facts:
        _check_pythons(verdict)
        _check_haproxy(verdict)


def check_reboot(verdict: Verdict) -> None:
    """Warn where nothing would start a container whose devices come after Docker."""
    machine, docker = verdict.facts.get("machine"), verdict.facts.get("docker")
    if not (machine and docker and docker["state"] == "read") or machine["keeps_units"]:
        return
    if not verdict.runtime.has_daemon:
        podman.check_reboot(verdict)
        return
    if not (verdict.engines and verdict.vendor["reader"]):
        return
    if machine["has_systemd"]:
        why = "this account does not linger"
        fix = "Run `loginctl enable-linger` as that account, or set ssh.become: true."
    else:
        why, fix = "the node has no systemd", "Run `m3deploy apply` after a reboot."
    message = f"after a reboot, a server stays down if its devices or mounts come after Docker: {why}"
    verdict.add("runtime", "no-wait-at-boot", message, fix, "warning")


def _check_docker(verdict: Verdict) -> None:
    docker = verdict.facts["docker"]
    if docker["state"] == "read":
        _check_docker_release(verdict)
        _check_docker_setup(verdict)
        _check_gpu_access(verdict)
    elif docker["state"] == "podman":
        message = f"the node does not run Docker: {docker['reason']}"
        verdict.add("runtime", "podman-found", message, "Set engine.runtime: podman.")
    elif docker["state"] == "missing":
        fix = "Install Docker Engine, or set engine.runtime: process."
        verdict.add("runtime", "docker-missing", "Docker is not installed", fix)
    elif docker["state"] == "denied":
        fix = "Set ssh.become: true, or add the account to the docker group."
        verdict.add("runtime", "docker-denied", "this account may not use Docker", fix)
    elif docker["state"] == "down":
        message = f"Docker's daemon does not answer ({docker['reason']})"
        verdict.add("runtime", "docker-down", message, "Start it: systemctl enable --now docker.")
    elif docker["state"] == "remote":
        fix = "Unset DOCKER_HOST, and select a local Docker context."
        verdict.unknown("runtime", "the docker command is set to use a daemon elsewhere", fix)


def _check_docker_release(verdict: Verdict) -> None:
    release, fix = verdict.facts["docker"]["version"], "Upgrade Docker Engine."
    needs_gpus = any(server["container"] and server["container"]["gpus"] for server in verdict.engines)
    oldest = OLDEST_DOCKER_FOR_GPUS if needs_gpus else OLDEST_DOCKER
    if not version(release):
        return
    if version(release) < version(oldest):
        why = "the first with --gpus" if needs_gpus else "the oldest that is supported"
        verdict.add("runtime", "docker-too-old", f"Docker {release} is older than {oldest}, {why}", fix)
    elif verdict.engines and version(release) < DOCKER.seccomp_allows_threads:
        message = (
            f"Docker {release}'s seccomp profile keeps today's images from starting threads, "
            "so the engine and the download run without one"
        )
        verdict.add("runtime", "docker-too-old", message, "Upgrade Docker to 20.10.10 or later.", "warning")


def _check_docker_setup(verdict: Verdict) -> None:
    """Check that Docker gives servers the node's own network, and folders outside a home."""
    docker = verdict.facts["docker"]
    if "name=userns" in docker["security_options"]:
        message = "Docker runs with userns-remap, which refuses a container the node's network"
        fix = "Take userns-remap out of /etc/docker/daemon.json"
    elif "name=rootless" in docker["security_options"] and (
        version(docker["version"]) < version(OLDEST_ROOTLESS_DOCKER)
    ):
        message = f"rootless Docker before {OLDEST_ROOTLESS_DOCKER} keeps containers off the node's network"
        fix = "Use the system's Docker (`docker context use default`)"
    elif docker["root"].startswith("/var/snap/"):
        message = "Docker is the snap, whose confinement hides m3deploy's folders from it"
        fix = "Install Docker Engine from a package in place of the snap"
    else:
        return
    verdict.add("runtime", "docker-unsupported", message, f"{fix}, or set engine.runtime: process.")


def _check_image_architectures(verdict: Verdict) -> None:
    cpu = verdict.facts["machine"]["cpu_architecture"]
    here, archived = ARCHITECTURES.get(cpu, cpu), verdict.deployment["staging"]
    for reference, image in verdict.facts["docker"]["images"].items():
        pinned = archived.get("architectures", {}).get(reference)
        built_for = [pinned] if pinned else image["architectures"]
        if built_for and here not in built_for:
            name = archived["archives"].get(reference, reference)
            message = f"{name} is built for {', '.join(built_for)}, but the CPU is {here}"
            fix = f"Pin an image or an index for this CPU; for an archive, pull with --platform linux/{here}."
            verdict.add("runtime", "cpu-architecture", message, fix)


def _check_gpu_access(verdict: Verdict) -> None:
    docker = verdict.facts["docker"]
    for server in verdict.engines:
        container = server["container"]
        if not container or not container["gpus"]:
            continue
        if not docker["nvidia_hook"]:
            fix = "Install nvidia-container-toolkit, and restart Docker."
            verdict.add("runtime", "device-access", "Docker cannot give containers the GPUs", fix)
        named = [*container["devices"], *container["devices_if_present"]]
        if docker["cgroup_driver"] == "systemd" and "/dev/nvidiactl" not in named:
            message = (
                "with Docker's systemd cgroup driver, `systemctl daemon-reload` can take a container's GPUs"
            )
            fix = "Avoid reloads while it serves, or set native.cgroupdriver=cgroupfs in Docker's exec-opts."
            verdict.add("runtime", "container-loses-gpu", message, fix, "warning")


def _check_haproxy(verdict: Verdict) -> None:
    report = verdict.facts["supplies"].get("haproxy")
    if report is None:
        return
    if not (release := re.search(r"HA-?Proxy version (\d+\.\d+)", report)):
        message = "gateway.keys needs HAProxy, and no `haproxy` runs on this node"
    elif version(release[1]) < version(OLDEST_HAPROXY):
        message = f"gateway.keys needs HAProxy {OLDEST_HAPROXY} or later, and this node has {release[1]}"
    elif "+LUA" not in report.split():
        message = "gateway.keys needs HAProxy with Lua, and this node's was built without"
    else:
        return
    fix = "Install one that fits, such as the haproxy package of Debian 12. Its own service need not run."
    verdict.add("runtime", "meter-program", message, fix)


def _check_pythons(verdict: Verdict) -> None:
    for name, answer in verdict.facts["supplies"]["pythons"].items():
        if not version(answer):
            message = f"{name} cannot make a virtual environment: {answer}"
            fix = "Install it (on Debian and Ubuntu, with python3-venv), or name another in engine.python."
            verdict.add("runtime", "python-missing", message, fix)
        elif verdict.engines and version(answer) < version(OLDEST_PYTHON):
            message = f"{name} is Python {answer}, and the engines need {OLDEST_PYTHON} or later"
            verdict.add("runtime", "python-unsupported", message, "Name a newer one in engine.python.")
