"""ModelScope and its mirrors."""

import time

from modelscope_hub import HubApi, errors
from requests import RequestException

from orchestrator.pinning.listed import PinError, access_error, outage_error
from orchestrator.pinning.traits import pin_listing
from orchestrator.pinning.web import session_for
from orchestrator.profile.lockfile import WeightsOrigin, WeightsPin
from orchestrator.profile.schema.model import COMMIT

RETRY_SECONDS = (1, 2, 4, 8)


def pin(origin: WeightsOrigin, revision: str, endpoint: str, token: str | None) -> WeightsPin:
    assert origin.repo
    repo = origin.repo
    # An empty token keeps the client from sending the operator's own to a mirror.
    api = HubApi(endpoint=endpoint, token=token or "")
    try:
        commit = _commit(endpoint, repo, revision, token)
        revision = commit or revision
        listed = {
            entry.path: (entry.size, f"sha256:{entry.sha256}")
            for entry in api.list_repo_files(repo, "model", revision=revision)
            if entry.type != "tree"
        }
        if not listed:
            message = f"{repo} has no files at revision {revision}"
            raise PinError("model-not-found", message, "Check the branch or tag.", "revision")
        return pin_listing(origin, commit, listed, lambda path: _download(api, repo, revision, path))
    except errors.APIError as error:
        status = error.status_code
        if status in (401, 403, 404):
            is_gated = status != 404
            raise access_error(repo, endpoint, is_gated, bool(token), status if token else 401) from None
        raise outage_error(endpoint, status, str(error)) from None
    except (ValueError, AttributeError, LookupError, TypeError):
        message = f"{endpoint} does not answer as ModelScope does"
        raise PinError("bad-listing", message, "Check model.endpoint and model.hub.", "endpoint") from None
    except (errors.HubError, RequestException) as error:
        raise outage_error(endpoint, None, str(error)) from None


def _commit(endpoint: str, repo: str, revision: str, token: str | None) -> str | None:
    """The latest commit of a branch or tag. None from a mirror that lists none, where hashes alone pin."""
    if COMMIT.fullmatch(revision):
        return revision
    # modelscope-hub has no call for this. It is the request of list_repo_commits in the modelscope package.
    page = {"Ref": revision, "PageNumber": "1", "PageSize": "1"}
    login = {"Authorization": f"Bearer {token}", "Cookie": f"m_session_id={token}"} if token else {}
    with session_for(endpoint) as session:
        response = session.get(f"{endpoint}/api/v1/models/{repo}/commits", params=page, headers=login)
    if response.status_code == 429 or response.status_code >= 500:
        raise outage_error(endpoint, response.status_code, "")
    # The listing that follows says what is wrong with a name or a token.
    commits = (response.json().get("Data") or {}).get("Commit") if response.ok else None
    return str(commits[0]["Id"]) if commits and COMMIT.fullmatch(commits[0]["Id"]) else None


def _download(api: HubApi, repo: str, revision: str, path: str) -> bytes:
    """Fetch a file, with retries: the client tries a listing again by itself, but not a stream."""
    pauses = list(RETRY_SECONDS)
    while True:
        try:
            return api.legacy.download_stream(repo, "model", path, revision).content
        except errors.HubError as error:
            if not error.retryable or not pauses:
                raise
            pause = pauses.pop(0)
            time.sleep(min(getattr(error, "retry_after", None) or pause, 300))
