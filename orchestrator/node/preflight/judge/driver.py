"""The node's driver against what the engine's build needs."""

from __future__ import annotations

import re

from orchestrator.node.preflight.judge.verdict import Verdict, version

# The driver branch that came with each CUDA release, by the CUDA Toolkit's release notes.
BRANCHES: dict[tuple[int, ...], int] = {
    (11, 8): 520,
    (12, 0): 525,
    (12, 1): 530,
    (12, 2): 535,
    (12, 3): 545,
    (12, 4): 550,
    (12, 5): 555,
    (12, 6): 560,
    (12, 8): 570,
    (12, 9): 575,
    (13, 0): 580,
    (13, 1): 590,
    (13, 2): 595,
    (13, 3): 610,
}
FIRST_OF_MAJOR = {11: 450, 12: 525, 13: 580}
# Data-center branches, on which an image is taken to start until the image itself says. CUDA 13.0's images
# list those before 580.
COMPATIBLE = (535, 550, 565, 570, 575, 580)
OVERRIDE = "If an older one is known to do, state it in preflight.min_driver."


def check(verdict: Verdict) -> None:
    verdict.begin("driver")
    found = verdict.facts["accelerators"]
    driver, stated, recent = found["driver"], verdict.needs["min_driver"], verdict.vendor["recent_driver"]
    if not driver:
        verdict.unknown("driver", f"{found['tool']} does not give the driver's version")
    elif stated:
        if version(driver) < version(stated):
            message = f"driver {driver} is older than preflight.min_driver, {stated}"
            verdict.add("driver", "driver-mismatch", message, "Upgrade the driver.")
    elif verdict.vendor["runs_cuda"]:
        _check_cuda(verdict, driver)
    elif recent is None:
        _cannot_tell(verdict, driver)
    elif version(driver) < version(recent):
        message = f"driver {driver} is older than {recent}, and may be too old for the engine"
        verdict.add("driver", "driver-mismatch", message, f"Upgrade the driver. {OVERRIDE}", "warning")


def _check_cuda(verdict: Verdict, driver: str) -> None:
    engine = verdict.engines[0]
    images = verdict.facts["docker"]["images"] if "docker" in verdict.facts else {}
    image = images.get(engine["container"]["image"]) if engine["container"] else None
    declared = image["env"].get("NVIDIA_REQUIRE_CUDA", "") if image else ""
    match = re.search(r"cuda>=(\d+\.\d+)", declared)
    cuda = match[1] if match else verdict.needs["cuda"]
    branch = version(driver)[0]
    if cuda is None or version(cuda) > max(BRANCHES):
        if cuda is not None or branch < FIRST_OF_MAJOR[max(FIRST_OF_MAJOR)]:
            _cannot_tell(verdict, driver)
        return
    needed = min(first for release, first in BRANCHES.items() if release >= version(cuda))
    if branch >= needed:
        return
    if match:
        # Beside the release, the image lists the older branches that may start it.
        tolerated = f"driver>={branch}," in declared
    elif engine["container"]:
        tolerated = branch in COMPATIBLE
    else:
        tolerated = branch >= FIRST_OF_MAJOR.get(version(cuda)[0], 0)
    message = f"the engine is built for CUDA {cuda}, which needs driver {needed} or later, not {driver}"
    fix = (
        f"Upgrade the driver, or choose a build for an older CUDA, such as a tag ending in -cu129. {OVERRIDE}"
    )
    if tolerated or engine["env"].get("VLLM_ENABLE_CUDA_COMPATIBILITY") == "1":
        message += "; it can start in compatibility mode, where kernels compiled at run time may fail"
        fix += " If vLLM's image finds no usable driver, set engine.env.VLLM_ENABLE_CUDA_COMPATIBILITY to 1."
        verdict.add("driver", "driver-mismatch", message, fix, "warning")
    else:
        verdict.add("driver", "driver-mismatch", message, fix)


def _cannot_tell(verdict: Verdict, driver: str) -> None:
    fix = "State the oldest driver that this build accepts in preflight.min_driver."
    verdict.unknown("driver", f"the node has {driver}, but it is not known what the engine needs", fix)
