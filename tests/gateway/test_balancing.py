"""Routes, failures, the fallback and TLS, on real Caddy."""

import json
import shutil
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from orchestrator.node.gateway import client, ops
from orchestrator.render import monitoring
from orchestrator.resolve.build import resolve
from orchestrator.spec.findings import Fault
from orchestrator.spec.gateway import gateway_folder
from tests.gateway.rig import KEY, Recorder, Rig, loaded
from tests.lab.gateway import Load, certificate
from tests.lab.host import checked, wait_until

pytestmark = pytest.mark.lab
BOTH = {"node:0", "node:1"}
OWN = {"certificate": {"file": "a"}, "key": {"file": "b"}}


@pytest.fixture
def start(lab, caddy, tmp_path, metered):
    rigs = []

    def start(**settings):
        rigs.append(Rig(lab, tmp_path, metered=metered, **settings))
        return rigs[0]

    with lab.network():
        yield start
    for rig in rigs:
        rig.close()


def answering(rig, count=30):
    return {rig.ask().replica for _ in range(count)}


def test_streams_are_unbuffered_and_go_to_the_least_busy(start):
    rig = start()
    for engine in rig.engines.values():
        engine.finishing.clear()
    streams = [rig.stream() for _ in range(6)]
    assert [ops.in_flight(rig.node, replica) for replica in rig.engines] == [3, 3]

    rig.route("node:1")
    assert answering(rig) == {"node:1"} and not ops.reaches(rig.node, "node:0")
    assert ops.in_flight(rig.node, "node:0") == 3
    for engine in rig.engines.values():
        engine.finishing.set()
    assert all(stream.read().endswith(b"[DONE]\n\n") for stream in streams)
    wait_until(lambda: ops.in_flight(rig.node, "node:0") == 0, "the count to fall")


def test_a_client_that_leaves_frees_the_engine(start):
    rig = start()
    stream = rig.stream()
    stream.close()
    stream.connection.close()
    assert rig.engines[stream.getheader("M3deploy-Replica")].left_early.wait(10)


def test_routes_and_keys_change_under_load_with_no_reload(start):
    rig = start()
    with Load(rig.lab, "127.0.0.1", 8443, KEY, clients=6, tokens=2) as load:
        for turn, stays in enumerate(["node:0", "node:1", "node:0", "node:1"]):
            rig.deliver("api-key", f"new-{turn}\n{KEY}")
            rig.route(stays)
            assert rig.ask(key=f"new-{turn}").replica == stays
            assert rig.ask(key=f"new-{turn - 1}").status == 401
            rig.route(*BOTH)
            rig.wait_for(*BOTH)
        assert load.wait_for_more(50) == BOTH
    assert not load.failures
    assert "shutting down" not in rig.log("gateway")


def test_new_settings_come_into_force_without_cutting_a_stream(start):
    rig = start()
    for engine in rig.engines.values():
        engine.finishing.clear()
    stream = rig.stream()
    rig.configure(routes=["/v1/score"])
    rig.route(*BOTH)
    assert (rig.ask("POST /v1/score").status, rig.ask().status) == (200, 404)
    assert sum(ops.in_flight(rig.node, replica) for replica in BOTH) == 1
    for engine in rig.engines.values():
        engine.finishing.set()
    assert stream.read().endswith(b"[DONE]\n\n")


def test_routes_outlast_a_restart(start):
    rig = start()
    rig.route("node:1")
    rig.processes["gateway"].kill()
    rig.processes["gateway"].wait()
    assert not ops.answers(rig.node, rig.servers["gateway"])
    rig.start("gateway")
    assert ops.routed(rig.node) == {"node:1": {"address": "127.0.0.1", "port": 8101}}
    assert answering(rig) == {"node:1"}


def test_a_dead_engine_or_guard_costs_no_new_request(start):
    rig = start()
    rig.engines["node:0"].close()
    assert answering(rig) == {"node:1"}
    rig.engines["node:0"] = Recorder(8000)
    rig.wait_for("node:0")
    rig.processes["guard-1"].kill()
    rig.processes["guard-1"].wait()
    assert rig.ask(body=b"sent again").replica == "node:0" and answering(rig) == {"node:0"}
    assert rig.engines["node:0"].seen[0].body == b"sent again"

    rig.engines["node:0"].close()
    reply = rig.ask()
    assert (reply.status, json.loads(reply.text)["error"]["message"]) == (503, "No replica is up.")


def test_a_large_body_is_sent_again_whole_when_a_guard_hangs_up(start):
    rig, body = start(), bytes(range(256)) * 8192
    # Pinned to the replica that has just died, before any check can notice.
    headers = {**ops.pinned_to(rig.node, "node:0"), "X-Api-Key": KEY}
    rig.engines["node:0"].close()
    assert rig.ask(body=body, key=None, headers=headers).replica == "node:1"
    assert [seen.body for seen in rig.seen()] == [body]


