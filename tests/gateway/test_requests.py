"""What real Caddy lets through to an engine, and what it refuses."""

import json
import random
import stat

import pytest

from orchestrator.spec.gateway import listed_keys
from tests.gateway.rig import GUARD_KEY, KEY, Rig
from tests.lab.host import wait_until

pytestmark = pytest.mark.lab
MIB = 2**20


@pytest.fixture(scope="module")
def running(module_lab, caddy, tmp_path_factory, metered):
    settings = {"max_request_mib": 1, "allow": "127.0.0.0/8", "metrics_allow": "127.0.0.1"}
    with module_lab.network():
        rig = Rig(module_lab, tmp_path_factory.mktemp("rig"), metered=metered, **settings)
        yield rig
        rig.close()


@pytest.fixture
def rig(running):
    running.deliver("api-key", KEY)
    for engine in running.engines.values():
        engine.seen.clear()
    return running


def test_a_request_arrives_unchanged_and_without_any_key(rig):
    body = '{"prompt": "é {env.M3DEPLOY_GUARD_KEY} \\{x\\} {file.../secrets/api-key}"}'.encode() + b"\xff"
    reply = rig.ask("POST /v1/completions?x=1", body, headers={"X-Api-Key": KEY, "Cookie": "a=b"})
    assert reply.status == 200 and reply.replica in rig.engines and "Set-Cookie" not in reply.headers
    (seen,) = rig.seen()
    assert (seen.method, seen.path, seen.body) == ("POST", "/v1/completions?x=1", body)
    assert not {"Authorization", "X-Api-Key", "Cookie"} & set(seen.headers)


@pytest.mark.parametrize(
    "key", [None, "", " ", "wrong", KEY[:-1], KEY + "x", KEY.upper(), "*", "{file.../secrets/api-key}",
            "{env.M3DEPLOY_GUARD_KEY}", GUARD_KEY],
)  # fmt: skip
def test_a_wrong_key_is_refused(rig, key):
    for reply in rig.ask(key=key), rig.ask("GET /v1/models", key=None, headers={"X-Api-Key": key or ""}):
        assert reply.status == 401 and json.loads(reply.text)["error"]["code"] == 401
    assert not rig.seen()


def test_anthropic_clients_send_their_key_in_another_header(rig):
    assert rig.ask("POST /v1/messages", key=None, headers={"X-Api-Key": KEY}).status == 200


def test_a_list_of_keys_as_people_write_it(rig):
    text = "# team keys\r\none\r\n\r\n  two , three\t# old, ask-bob\r\n#four\r\nfi#ve\n"
    assert listed_keys(text) == ["one", "two", "three", "fi#ve"]
    rig.deliver("api-key", text)
    tried = ["one", "two", "three", "fi#ve", "four", "#four", "fi", "old", "ask-bob", "team", "", KEY]
    assert [key for key in tried if rig.ask(key=key).status == 200] == listed_keys(text)


def test_caddy_and_python_find_the_same_keys(rig):
    chance = random.Random(6)
    for _ in range(25):
        text = "".join(chance.choices(["a", "b", "#", " ", ",", "\n", "\r\n", "\t"], k=10))
        rig.deliver("api-key", text)
        tried = {"a", "b", "ab", "#", "#a", "a#", *listed_keys(text)}
        assert {key for key in tried if rig.ask(key=key).status == 200} == set(listed_keys(text)), repr(text)


def test_with_the_keys_file_gone_no_key_works(rig):
    (rig.node.folder / ("gateway/keys" if rig.metered else "secrets/api-key")).unlink()
    assert 200 not in {rig.ask(key=key).status for key in (None, "", "null", KEY)}
    assert not rig.seen()


