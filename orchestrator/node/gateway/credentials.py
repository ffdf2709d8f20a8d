"""The rules for new API keys and certificates, on the operator's machine and in a bundle that runs alone.

They are never applied to what a node already holds, which has to go on serving. No message shows a key.
"""

from __future__ import annotations

import re
from datetime import datetime, timezone
from typing import Iterator, Mapping, NamedTuple
from urllib.parse import urlsplit

from orchestrator.spec import gateway
from orchestrator.spec.deployment import DeploymentSpec, engine_keys, gateway_hosts
from orchestrator.spec.meter import key_name

MIN_KEY_LENGTH = 20
# No space, quote, bracket or any of , ; : | #, which set a label off. An = only as base64's padding.
_KEY = re.compile(r"[A-Za-z0-9._~+/!$%&*?@^-]+={0,2}")
_MAKE_ONE = "Make a key with `echo sk-$(openssl rand -hex 24)`."


class CredentialProblem(NamedTuple):
    code: str
    # The profile key that names the secret.
    setting: str
    message: str
    fix: str


def problems(deployment: DeploymentSpec, values: Mapping[str, str]) -> list[CredentialProblem]:
    """What is wrong with these values of the deployment's secrets, each as the user gave it."""
    found: list[CredentialProblem] = []
    settings = deployment["gateway"]
    # Each engine keeps the same key in a file of its own.
    for file in sorted(engine_keys(deployment) & values.keys())[:1]:
        found += engine_key_problems(values[file].strip())
    if settings and gateway.CLIENT_KEYS in values:
        found += _client_keys("serving.api_key", values[gateway.CLIENT_KEYS])
    found += _named_keys({name: text for file, text in values.items() if (name := key_name(file))})
    if settings and gateway.TLS_CERTIFICATE in values:
        names = settings["names"] or _default_names(deployment, settings)
        found += _certificate(values[gateway.TLS_CERTIFICATE], values.get(gateway.TLS_KEY), names)
    return found


def engine_key_problems(key: str) -> Iterator[CredentialProblem]:
    # SGLang would take a leading dash for a flag.
    if flaw := "a key that starts with a dash" if key.startswith("-") else _flaw(key, among_others=False):
        fix = f"Give the key alone: several keys, and comments, need a gateway. {_MAKE_ONE}"
        yield CredentialProblem("unsafe-key", "serving.api_key", f"serving.api_key has {flaw}", fix)


def _named_keys(texts: Mapping[str, str]) -> Iterator[CredentialProblem]:
    owners: dict[str, str] = {}
    for name, text in texts.items():
        setting = f"gateway.keys.{name}.key"
        yield from _client_keys(setting, text)
        for other in sorted({owners.setdefault(key, name) for key in gateway.listed_keys(text)} - {name}):
            message = f"{other} and {name} have the same key, so the gateway could not tell them apart"
            yield CredentialProblem("unsafe-key", setting, message, f"Give each its own. {_MAKE_ONE}")


def _client_keys(setting: str, text: str) -> Iterator[CredentialProblem]:
    count = len(gateway.listed_keys(text))
    if not count:
        message = f"{setting} holds no key, so the gateway would refuse its clients"
        fix = "Put one key on each line; a line that starts with # is none."
        yield CredentialProblem("gateway-without-key", setting, message, fix)
    for number, line in enumerate(text.split("\n"), 1):
        flaws = (_flaw(key, among_others=count > 1) for key in gateway.listed_keys(line))
        if flaw := next(filter(None, flaws), None):
            fix = f"Write each key alone, and its label after a space and #. {_MAKE_ONE}"
            yield CredentialProblem("unsafe-key", setting, f"line {number} of {setting} has {flaw}", fix)


def _flaw(key: str, among_others: bool) -> str | None:
    if not _KEY.fullmatch(key):
        return "a label, or a character that is no part of a key"
    if len(key.rstrip("=")) < MIN_KEY_LENGTH:
        return f"a label, or a key of fewer than {MIN_KEY_LENGTH} characters, which can be guessed"
    # NAME= is what is left of a line whose key was not set.
    if (among_others or key.endswith("=")) and _reads_as_a_name(key):
        return "a label, or a key that reads as a name"
    return None


def _reads_as_a_name(text: str) -> bool:
    """Whether a key reads like customer-support-eu-1 or CustomerSupport2026, not random characters."""
    return not text.startswith("sk-") and all(map(_is_part_of_a_name, re.findall(r"[A-Za-z0-9]+", text)))


def _is_part_of_a_name(part: str) -> bool:
    """An abbreviation such as k8s or vllm, a number or a date, or words with at most one number."""
    if re.fullmatch(r".{1,3}|[a-z]{4}|[A-Z]{4}|\d{1,8}", part):
        return True
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)
    spoken = "".join(word for word in words if _can_be_spoken(word.lower()))
    is_mostly_words = len(spoken) >= 0.6 * len(part) and len(part) >= 3.5 * len(words)
    return is_mostly_words and len(re.findall(r"\d+", part)) <= 1


def _can_be_spoken(word: str) -> bool:
    """Whether letters make a word: it has vowels, a long one throughout, and is not hexadecimal."""
    needed = len(word) // 4 if len(word) > 12 else 1
    return len(re.findall(r"[aeiouy]", word)) >= needed and not re.search(r"[^aeiouy]{6}|^[a-f]{7}", word)


def _default_names(deployment: DeploymentSpec, settings: gateway.GatewaySpec) -> list[str]:
    hostnames = [deployment["members"][host]["hostname"] for host in gateway_hosts(deployment)]
    return list(dict.fromkeys([urlsplit(settings["endpoint"]).hostname or "", *hostnames]))


def _certificate(text: str, key: str | None, names: list[str]) -> Iterator[CredentialProblem]:
    from orchestrator.node.gateway import certificates

    def problem(message: str, fix: str) -> CredentialProblem:
        return CredentialProblem("gateway-certificate", "gateway.tls.certificate", message, fix)

    how = "Give both in PEM, the server's certificate first, and the key with no passphrase."
    try:
        certificate = certificates.from_pem(text)
    except ValueError:
        yield problem("gateway.tls.certificate is not a certificate", how)
        return
    if key is not None and not certificates.is_pair(text, key):
        yield problem("gateway.tls.certificate and gateway.tls.key are not a certificate and its key", how)
    if lapse := certificate.lapse(datetime.now(timezone.utc)):
        fix = "Give one that is valid now. If this one should be, check this machine's clock."
        yield problem(f"gateway.tls.certificate {lapse}", fix)
    if not any(map(certificate.fits, names)):
        covered = ", ".join(certificate.names) or "no name (it has no subjectAltName)"
        fix = "Give a certificate for the name that clients use, and list that name in gateway.names."
        yield problem(f"gateway.tls.certificate is for {covered}, and not for {' or '.join(names)}", fix)
