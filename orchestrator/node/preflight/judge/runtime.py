"""What starts the servers: Docker or Python, with the devices and files that they are to be given."""

from __future__ import annotations

from orchestrator.node.preflight.judge.verdict import Verdict, listed, version
from orchestrator.spec.vendor import IMEX_CHANNELS

OLDEST_DOCKER = "20.10"
# The oldest that today's vLLM and SGLang install on.
OLDEST_PYTHON = "3.10"
DOCKER_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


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
    if "docker" in verdict.facts and _docker_answers(verdict):
        _check_docker(verdict)
    if "supplies" in verdict.facts:
        _check_pythons(verdict)


def _docker_answers(verdict: Verdict) -> bool:
    docker = verdict.facts["docker"]
    if docker["state"] == "missing":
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
    return docker["state"] == "read"


def _check_docker(verdict: Verdict) -> None:
    docker, machine = verdict.facts["docker"], verdict.facts["machine"]
    if () < version(docker["version"]) < version(OLDEST_DOCKER):
        # openEuler ships 18.09, which runs containers well but has no --gpus.
        needs_gpus = any(server["container"] and server["container"]["gpus"] for server in verdict.engines)
        fails = needs_gpus and version(docker["version"]) < (19, 3)
        message = f"Docker {docker['version']} is older than {OLDEST_DOCKER}, the oldest that is tested"
        verdict.add(
            "runtime", "docker-too-old", message, "Upgrade Docker Engine.", "error" if fails else "warning"
        )
    here = DOCKER_ARCHITECTURES.get(machine["cpu_architecture"], machine["cpu_architecture"])
    for reference, image in docker["images"].items():
        if image["architectures"] and here not in image["architectures"]:
            message = f"{reference} is built for {', '.join(image['architectures'])}, but the CPU is {here}"
            verdict.add("runtime", "cpu-architecture", message, "Pin an image or an index for this CPU.")
    if machine["selinux_enforcing"] and "name=selinux" in docker["security_options"]:
        message = "SELinux confines Docker's containers here, and may deny them the weights or the devices"
        fix = "If it does (ausearch -m avc), give storage.weights the type container_file_t."
        verdict.add("runtime", "selinux", message, fix, "warning")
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


def _check_pythons(verdict: Verdict) -> None:
    for name, answer in verdict.facts["supplies"]["pythons"].items():
        if not version(answer):
            message = f"{name} cannot make a virtual environment: {answer}"
            fix = "Install it (on Debian and Ubuntu, with python3-venv), or name another in engine.python."
            verdict.add("runtime", "python-missing", message, fix)
        elif verdict.engines and version(answer) < version(OLDEST_PYTHON):
            message = f"{name} is Python {answer}, and the engines need {OLDEST_PYTHON} or later"
            verdict.add("runtime", "python-unsupported", message, "Name a newer one in engine.python.")
