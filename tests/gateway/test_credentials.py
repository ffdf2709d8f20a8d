"""Which keys and certificates may go to the nodes."""

import base64
import contextlib
import random
import ssl
import string
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from orchestrator.findings import Refusal
from orchestrator.node.gateway import certificates, credentials
from orchestrator.node.ops import site_secrets
from orchestrator.node.system.files import write_file
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.build import resolve
from orchestrator.rollout.keys import Secrets
from tests.gateway.rig import loaded, node_of
from tests.lab.gateway import certificate

KEY = "sk-3f1c0b9a77d2e4856c10"
OWN = {"certificate": {"env": "CERTIFICATE"}, "key": {"env": "TLS_KEY"}}
ENGINES = {
    "vllm": {"gateway": None},
    "sglang": {
        "gateway": None,
        "engine": {"name": "sglang", "version": "1.0.1", "packages": ["sglang==1.0.1"]},
    },
}
LONG_LABELS = [
    "customer-support-search-team",
    "CustomerSupportSearchTeam",
    "CustomerSupportTeam2026EU",
    "customersupportsearchteam",
    "SEARCH_TEAM_PRODUCTION_API_KEY",
    "team-ml-eu-west-1-prod-2026",
    "vllm-k8s-nightly-batch-20261230",
    "alice.smith@research.example.com",
    "rnd/ml-platform/staging01",
    "team42-search-backend-v2",
]


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    return resolve(loaded(tmp_path_factory.mktemp("profile"))).spec


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """What `plan` and `apply` say of these variables, before they ask any node."""

    def refusal(variables, **changes):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        profile = loaded(tmp_path, **changes)
        try:
            Secrets(Cluster(profile, resolve(profile)))
        except Refusal as refused:
            return refused.findings
        return []

    return refusal


@pytest.mark.parametrize(
    "line",
    [
        *(f"search{mark}{KEY}" for mark in (": ", ":", "=", " = ", ",", ", ", " ", "\t", ";", "|")),
        *(f"{KEY}{mark}search" for mark in (",", " ", "#", "=", ":", "\u00a0")),
        f"export KEY={KEY}",
        f'"{KEY}"',
        f"- {KEY}",
        "search",
        KEY[:19],
        KEY[:18] + "==",
    ],
)
def test_a_label_or_a_short_key_is_refused_by_its_line_and_never_shown(deployment, line):
    (problem,) = credentials.problems(deployment, {"api-key": f"\n# teams\r\n{KEY}0 # batch\n{line}\n"})
    assert (problem.code, problem.message[:7]) == ("unsafe-key", "line 4 ")
    assert KEY[3:9] not in str(problem) and "search" not in str(problem)


@pytest.mark.parametrize("label", LONG_LABELS)
def test_a_long_label_is_no_key_either(deployment, label):
    for text in f"{label},{KEY}", f"{KEY},{label}", f"{label}\n{KEY}", f"{label}={KEY}", f"{label}=":
        assert [it.code for it in credentials.problems(deployment, {"api-key": text})] == ["unsafe-key"]


def test_keys_as_the_usual_tools_make_them_are_accepted(deployment):
    chance = random.Random(11)
    for _ in range(200):
        keys = [
            chance.randbytes(16).hex(),
            base64.b64encode(chance.randbytes(chance.randrange(24, 34))).decode(),
            base64.urlsafe_b64encode(chance.randbytes(32)).decode().rstrip("="),
            str(uuid.UUID(bytes=chance.randbytes(16), version=4)),
            "".join(chance.choices(string.ascii_letters + string.digits, k=32)),
            "sk-search-" + chance.randbytes(6).hex(),
        ]
        text = chance.choice([",", ", ", "\n", "  # a team, or: two\r\n"]).join(keys)
        assert credentials.problems(deployment, {"api-key": text}) == [], text


def test_the_operator_is_told_at_the_setting(refusal):
    (finding,) = refusal({"KEYS": f"{KEY}\nsearch,{KEY}"})
    assert finding.message.startswith("line 2 of serving.api_key") and finding.file.endswith("demo.yaml")
    assert [it.code for it in refusal({"KEYS": "# nobody yet"})] == ["gateway-without-key"]


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_takes_one_long_key(refusal, engine):
    for text in "short", f"KEY={KEY}", f"search: {KEY}", f"search,{KEY}", f"{KEY}\n{KEY}", f"-{KEY}":
        assert [it.code for it in refusal({"KEYS": text}, **ENGINES[engine])] == ["unsafe-key"]
    assert refusal({"KEYS": f"{KEY}==\n"}, **ENGINES[engine]) == []


