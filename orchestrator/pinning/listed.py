"""From a listing of files to a pin."""

import json
from collections.abc import Callable
from typing import Any

from orchestrator.profile.lockfile import WeightsOrigin, WeightsPin
from orchestrator.spec.hashes import Hasher
from orchestrator.spec.listing import Files, flaw, needed
from orchestrator.spec.network import untrusted

MAX_CONFIG_BYTES = 32 << 20
# A quantized model's config.json can list 20,000 layers, of which sizing needs none.
MAX_TABLE_ENTRIES = 512


class PinError(Exception):
    """Why something cannot be pinned. `key` is the profile's key to point at, within its section."""

    def __init__(
        self, code: str, message: str, fix: str, key: str = "repo", detail: str | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.fix, self.key, self.detail = code, fix, key, detail


def pin_listing(
    origin: WeightsOrigin, commit: str | None, listed: Files, download: Callable[[str], bytes]
) -> WeightsPin:
    files = {path: listed[path] for path in needed(listed, origin.include)}
    config = None
    # First, since a gated repository lists its files, with masked hashes, and refuses only a download.
    if "config.json" in files and files["config.json"][0] <= MAX_CONFIG_BYTES:
        config = download("config.json")
    elif files and any("*" in checksum for _, checksum in files.values()):
        download(min(files, key=lambda path: files[path][0]))
    require_usable(files, f"the listing of {origin.repo}")
    if config is not None:
        size, checksum = files["config.json"]
        hasher = Hasher(checksum, size)
        hasher.state.update(config)
        if hasher.result() != checksum:
            message = f"the config.json of {origin.repo} does not have the hash that the hub lists"
            raise PinError(
                "corrupt-download", message, "Try again. If it lasts, suspect the mirror or proxy."
            )
    return WeightsPin(origin, commit, files, dimensions(config))


def require_usable(files: Files, what: str) -> None:
    if reason := flaw(files):
        raise PinError(
            "bad-listing", f"{what} cannot be used: {reason}", "Check that this is the right model."
        )
    if not any(path.endswith((".safetensors", ".bin", ".pt", ".pth", ".gguf")) for path in files):
        fix = "Choose a checkpoint in safetensors format, or name the files in model.include."
        raise PinError("bad-listing", f"{what} holds no weights that the engines load", fix)


def dimensions(config: bytes | str | None) -> dict[str, Any] | None:
    try:
        trimmed = _trimmed(json.loads(config)) if config else None
    except (ValueError, RecursionError):
        raise PinError(
            "bad-listing", "the model's config.json is not JSON", "Choose another revision."
        ) from None
    return trimmed if isinstance(trimmed, dict) else None


def _trimmed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: _trimmed(item)
        for key, item in value.items()
        if not (isinstance(item, dict | list) and len(item) > MAX_TABLE_ENTRIES)
    }


def access_error(repo: str | None, endpoint: str, is_gated: bool, has_token: bool, status: int) -> PinError:
    """A hub answers alike for a repository that is private and one that does not exist."""
    if is_gated and status == 403:
        fix = f"Accept its licence at {endpoint}/{repo} as the token's owner, and let the token read it."
        return PinError("gated-repo", f"{repo} is gated, and the token has not been granted access", fix)
    if has_token and status == 401:
        return PinError("gated-repo", f"{endpoint} does not accept the token", "Make a new token.", "token")
    if is_gated:
        fix = f"Accept its licence at {endpoint}/{repo}, and set model.token: {{env: NAME}}."
        return PinError("gated-repo", f"{repo} is gated, and no token was given", fix)
    fix = "Check the name. If it is private, set model.token to a token that may read it."
    return PinError("model-not-found", f"{endpoint} has no repository {repo}, or it is private", fix)


def outage_error(endpoint: str, status: int | None, detail: str) -> PinError:
    if refused := untrusted(endpoint, detail):
        return PinError(*refused, "endpoint", detail)
    if status == 429:
        fix = "Wait a few minutes. A token raises the limit."
        return PinError("hub-unreachable", f"{endpoint} keeps limiting the rate of requests", fix, "endpoint")
    answer = f"answers HTTP {status}" if status else "cannot be reached"
    fix = "Try again later, or set network.proxy, or model.endpoint to a mirror."
    return PinError("hub-unreachable", f"{endpoint} {answer}", fix, "endpoint", None if status else detail)
