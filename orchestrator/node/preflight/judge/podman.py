"""Whether Podman can run the servers, keep them running, and give them their GPUs."""

from __future__ import annotations

from orchestrator.node.preflight.judge.verdict import Verdict, listed, version
from orchestrator.spec.containers import CDI_GPU, PODMAN

OLDEST_PODMAN = "4.3"
# Podman 4 passes over a specification of this version, and then knows none of its devices.
TOO_NEW_FOR_PODMAN_4 = (0, 7)
_GENERATE = "nvidia-ctk cdi generate --output="


def check(verdict: Verdict) -> None:
    podman = verdict.facts["docker"]
    if podman["state"] == "missing":
        fix = "Install Podman, or set engine.runtime to docker or process."
        verdict.add("runtime", "podman-missing", "Podman is not installed", fix)
    elif podman["state"] != "read":
        verdict.add("runtime", "podman-down", f"Podman does not work ({podman['reason']})", PODMAN.revive)
    elif version(podman["version"]) < version(OLDEST_PODMAN):
        message = f"Podman {podman['version']} is older than {OLDEST_PODMAN}, the oldest that is supported"
        verdict.add("runtime", "podman-too-old", message, "Upgrade Podman.")
    else:
        _check_cdi(verdict)
        if podman.get("lacks_subordinate_ids"):
            message = "this account has no subordinate ids, without which Podman cannot unpack an image"
            fix = "Give it a range in /etc/subuid and /etc/subgid, and run `podman system migrate`."
            verdict.add("runtime", "podman-unsupported", message, f"{fix} Or set ssh.become: true.")


def check_reboot(verdict: Verdict) -> None:
    """Report that systemd keeps no units for this account. Podman has no daemon to do that job."""
    machine = verdict.facts["machine"]
    if not machine["has_systemd"]:
        message = "after a reboot, nothing starts Podman's containers: the node has no systemd"
        verdict.add("runtime", "no-wait-at-boot", message, "Run `m3deploy apply` after a reboot.", "warning")
    else:
        message = "this account does not linger, so systemd would end its containers when it logs out"
        fix = "Run `loginctl enable-linger` as that account, or set ssh.become: true."
        verdict.add("runtime", "podman-unsupported", message, fix)


def _check_cdi(verdict: Verdict) -> None:
    podman = verdict.facts["docker"]
    lacking = {
        gpu for server in verdict.engines if server["container"] for gpu in server["container"]["gpus"]
    }
    passed_over = None
    for described in reversed(podman.get("cdi", [])):
        if lacking.isdisjoint(described["names"]):
            continue
        if version(podman["version"]) < (5,) and version(described["version"]) >= TOO_NEW_FOR_PODMAN_4:
            passed_over = described
            continue
        lacking -= set(described["names"])
        if described["absent"]:
            message = f"{described['file']} names {described['absent'][0]}, which the node does not have"
            fix = f"Describe the GPUs again, as after any change of driver: {_GENERATE}{described['file']}"
            verdict.add("runtime", "device-access", message, fix)
    if lacking and passed_over:
        message = (
            f"Podman {podman['version']} cannot read {passed_over['file']}, "
            f"which is of CDI version {passed_over['version']}"
        )
        fix = "Upgrade Podman, or write that file with nvidia-container-toolkit 1.18."
        verdict.add("runtime", "device-access", message, fix)
    elif lacking:
        devices = listed("device", (f"{CDI_GPU}={gpu}" for gpu in sorted(lacking, key=int)))
        message = f"Podman cannot give containers the GPUs: no CDI file that it can read has the {devices}"
        fix = f"Install nvidia-container-toolkit, and run as root: {_GENERATE}/etc/cdi/nvidia.yaml"
        verdict.add("runtime", "device-access", message, fix)
