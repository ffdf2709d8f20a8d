"""The way out of the site."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from orchestrator.profile.schema.base import OneOrMore, Secret, Section, Text, problem
from orchestrator.spec.network import PROXY_URL

_HOST = r"([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?"


def _proxy(value: Any) -> Any:
    if isinstance(value, str) and "@" in value:
        fix = "Put the whole address in a secret, {env: NAME} or {file: PATH}, and change a shared password."
        raise problem("holds a login", fix, "literal-secret")
    if isinstance(value, str) and not re.fullmatch(PROXY_URL, value, re.ASCII):
        fix = "Write http://HOST:PORT, which carries HTTPS too, or {env: NAME} for a variable that holds it."
        raise problem(f"is not an HTTP proxy's address: {value!r}", fix)
    return value


def _hosts(value: Any) -> Any:
    """Accept a list of hosts as one text too, as the no_proxy variable is written."""
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _exempt(value: str) -> str:
    if not re.fullmatch(rf"(\*\.)?{_HOST}", value, re.ASCII):
        fix = "Name each host, or its domain. The hubs' clients do not all read networks or patterns."
        raise problem(f"is not a host or a domain: {value!r}", fix)
    return value.removeprefix("*")


def _registry(value: str) -> str:
    if not re.fullmatch(_HOST, value, re.ASCII):
        raise problem("is not a registry's name", "Write it as an image's name starts, such as docker.io.")
    return "docker.io" if value in ("index.docker.io", "registry-1.docker.io") else value


def _registry_url(value: str) -> str:
    if not re.fullmatch(rf"https?://{_HOST}(/[\w.-]+)*/?", value, re.ASCII):
        fix = "Write https://HOST or http://HOST:PORT, with no login. A path is put before each image's name."
        raise problem("is not a registry's address", fix)
    return value.rstrip("/")


class Network(Section):
    proxy: Annotated[str | Secret | None, BeforeValidator(_proxy)] = None
    """The HTTP proxy for `lock` and the nodes' downloads. With a password, a secret with its URL."""
    no_proxy: Annotated[
        list[Annotated[str, AfterValidator(_exempt)]], OneOrMore, BeforeValidator(_hosts)
    ] = []
    """The hosts and domains that are reached without the proxy."""
    ca: Text | None = None
    """A local PEM file with a private authority's certificates, which those downloads trust too."""
    registries: dict[
        Annotated[str, AfterValidator(_registry)], Annotated[str, AfterValidator(_registry_url)]
    ] = {}
    """Where `lock` asks for a registry's images, by its name: a mirror's URL, or its own over plain HTTP."""
