"""With no settings, an engine fetches nothing, answers no web page, and keeps its ranks on loopback."""

import pytest

from orchestrator import checks, engines
from orchestrator.engines.flags import versions
from tests.checks.cases import other
from tests.engines.support import OTHER_MODEL, bundled, findings, flags, load, rendered, servers

KEYED = {"api_key": {"env": "KEY"}}
TEXT_MODEL = {"repo": "MiniMaxAI/MiniMax-M2.7"}
RUST = {"VLLM_USE_RUST_FRONTEND": "1"}
GUARDS = ("open-media", "exposed-routes")


def refusals(found):
    return [finding.code for finding in found if finding.code in GUARDS and finding.severity == "error"]


def test_every_bundled_profile_is_closed():
    for name, loaded in bundled().items():
        for server in servers(loaded):
            given, env = flags(server), server["env"]
            # To the engines, an empty list would mean every host.
            assert given["allowed-media-domains"] == "none.invalid", name
            if loaded.profile.engine.name == "vllm":
                assert (given["allowed-origins"], env["VLLM_MEDIA_URL_ALLOW_REDIRECTS"]) == ("[]", "0"), name
            else:
                assert "no-allow-local-media-files" in given, name
            interfaces = {value for variable, value in env.items() if variable.endswith("_IFNAME")}
            assert interfaces == {"@{fabric_interface}" if server["group"] else "lo"}, name


@pytest.mark.parametrize(
    ("accelerator", "library"),
    [("h200", "NCCL"), ("mi300x", "NCCL"), ("ascend-910b", "HCCL"), ("mlu590", "CNCL")],
)
@pytest.mark.parametrize("name", engines.NAMES)
def test_the_ranks_of_one_node_meet_on_loopback(name, accelerator, library):
    [server] = servers(load(name, hardware={"accelerator": accelerator}))
    assert server["env"]["GLOO_SOCKET_IFNAME"] == server["env"][f"{library}_SOCKET_IFNAME"] == "lo"


@pytest.mark.parametrize(
    ("changes", "codes"),
    [
        ({"name": "sglang", "version": "0.5.23"}, ["open-media"]),
        ({"name": "sglang", "version": "0.6.0", "serving": {"media_hosts": "a.example"}}, ["open-media"]),
        ({"name": "sglang", "version": "0.5.23", "model": OTHER_MODEL}, ["open-media"]),
        ({"name": "sglang", "version": "0.5.23", "model": TEXT_MODEL}, []),
        ({"name": "sglang", "version": "0.5.23", "model": TEXT_MODEL, "serving": KEYED}, ["exposed-routes"]),
        ({"name": "sglang", "serving": KEYED}, []),
        ({"version": "0.10.2"}, ["open-media"]),
        ({"version": "0.10.2", "model": TEXT_MODEL}, []),
        ({"version": "0.35.0", "args": {"grpc-port": 5000}, "serving": KEYED}, ["exposed-routes"]),
        ({"env": RUST}, ["open-media"]),
        ({"env": RUST, "serving": KEYED | {"text_only": True}}, ["exposed-routes"]),
        *(
            ({"version": version, "serving": KEYED}, [])
            for version in ("0.11.2", "0.20.0", *versions("vllm")[-8:])
        ),
    ],
)
def test_an_engine_that_cannot_carry_a_protection_is_refused(changes, codes):
    assert refusals(findings(**changes)) == codes


@pytest.mark.parametrize(
    ("version", "config"),
    [
        ("0.5.23", {"architectures": ["Phi4MMForCausalLM"], "audio_processor": {}}),
        ("1.0.1", {"architectures": ["Inkling2ForConditionalGeneration"], "vision_config": {}}),
    ],
)
def test_a_models_config_shows_that_sglang_would_open_files(version, config):
    loaded = other(config, f"engine.name=sglang engine.version={version}")
    assert refusals(checks.check(loaded, suggest=False).findings) == ["open-media"]


def test_an_old_sglang_is_also_known_to_log_its_key():
    assert "key-in-log" in [finding.code for finding in findings("sglang", "0.5.23", serving=KEYED)]


def test_a_release_without_the_flag_still_starts_a_text_model():
    assert "allowed-media-domains" not in rendered(version="0.10.2", model=TEXT_MODEL)


@pytest.mark.parametrize(
    ("name", "flag", "value", "words"),
    [
        ("vllm", "allowed-origins", ["https://chat.example"], '["https://chat.example"]'),
        ("vllm", "allowed-media-domains", ["a.example"], "a.example"),
        ("sglang", "allowed-local-media-paths", ["/srv/images"], "/srv/images"),
    ],
)
def test_engine_args_open_what_they_name(name, flag, value, words):
    given = rendered(name, args={flag: value})
    assert given[flag] == words
    assert "no-allow-local-media-files" not in given
    assert findings(name, args={flag: value}) == []


@pytest.mark.parametrize("nothing", [False, []])
@pytest.mark.parametrize("name", engines.NAMES)
def test_saying_no_to_a_flag_removes_no_protection(name, nothing):
    assert {"host", "config", "allowed-media-domains"} <= set(engines.engine(name).KEPT)
    args = dict.fromkeys(engines.engine(name).KEPT, nothing)
    assert rendered(name, args=args, serving=KEYED) == rendered(name, serving=KEYED)


@pytest.mark.parametrize("version", ["0.27.1", "0.28.0", "nightly"])
@pytest.mark.parametrize(
    "args",
    [
        {"hos": "0.0.0.0"},
        {"ud": "/run/llm.sock"},
        {"trust-remote": True},
        {"allowed-local-media": "/"},
        {"host=::": True},
        {"lora-modules": ["a=b", "--host", "::"]},
        {"our-plugin": ["a", "--host=::"]},
    ],
)
def test_no_flag_passes_under_another_spelling(version, args):
    loaded = load(version=version, args=args, waive={"unknown-flag": "a plugin", "flag-value": "ours"})
    found = checks.check(loaded, suggest=False).findings
    assert [finding.severity for finding in found if finding.code == "hidden-flag"] == ["error"]


def test_sglangs_keyless_health_routes_run_the_model_only_where_there_is_no_key():
    variable = "SGLANG_DIAG_BYPASS_HEALTH_GENERATE"
    assert servers(load("sglang", serving=KEYED))[0]["env"][variable] == "1"
    assert variable not in servers(load("sglang"))[0]["env"]


def test_a_keyed_vllm_on_the_network_needs_no_waiver_and_still_takes_one():
    for waive in ({}, {"exposed-routes": "a private network"}):
        found = checks.check(load(serving=KEYED | {"bind": "::"}, waive=waive), suggest=False).findings
        assert not {"exposed-routes", "unknown-waiver"} & {finding.code for finding in found}
