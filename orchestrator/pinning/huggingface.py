"""Hugging Face and its mirrors. The client's own back-off handles 429 and 5xx, and follows the pages."""

import logging
from dataclasses import replace
from urllib.parse import quote

from huggingface_hub import HfApi, RepoFile, constants, errors, get_token, hf_hub_url, set_client_factory
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff, httpx  # type: ignore[attr-defined]

from orchestrator.pinning.listed import PinError, access_error, outage_error
from orchestrator.pinning.traits import pin_listing
from orchestrator.pinning.web import TIMEOUT_SECONDS
from orchestrator.profile.lockfile import WeightsOrigin, WeightsPin
from orchestrator.profile.schema.model import COMMIT
from orchestrator.resolve.checkpoints import ENDPOINTS


def token_for(endpoint: str | None, token: str | None) -> str | None:
    """The profile's token. Else the operator's own login, which is for the hub alone, never for a mirror."""
    return token or (get_token() if endpoint == ENDPOINTS["huggingface"] else None)


def pin(origin: WeightsOrigin, revision: str, endpoint: str, token: str | None) -> WeightsPin:
    assert origin.repo
    repo = origin.repo
    token = token_for(endpoint, token)
    set_client_factory(_client)
    # With telemetry, the client calls huggingface.co even when it is to use a mirror.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)

    def get(url: str) -> httpx.Response:
        headers = build_hf_headers(token=token or False)
        response = http_backoff("GET", url, headers=headers, retry_on_exceptions=httpx.RemoteProtocolError)
        hf_raise_for_status(response)
        return response

    try:
        about = get(f"{endpoint}/api/models/{repo}/revision/{quote(revision, safe='')}").json()
        commit = about["sha"]
        if not COMMIT.fullmatch(commit) or (COMMIT.fullmatch(revision) and commit != revision):
            message = f"{endpoint} answers for {revision} with {commit!r}"
            raise PinError("bad-listing", message, "Use a mirror that keeps the hub's commits.", "endpoint")
        listed = {
            entry.path: (entry.size, f"sha256:{entry.lfs.sha256}" if entry.lfs else f"git:{entry.blob_id}")
            for entry in HfApi(endpoint, token=token or False).list_repo_tree(
                repo, revision=commit, recursive=True
            )
            if isinstance(entry, RepoFile)
        }
        pinned = pin_listing(
            origin,
            commit,
            listed,
            lambda path: get(hf_hub_url(repo, path, revision=commit, endpoint=endpoint)).content,
        )
        return replace(pinned, needs_token=bool(about.get("gated") or about.get("private")))
    except errors.RevisionNotFoundError:
        fix = "Copy the commit, branch or tag from the repository's page."
        raise PinError("model-not-found", f"{repo} has no revision {revision}", fix, "revision") from None
    except (errors.HfHubHTTPError, httpx.HTTPStatusError) as error:
        status = error.response.status_code
        if status in (401, 403, 404):
            is_gated = isinstance(error, errors.GatedRepoError)
            raise access_error(repo, endpoint, is_gated, bool(token), status) from None
        raise outage_error(endpoint, status, str(error)) from None
    except httpx.HTTPError as error:
        raise outage_error(endpoint, None, repr(error.__cause__ or error)) from None
    except (ValueError, KeyError, TypeError):
        message = f"{endpoint} does not answer as a Hugging Face hub does"
        raise PinError("bad-listing", message, "Check model.endpoint and model.hub.", "endpoint") from None


def _client() -> httpx.Client:
    """An HTTP client with a timeout. The library asks for a listing with none, so a hook overrides it."""

    def limit(request: httpx.Request) -> None:
        request.extensions["timeout"] = httpx.Timeout(TIMEOUT_SECONDS).as_dict()

    return httpx.Client(follow_redirects=True, event_hooks={"request": [limit]})
