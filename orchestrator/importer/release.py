"""Which image and engine version a command stands for."""

import re

from orchestrator import engines
from orchestrator.catalog import Accelerator
from orchestrator.engines.flags import flag_table, is_before, release, versions
from orchestrator.importer.report import ImportReport
from orchestrator.importer.server import ServerCommand
from orchestrator.importer.shell.values import Word, has_gap, shown
from orchestrator.profile.releases import COMMONEST_ARCHITECTURE, default_release, version_in_tag
from orchestrator.spec.addresses import image_name_and_tag


def image_and_version(
    server: ServerCommand,
    image: Word | None,
    version: str | None,
    accelerator: Accelerator | None,
    report: ImportReport,
) -> tuple[str | None, str]:
    title = engines.engine(server.engine).TITLE
    usual = default_release(
        server.engine, accelerator.architecture if accelerator else COMMONEST_ARCHITECTURE
    )
    commonest = usual or default_release(server.engine, COMMONEST_ARCHITECTURE)
    usual_image = usual.image if usual else None
    usual_version = commonest.version if commonest else versions(server.engine)[-1]
    if image and server.container and not server.container.pullable:
        # An image's file is often named after its tag.
        in_name = re.search(r"(?:vllm|sglang)[a-z_-]*?v?([01]\.\d+\.\d+)", image.text.rpartition("/")[2])
        version, image = version or (in_name[1] if in_name else None), None
    if image and not has_gap(image.text):
        _, tag = image_name_and_tag(image.text)
        tagged = version_in_tag(image.text)
        if not (version or tagged):
            is_newest = tag.startswith(("latest", "nightly")) or (not tag and "@" not in image.text)
            version = versions(server.engine)[-1] if is_newest else _version_for_flags(server, usual_version)
            message = f"the image's tag names no version, so the flags are read as {title} {version}'s"
            report.assumed(image.line, message, "Give the real one with --engine-version.")
        return image.text, version or tagged or usual_version
    chosen = version or _version_for_flags(server, usual_version)
    why = (
        f"the value of {shown(image.text)} is not known"
        if image and "/" not in image.text
        else "the command names no image of the engine"
    )
    if usual_image is None:
        report.left_out(server.line, f"{why}, and the catalog has none for this", "Set engine.image.")
        return None, chosen
    if release(chosen) != release(usual_version):
        name, tag = image_name_and_tag(usual_image)
        usual_image = f"{name}:{tag.replace(usual_version, chosen)}"
    fix = "Check engine.image, or give another release with --engine-version."
    report.assumed(server.line, f"{why}, so the server runs in the usual one of {title} {chosen}", fix)
    return usual_image, chosen


def _version_for_flags(server: ServerCommand, usual: str) -> str:
    """The usual version, unless the command has flags that came later."""
    heads = (re.match(r"--([\w-]+)", word.text) for word in server.arguments)
    names = {head[1].replace("_", "-") for head in heads if head}
    later = [
        version for version in versions(server.engine) if not is_before(version, release(usual) or (0, 0, 0))
    ]

    def known(version: str) -> int:
        table = flag_table(server.engine, version)
        return sum(map(table.has, names))

    return max([usual, *later], key=known)
