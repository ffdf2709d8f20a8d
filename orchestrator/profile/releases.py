"""The engine's version and image, for a profile that leaves them out."""

import re

from orchestrator.profile.lockfile import EngineRelease, Lock
from orchestrator.profile.merge import put
from orchestrator.profile.schema.hardware import accelerator_id, architecture_name
from orchestrator.profile.source import Value
from orchestrator.resources import catalog_file
from orchestrator.spec.addresses import image_name_and_tag

# Assumed for an accelerator that the catalog lacks and the profile does not describe.
COMMONEST_ARCHITECTURE = "9.0"
# v0.27.1, v0.5.23-cu130, or a vendor's rocm7.0_vllm_0.11.2_2025. A tag such as 25.09 is a date.
_TAG_VERSION = re.compile(r"(?:^|vllm[_-]?|sglang[_-]?)v?([01]\.\d+\.\d+(?:rc\d+|\.post\d+)?)")


def default_release(engine: str, architecture: str) -> EngineRelease | None:
    """The catalog's default release, for an accelerator's architecture or else for its vendor."""
    parts, releases = (
        catalog_file("accelerators.yaml"),
        catalog_file("engines.yaml")["engines"].get(engine, {}),
    )
    platform = parts["families"].get(parts["architectures"].get(architecture), {}).get("platform")
    found = releases.get(architecture) or releases.get(platform)
    return EngineRelease(**found) if found else None


def version_in_tag(image: str) -> str | None:
    tagged = _TAG_VERSION.search(image_name_and_tag(image)[1])
    return tagged[1] if tagged else None


def with_release(tree: Value, lock: Lock | None) -> tuple[Value, dict[str, EngineRelease]]:
    """Fill in engine.version and engine.image. Also gives the default that was used, for the lock.

    What cannot be told stays out, and is reported as a missing key.
    """
    version, image = _text(tree, "engine", "version"), _text(tree, "engine", "image")
    engine, engine_section = (_text(tree, "engine", "name") or "vllm").lower(), tree.nearest(("engine",))[0]
    if (version and image) or not isinstance(engine_section.data, dict):
        return tree, {}
    used: dict[str, EngineRelease] = {}
    if (_text(tree, "engine", "runtime") or "").lower() == "process":
        packages = str(tree.nearest(("engine", "packages"))[0].plain())
        pinned = re.search(rf"(?<![\w-]){re.escape(engine)}(?:-cpu|\[[\w,]*\])?==([\w.]+)", packages)
        found = {"version": pinned and pinned[1]}
    elif image:
        found = {"version": version_in_tag(image)}
    else:
        key = f"{engine} {_architecture(tree)}"
        default = (lock and lock.defaults.get(key)) or default_release(engine, _architecture(tree))
        # Only `import` may guess at the name of an image that has to be built.
        used = {key: default} if default and not default.image.startswith("localhost/") else {}
        found = {"version": used[key].version, "image": _image_of(used[key], version)} if used else {}
        # With no image, the error should be about that, and not about the version.
        found = found or {"version": "unknown"}
    for name, text in found.items():
        if text and not tree.has(("engine", name)):
            tree = put(tree, ("engine", name), Value(text, engine_section.position))
    return tree, used


def _image_of(default: EngineRelease, version: str | None) -> str | None:
    """Another release's image is named only where the maker's tags are plain versions."""
    if version in (None, default.version):
        return default.image
    name, tag = image_name_and_tag(default.image)
    is_plain = tag == f"v{default.version}" and re.fullmatch(r"\d+\.\d+\.\d+", str(version))
    return f"{name}:v{version}" if is_plain else None


def _architecture(tree: Value) -> str:
    known = catalog_file("accelerators.yaml")["accelerators"].get(
        accelerator_id(_text(tree, "hardware", "accelerator"))
    )
    stated = (_text(tree, "hardware", "architecture") or COMMONEST_ARCHITECTURE).strip()
    return str(known["architecture"] if known else architecture_name(stated))


def _text(tree: Value, *key: str) -> str | None:
    value, is_set = tree.nearest(key)
    return str(value.data) if is_set and isinstance(value.data, str) else None