@pytest.mark.parametrize(
    "line",
    [
        "POST /invocations",
        "GET /metrics",
        "GET /",
        "POST /health",
        "POST /v1/load_lora_adapter",
        "GET /v1/completions",
        "DELETE /v1/completions",
        "OPTIONS /v1/completions",
        "POST /v1/completions/",
        "POST /v1/completions/../../invocations",
        "POST /invocations/../v1/completions",
        "POST /v1/completions/%2e%2e/%2e%2e/invocations",
        "POST /v1%2fcompletions",
        "POST //v1/completions",
        "POST /V1/Completions",
        "POST /v1/completions;x",
        "POST /v1/completions%3f/../../invocations",
        "POST /invocations?/v1/completions",
        "GET /health/../metrics",
    ],
)
def test_only_the_listed_routes_as_they_are_spelt(rig, line):
    assert rig.ask(line).status == 404
    assert rig.ask(line, key=None).status == 401
    assert not rig.seen()


def test_a_load_balancer_needs_no_key_for_health(rig):
    assert rig.ask("GET /health", key=None).status == 200


def test_the_size_limit_is_exact_with_or_without_a_declared_length(rig):
    assert rig.ask(body=b"x" * MIB).status == rig.ask(body=iter([b"x" * MIB])).status == 200
    assert [len(seen.body) for seen in rig.seen()] == [MIB, MIB]
    assert rig.ask(body=b"", headers={"Content-Length": str(MIB + 1)}).status == 413
    assert rig.ask(body=iter(["é".encode() * (MIB // 2), b"x"])).status == 413
    assert len(rig.seen()) == 2


def test_oversized_headers_stop_at_the_gateway(rig):
    assert rig.ask(headers={"X-Padding": "x" * 80_000}).status == 431
    assert not rig.seen()


def test_an_address_outside_the_list_is_refused_whatever_it_claims(rig):
    claims = {"X-Forwarded-For": "127.0.0.1", "X-Real-Ip": "127.0.0.1"}
    for address in rig.lab.address, rig.lab.address6:
        assert rig.ask(address=address, headers=claims).status == 403
        assert rig.ask("GET /health", address=address).status == 403
    assert not rig.seen()


def test_a_replica_is_of_no_use_around_the_gateway(rig):
    for line in "POST /v1/completions", "POST /invocations", "GET /health", "GET /metrics/../v1/models":
        assert {rig.ask(line, key=key, port=8100).status for key in (None, KEY)} == {401}
    assert rig.ask("POST /invocations", key=GUARD_KEY, port=8100).status == 404
    assert not rig.seen()


def test_a_guard_passes_on_an_answer_that_begins_at_once(rig):
    """With a half-duplex guard, about one in 250 is cut short."""
    assert {rig.ask(key=GUARD_KEY, port=8100).text for _ in range(800)} == {"{}"}


def test_prometheus_reads_metrics_through_the_guard(rig):
    assert "vllm:generation_tokens_total" in rig.ask("GET /metrics", key=None, port=8100).text
    assert rig.ask("GET /metrics", key=None, port=8100, address=rig.lab.address).status == 401


def test_keys_and_prompts_are_in_no_log_and_no_other_file(rig):
    rig.ask(f"POST /v1/responses?key={KEY}", b"private-prompt", headers={"Api-Key": KEY})
    wait_until(lambda: "/v1/responses" in rig.log("gateway"), "the access log")
    files = [path for top in (rig.folder, rig.lab.home) for path in top.rglob("*") if not path.is_symlink()]
    texts = {path: path.read_bytes() for path in files if path.is_file()}
    holders = ["key-tester", "keys"] if rig.metered else ["api-key"]
    for marker, names in (KEY, holders), (GUARD_KEY, ["guard-key"]), ("private-prompt", []):
        assert sorted(path.name for path, text in texts.items() if marker.encode() in text) == names
    assert not [path for path in files if path.name == "autosave.json"]
    assert not list(rig.lab.home.rglob("caddy"))


def test_only_the_owner_reaches_the_admin_socket(rig):
    assert stat.S_IMODE((rig.node.folder / "gateway").stat().st_mode) == 0o700
    listening = rig.lab.run("ss -Hltun").stdout.splitlines()
    assert sorted(int(line.split()[4].rpartition(":")[2]) for line in listening) == [
        8000,
        8001,
        8100,
        8101,
        8443,
        *([9443] if rig.metered else []),
    ]


def test_a_request_that_caddy_finds_malformed_is_not_told_to_try_again(rig):
    assert rig.ask(headers={"Host": ""}).status == 400
