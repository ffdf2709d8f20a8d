"""The errors of pinning: a listing that cannot be used, and a hub that refuses or does not answer."""

from orchestrator.spec.listing import Files, flaw
from orchestrator.spec.network import untrusted
from orchestrator.spec.staging import has_weights


class PinError(Exception):
    """Why something cannot be pinned. `key` is the profile's key to point at, within its section."""

    def __init__(
        self, code: str, message: str, fix: str, key: str = "repo", detail: str | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.fix, self.key, self.detail = code, fix, key, detail


def require_usable(files: Files, what: str) -> None:
    if reason := flaw(files):
        raise PinError(
            "bad-listing", f"{what} cannot be used: {reason}", "Check that this is the right model."
        )
    if not has_weights(files):
        fix = "Choose a checkpoint in safetensors format, or name the files in model.include."
        raise PinError("bad-listing", f"{what} holds no weights that the engines load", fix)


def access_error(repo: str | None, endpoint: str, is_gated: bool, has_token: bool, status: int) -> PinError:
    """The error for a refused repository. A hub answers alike for a private and a missing one."""
    if is_gated and status == 403:
        fix = f"Accept its licence at {endpoint}/{repo} as the token's owner, and let the token read it."
        return PinError("gated-repo", f"{repo} is gated, and the token has not been granted access", fix)
    if has_token and status == 401:
        return PinError("gated-repo", f"{endpoint} does not accept the token", "Make a new token.", "token")
    if is_gated:
        fix = f"Accept its licence at {endpoint}/{repo}, and set model.token: {{env: NAME}}."
        return PinError("gated-repo", f"{repo} is gated, and no token was given", fix)
    if status == 403:
        fix = "Check the name, that model.token may read it, and that no proxy or mirror blocks it."
        return PinError("model-not-found", f"{endpoint} refuses {repo} (HTTP 403)", fix)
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