def start_with_a_short_drain(start):
    """A rig whose streams never end, and whose gateway has been reloaded to wait 1 s for them."""
    rig = start()
    for engine in rig.engines.values():
        engine.finishing.clear()
    rig.node.deployment["pools"]["gateway"]["rollout"]["drain_seconds"] = 1
    rig.route(*BOTH)
    return rig


def test_a_stopping_gateway_waits_for_the_drain_seconds_in_force(start):
    rig = start_with_a_short_drain(start)
    stream = rig.stream()
    rig.processes["gateway"].terminate()
    rig.processes["gateway"].wait(30)
    assert "graceful shutdown 1s timeout" in rig.log("gateway")
    stream.connection.close()


@contextmanager
def stopping(rig):
    """Stop the gateway as a node does. What is within happens once its port is closed."""

    def stop():
        with rig.lab.network():
            ops.drain(rig.node, most_seconds=60)
        rig.processes["gateway"].terminate()
        return rig.processes["gateway"].wait(30)

    with ThreadPoolExecutor() as pool:
        exit_code = pool.submit(stop)
        wait_until(lambda: not ops.answers(rig.node, rig.servers["gateway"]), "the port to close")
        yield
        assert exit_code.result() == 0


def test_a_stopping_gateway_serves_a_request_that_is_still_being_sent(start):
    rig = start(max_replica_requests=64)
    with rig.half_sent(1) as (connection,), stopping(rig):
        connection.send(b"}")
        response = connection.getresponse()
        assert (response.status, response.read()) == (200, b"{}")


def test_a_gateway_with_a_damaged_configuration_file_can_be_stopped(start):
    rig = start()
    (rig.node.path(gateway_folder("demo")) / "caddy.json").write_text("{")
    ops.drain(rig.node, most_seconds=60)
    wait_until(lambda: client.get(rig.servers["gateway"], False, "/", {}) is None, "the port to close")


def test_the_wait_for_a_gateways_requests_ends_after_the_drain_seconds_in_force(start):
    rig = start_with_a_short_drain(start)
    with closing(rig.stream().connection), stopping(rig):
        assert rig.processes["gateway"].wait(30) == 0


def test_a_nodes_web_proxy_is_not_used_within_the_cluster(start, lab):
    web_proxy = Recorder(3128)
    lab.env["HTTP_PROXY"] = "http://127.0.0.1:3128"
    rig = start()
    # Go never sends loopback through a proxy.
    ops.route(rig.node, {"node:0": {"address": lab.address, "port": 8100}})
    assert rig.ask().replica == "node:0" and not web_proxy.seen
    web_proxy.close()


def test_a_request_that_kills_an_engine_is_not_sent_to_the_next(start):
    rig = start()
    for engine in rig.engines.values():
        engine.dying = True
    assert rig.ask().status == 502
    assert len(rig.seen()) == 1


def test_a_hung_replica_is_ejected_and_a_busy_one_is_not(start):
    rig = start(hang_seconds=2)
    hung, busy = rig.engines.values()
    busy.progressing = True
    hung.answering.clear()
    busy.answering.clear()
    wait_until(lambda: not ops.reaches(rig.node, "node:0"), "the ejection")
    time.sleep(1)
    assert [rig.is_ejected(name) for name in ("engine-0", "engine-1")] == [True, False]
    assert ops.reaches(rig.node, "node:1")
    threading.Timer(0.2, busy.answering.set).start()
    assert answering(rig) == {"node:1"}

    hung.answering.set()
    rig.wait_for("node:0")
    assert rig.log("watch-0") == "ejected: no answer and no progress for 2 s\nno longer ejected\n"
    assert rig.log("watch-1") == ""


def test_the_fallback_serves_only_while_no_replica_is_up(start, lab, tmp_path):
    pair, public, private = certificate(), tmp_path / "hosted.crt", tmp_path / "hosted.key"
    public.write_text(pair.public)
    private.write_text(pair.key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, private)
    hosted = Recorder(9444, context)
    lab.env["SSL_CERT_FILE"] = str(public)
    fallback = {"url": "https://localhost:9444/api/v4/", "api_key": {"env": "HOSTED"}}
    rig = start(fallback=fallback, secrets={"fallback-key": "hosted-key"})
    rig.engines["node:0"].close()
    assert answering(rig) == {"node:1"} and not hosted.seen

    rig.engines["node:1"].close()
    body = '{"prompt": "é {env.M3DEPLOY_GUARD_KEY} \\{x\\}"}'.encode()
    assert rig.ask("POST /v1/chat/completions?a=b", body, headers={"X-Api-Key": KEY}).replica == "fallback"
    (seen,) = hosted.seen
    assert (seen.path, seen.body) == ("/api/v4/chat/completions?a=b", body)
    assert (seen.headers["Host"], seen.headers["Authorization"]) == ("localhost:9444", "Bearer hosted-key")
    assert KEY not in str(seen) and "X-Forwarded-For" not in seen.headers
    assert (rig.ask(key="wrong").status, rig.ask("POST /v1/files").status) == (401, 404)
    assert len(hosted.seen) == 1
    assert rig.ask("GET /v1/models").status == rig.ask("GET /health", key=None).status == 200
    assert rig.stream().read().endswith(b"[DONE]\n\n")

    hosted.close()
    assert rig.ask().status == 503
    rig.engines["node:1"] = Recorder(8001)
    rig.wait_for("node:1")
    assert answering(rig) == {"node:1"}


