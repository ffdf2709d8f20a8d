"""A tag's digest, straight from the registry. No Docker engine is needed."""

import re
from collections.abc import Mapping
from contextlib import closing
from urllib.parse import urlsplit

import requests
from docker import auth, errors
from docker.credentials.errors import StoreError
from oras.auth import get_auth_backend

from orchestrator.pinning.listed import PinError
from orchestrator.pinning.web import session_for
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import DIGEST
from orchestrator.remote import secrets
from orchestrator.resolve.checkpoints import login_registry
from orchestrator.spec.addresses import image_name_and_tag
from orchestrator.spec.containers import registry_of
from orchestrator.spec.hashes import sha256_of
from orchestrator.spec.network import untrusted

# Indexes first, so that one digest serves amd64 and arm64.
MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
Login = tuple[str, str]


class Repository:
    """An image's repository at its registry, or where `registries` (network.registries) says to ask."""

    def __init__(self, reference: str, login: Login | None, registries: Mapping[str, str]) -> None:
        """Without `login`, and at a mirror, it uses what `docker login` has stored for that host."""
        repository, tag = image_name_and_tag(reference)
        try:
            self.registry, name = auth.resolve_repository_name(repository)
        except errors.InvalidRepository as error:
            raise PinError("invalid-value", str(error), "Correct the image's name.") from None
        self.reference = reference
        self.tag = tag or "latest"
        self.host = self.registry
        # Plain HTTP on loopback, as Docker does.
        is_local = re.fullmatch(r"(localhost|127\.[\d.]+)(:\d+)?", self.registry)
        usual = f"{'http' if is_local else 'https'}://{self.registry}"
        if self.registry == auth.INDEX_NAME:
            usual, name = "https://registry-1.docker.io", name if "/" in name else f"library/{name}"
        place = urlsplit(registries.get(self.registry, usual))
        if place.netloc != urlsplit(usual).netloc:
            self.host, login = place.netloc, None
        self.url = f"{place.scheme}://{place.netloc}/v2{place.path}/{name}"
        self._session, self._login = session_for(self.url), login
        self._granted: dict[str, str] = {}

    def request(
        self, method: str, path: str, headers: Mapping[str, str], stream: bool = False
    ) -> requests.Response:
        """Ask for a path such as manifests/NAME, with a login if that is wanted. A failure is a PinError."""

        def send() -> requests.Response:
            both = {**headers, **self._granted}
            return self._session.request(method, f"{self.url}/{path}", headers=both, stream=stream)

        try:
            response = send()
            if response.status_code == 401:
                self._login = self._login or _stored_login(self.host)
                self._granted = _login_headers(self._session, response, self._login)
                response = send()
        except requests.RequestException as error:
            raise self._unreachable(error) from None
        if not response.ok:
            raise self.refusal(response.status_code)
        return response

    def close(self) -> None:
        self._session.close()

    def refusal(self, status: int) -> PinError:
        if status in (401, 403):
            who = f"the login of {self._login[0]}" if self._login else "a request with no login"
            fix = f"Check the name. Then run `docker login {self.host}`, or set storage.registry_login."
            return PinError("registry-auth", f"{self.host} refuses {self.reference} to {who}", fix)
        if status == 404:
            message = f"{self.host} has no image {self.reference}"
            return PinError("image-not-found", message, "Check the name and the tag.")
        answer = "does not answer as a registry does" if status < 400 else f"answers HTTP {status}"
        return PinError(
            "registry-unreachable", f"{self.host} {answer}", "Check the name, or try again later."
        )

    def _unreachable(self, error: requests.RequestException) -> PinError:
        said = str(error)
        if refused := untrusted(self.host, said):
            return PinError(*refused, detail=said)
        if isinstance(error, requests.exceptions.InvalidSchema):
            message, said = f"{self.host} leads from HTTPS to plain HTTP, which is not followed", ""
            fix = "Give the registry an https address for its token service and its redirects."
        # OpenSSL's names for an answer that is not TLS.
        elif re.search("WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE|record layer failure", said):
            message = f"{self.host} does not speak HTTPS"
            setting = f'{{"{self.registry}": "http://{self.host}"}}'
            fix = f"To use plain HTTP, which sends any login in the clear, set network.registries: {setting}."
        else:
            message = f"{self.host} cannot be reached"
            fix = "Check the name. Set network.proxy, or a mirror or an http address in network.registries."
        fix += " An image named with its @sha256: digest needs no answer."
        return PinError("registry-unreachable", message, fix, detail=said or None)


def digest(reference: str, login: Login | None, registries: Mapping[str, str]) -> str:
    headers = {"Accept": ", ".join(MANIFEST_TYPES)}
    with closing(Repository(reference, login, registries)) as repository:
        manifest = f"manifests/{repository.tag}"
        # Docker Hub counts a GET against the account's pulls, and a HEAD not.
        named = repository.request("HEAD", manifest, headers).headers.get("Docker-Content-Digest", "")
        if DIGEST.fullmatch(named):
            return named
        response = repository.request("GET", manifest, headers)
        if not response.headers.get("Content-Type", "").startswith(MANIFEST_TYPES):
            raise repository.refusal(response.status_code)
        return sha256_of(response.content)


def tags(reference: str, login: Login | None, registries: Mapping[str, str]) -> list[str]:
    """All the tags of an image's repository, page by page."""
    found: list[str] = []
    query = "n=1000"
    with closing(Repository(reference, login, registries)) as repository:
        while query:
            response = repository.request("GET", f"tags/list?{query}", {})
            try:
                found += response.json()["tags"] or []
            except (ValueError, KeyError):
                raise repository.refusal(response.status_code) from None
            query = urlsplit(response.links.get("next", {}).get("url", "")).query
    return found


def login_for(loaded: LoadedProfile, reference: str) -> Login | None:
    """storage.registry_login, which is for one registry alone."""
    login = loaded.profile.storage.registry_login
    if not login or registry_of(reference) != login_registry(loaded):
        return None
    password = secrets.value(loaded, ("storage", "registry_login", "password"))
    return (login.user, password) if password else None


def _stored_login(registry: str) -> Login | None:
    try:
        entry = auth.load_config().resolve_authconfig(registry) or {}
    except (errors.DockerException, StoreError, ValueError) as error:
        fix = f"Run `docker login {registry}` again, or set storage.registry_login."
        raise PinError(
            "registry-auth", "Docker's stored credentials cannot be read", fix, detail=str(error)
        ) from None
    user, password = (entry.get(key) or entry.get(key.title()) for key in ("username", "password"))
    return (user, password) if user and password else None


def _login_headers(
    session: requests.Session, challenge: requests.Response, login: Login | None
) -> dict[str, str]:
    """The headers that answer a 401. oras's own do_request would retry a dead registry for two minutes."""
    scheme = challenge.headers.get("Www-Authenticate", "").lower().partition(" ")[0]
    if scheme != "bearer" and not login:
        return {}
    backend = get_auth_backend("token" if scheme == "bearer" else "basic", session)
    if login:
        backend.set_basic_auth(*login)
    return dict(backend.authenticate_request(challenge, {})[0])