@pytest.mark.parametrize(
    ("made", "names", "words"),
    [
        ({"days": (-30, -1)}, ["localhost"], "expired on"),
        ({"days": (1, 30)}, ["localhost"], "is not valid before"),
        ({}, ["llm.example.com", "b"], "is for localhost, 127.0.0.1, and not for llm.example.com or b"),
        ({}, [], "and not for node"),
        ({"names": []}, ["localhost"], "no subjectAltName"),
        ({"names": ["node"]}, [], None),
        ({"names": ["*.Example.com"], "days": (-1, 20_000)}, ["other", "llm.example.com"], None),
    ],
)
def test_a_certificate_has_to_be_valid_now_and_for_a_name(refusal, made, names, words):
    pair = certificate(**made)
    found = refusal({"CERTIFICATE": pair.public, "TLS_KEY": pair.key}, gateway={"tls": OWN, "names": names})
    assert [(it.code, words in it.message) for it in found] == (
        [("gateway-certificate", True)] if words else []
    )


def test_a_certificate_has_to_be_one_and_to_belong_to_its_key(refusal):
    good, other, settings = certificate(), certificate(), {"tls": OWN, "names": "localhost"}
    for public, key in (good.public, other.key), (good.key, good.public), (good.public, "x" * 100_000):
        (finding,) = refusal({"CERTIFICATE": public, "TLS_KEY": key}, gateway=settings)
        assert finding.code == "gateway-certificate"
    both = good.key + good.public + other.public
    assert refusal({"CERTIFICATE": both, "TLS_KEY": both}, gateway=settings) == []


def test_the_bundle_checks_half_a_pair_against_the_nodes_half(tmp_path):
    node = node_of(resolve(loaded(tmp_path, gateway={"tls": OWN, "names": "localhost"})), tmp_path / "state")
    held, expired = certificate(), certificate(days=(-9, -1))
    write_file(node.folder / "secrets/tls-certificate", held.public)
    assert site_secrets.refusals(node, {"tls-certificate": False, "tls-key": held.key}, True) == []
    assert (
        "its key" in site_secrets.refusals(node, {"tls-certificate": False, "tls-key": expired.key}, True)[0]
    )
    write_file(node.folder / "secrets/tls-certificate", expired.public)
    assert site_secrets.refusals(node, {"api-key": KEY}, False) == []


def test_the_bundle_refuses_an_empty_secret_and_one_that_is_not_set(tmp_path):
    node = node_of(resolve(loaded(tmp_path)), tmp_path / "state")
    assert "is not set" in site_secrets.refusals(node, {"api-key": False}, keep_unset=False)[0]
    assert site_secrets.refusals(node, {"api-key": False}, keep_unset=True) == []
    assert "is empty" in site_secrets.refusals(node, {"api-key": " \n"}, keep_unset=True)[0]


def test_names_fit_as_for_a_client():
    read = certificates.from_pem(certificate(names=["*.example.com", "llm", "10.0.0.1", "fd00::1"]).public)
    tried = ["A.example.com", "llm", "10.0.0.1", "fd00:0::1", "example.com", "a.b.example.com", "10.0.0.2"]
    assert list(filter(read.fits, tried)) == tried[:4]


def test_the_parser_agrees_with_cryptography_and_survives_damage():
    chance = random.Random(3)
    for days in (-20_000, -15_000), (-1, 90), (0, 20_000):
        text = certificate(days=days, names=[f"n{number}.example.com" for number in range(30)]).public
        theirs = x509.load_pem_x509_certificate(text.encode())
        names = theirs.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        expected = theirs.not_valid_before_utc, theirs.not_valid_after_utc, [name.value for name in names]
        assert certificates.from_pem(text) == expected
        for _ in range(200):
            damaged = bytearray(ssl.PEM_cert_to_DER_cert(text))
            damaged[chance.randrange(300)] = chance.randrange(256)
            with contextlib.suppress(ValueError):
                certificates.from_der(bytes(damaged))


@pytest.mark.parametrize(
    ("life", "left", "soon"), [(90, 15, False), (90, 13, True), (6, 3, False), (6, 1, True)]
)
def test_the_warning_comes_shortly_before_the_end(life, left, soon):
    now = datetime.now(UTC)
    end = now + timedelta(left)
    assert certificates.Certificate(end - timedelta(life), end, []).expires_soon(now) == soon