def test_the_own_ca_covers_names_and_addresses_and_outlasts_a_restart(start):
    rig = start(tls="own-ca", names=["LLM.example.com", "an_alias"])
    root = ops.root_certificate(rig.node)
    rig.processes["gateway"].kill()
    rig.processes["gateway"].wait()
    rig.start("gateway")
    context = ssl.create_default_context(cadata=root)
    for address in "localhost", "127.0.0.1", rig.lab.address, rig.lab.address6:
        assert rig.ask(context=context, address=address).status == 200
    plain = rig.connect()
    plain.connect()
    context.wrap_socket(plain.sock, server_hostname="llm.example.com").close()
    assert rig.ask().status == 400
    with pytest.raises(ssl.SSLCertVerificationError):
        rig.ask(context=ssl.create_default_context())


def test_a_renewed_certificate_needs_no_restart_and_a_wrong_one_is_refused(start):
    old, new = certificate(), certificate()
    rig = start(tls=OWN, secrets={"tls-certificate": old.public, "tls-key": old.key})
    assert rig.ask(context=ssl.create_default_context(cadata=old.public), address="localhost").status == 200

    rig.deliver("tls-certificate", new.public)
    with pytest.raises(Fault) as refused:
        rig.route(*BOTH)
    assert refused.value.finding["code"] == "gateway-certificate"
    assert client.served_certificate(rig.servers["gateway"]) == ssl.PEM_cert_to_DER_cert(old.public)

    rig.deliver("tls-key", new.key)
    rig.route(*BOTH)
    assert client.served_certificate(rig.servers["gateway"]) == ssl.PEM_cert_to_DER_cert(new.public)


def test_a_served_certificate_is_reported_as_its_end_comes_and_keeps_its_routes(start):
    good = certificate()
    rig = start(tls=OWN, secrets={"tls-certificate": good.public, "tls-key": good.key})
    assert ops.certificate_finding(rig.node, rig.servers["gateway"]) is None
    for days, severity in ((-80, 10), "warning"), ((-90, -1), "error"):
        aged = certificate(days=days)
        rig.deliver("tls-certificate", aged.public)
        rig.deliver("tls-key", aged.key)
        rig.route(*BOTH)
        rig.wait_for(*BOTH)
        assert ops.certificate_finding(rig.node, rig.servers["gateway"])["severity"] == severity


def test_metrics_need_no_key_only_from_private_addresses(start, lab):
    # Of the ranges kept for documentation, on the lab's own loopback.
    public = "203.0.113.7", "2001:db8::7"
    for address in public:
        checked(lab.run(["ip", "address", "add", address, "dev", "lo"]))
    rig = start()
    for address in "127.0.0.1", lab.address, lab.address6, *public:
        reply = rig.ask("GET /metrics", key=None, port=8100, address=address)
        assert reply.status == (401 if address in public else 200), address


@pytest.mark.slow
def test_prometheus_scrapes_every_replica_with_the_bundles_file(start, lab, tmp_path, unavailable):
    if not shutil.which("prometheus"):
        unavailable("needs Prometheus: run scripts/install-lab")
    start()
    deployment = resolve(loaded(tmp_path, nodes=[{"host": "node", "fabric_address": lab.address}]))
    path = tmp_path / "prometheus.yml"
    path.write_text(monitoring.files(deployment)["prometheus.yml"] + "global: {scrape_interval: 1s}\n")
    options = [
        f"--config.file={path}",
        f"--storage.tsdb.path={tmp_path}/data",
        "--web.listen-address=127.0.0.1:9090",
    ]

    def scraped():
        reply = lab.run("curl -sf 127.0.0.1:9090/api/v1/query?query=vllm:generation_tokens_total")
        return reply.stdout and {it["metric"]["replica"] for it in json.loads(reply.stdout)["data"]["result"]}

    with lab.popen(["prometheus", *options], stderr=subprocess.DEVNULL) as prometheus:
        try:
            wait_until(lambda: scraped() == BOTH, "both replicas' metrics", interval=0.5)
        finally:
            prometheus.kill()
