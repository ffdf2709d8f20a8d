"""The way from a client to a pair: real Caddy, SMG, guards and watchers, and the stand-in engine."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from orchestrator.node.gateway import ops
from orchestrator.node.gateway.router import Router
from orchestrator.node.servers import observe
from orchestrator.spec.gateway import caddy_path
from tests.gateway.rig import GUARD_KEY, KEY, Recorder, Rig
from tests.lab import gateway, images
from tests.lab.gateway import Load
from tests.lab.host import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.slow]
PREFILLERS, DECODERS = ["node:0", "node:1"], ["node:2", "node:3"]
ALL = PREFILLERS + DECODERS
CHAT = {"model": "demo", "messages": [{"role": "user", "content": "France?"}], "max_tokens": 8}
SAMPLING = {"temperature": 0.5, "top_k": 40, "min_p": 0.25, "repetition_penalty": 1.5}
BODIES = {
    "/v1/chat/completions": CHAT,
    "/v1/completions": {"model": "demo", "prompt": "France?"},
    "/v1/messages": CHAT,
    "/v1/responses": {"model": "demo", "input": "France?", **SAMPLING},
}


class PairRig(Rig):
    """Two prefillers and two decoders, from their own launch scripts."""

    def __init__(self, lab, folder, engine):
        self.lab, self.folder, self.processes, self.engines = lab, folder, {}, {}
        (folder / "config.json").write_text("{}")
        node = {"host": "node", "fabric_address": lab.address}
        self.profile = {
            "model": {"path": str(folder)},
            "hardware": {"devices_per_node": 4},
            "engine": {"name": engine, "version": {"vllm": "0.27.1", "sglang": "1.0.1"}[engine]},
            "serving": {"model_name": "demo", "aliases": ["other"] if engine == "vllm" else []},
            "nodes": None,
            "pools": {
                "p": {"role": "prefill", "nodes": [node | {"devices": [0, 1]}]},
                "d": {"role": "decode", "nodes": [node | {"devices": [2, 3]}]},
            },
        }
        self.configure()
        for name, value in {"api-key": KEY, "guard-key": GUARD_KEY}.items():
            self.deliver(name, value)
        self.install()
        for name in self.servers:
            self.start(name)

    def install(self):
        """Caddy, and a Python that has SMG and the stand-in engine."""
        program = self.node.path(caddy_path(self.node.deployment["gateway"]["download"]))
        program.parent.mkdir()
        program.symlink_to(gateway.caddy())
        self.lab.run([images.SYSTEM_PYTHON, "-m", "venv", "--without-pip", self.node.root], check=True)
        paths = [gateway.router_wheels().with_name("site"), images.SOURCE, images.SOURCE.parent]
        site = next(self.node.root.glob("lib/*/site-packages"))
        (site / "lab.pth").write_text("".join(f"{path}\n" for path in paths))
        script = images.command_script(images.COMMANDS["vllm"]).replace(
            images.SYSTEM_PYTHON, "/usr/bin/env python3"
        )
        (program.parent / "vllm").write_text(script)
        (program.parent / "vllm").chmod(0o755)

    def start(self, name):
        facts = {"M3_FABRIC_ADDRESS": self.lab.address, "M3_FABRIC_INTERFACE": "lab"}
        self.lab.env |= facts
        super().start(name)

    def route(self, *replicas):
        heads = {server["replica"]: server for server in self.servers.values() if server["role"] == "engine"}
        ops.route(self.node, {name: observe.upstream(self.node, heads[name]) for name in replicas})

    def engine(self, replica, **switches):
        return self.lab.http(f"http://127.0.0.1:800{replica[-1]}/standin", switches).json()

    def post(self, body=CHAT, path="/v1/chat/completions", **headers):
        text = body if isinstance(body, str) else json.dumps(body)
        return self.ask(
            f"POST {path}", text.encode(), headers={"Content-Type": "application/json", **headers}
        )

    def revive(self):
        for name, process in self.processes.items():
            if process.poll() is not None:
                self.start(name)


@pytest.fixture(scope="module", params=["vllm", "sglang"])
def running(request, module_lab, caddy, tmp_path_factory):
    with module_lab.network():
        rig = PairRig(module_lab, tmp_path_factory.mktemp("rig"), request.param)
        yield rig
        rig.close()


@pytest.fixture
def rig(running):
    running.revive()
    running.route(*ALL)
    running.wait_for(*ALL)
    for replica in ALL:
        running.engine(replica, prefill_seconds=0, crash_on_fatal="")
    wait_until(lambda: all(running.post().status == 200 for _ in range(4)), "the gateway")
    return running


@pytest.mark.parametrize("path", BODIES)
def test_each_route_moves_the_cache_and_takes_no_transfer_field_from_a_client(rig, path):
    reply = rig.post(BODIES[path], path)
    assert reply.status == 200 and reply.replica in DECODERS
    assert any(rig.engine(reply.replica)["transfer_fields"][-1].values())
    assert not [name for name in reply.headers if name.lower().startswith(("x-smg", "verdict"))]

    rest, before = json.dumps(BODIES[path])[1:], [rig.engine(name)["transfer_fields"] for name in ALL]
    fields = [
        '"kv_transfer_params": {"do_remote_prefill": true}, "n": 2',
        '"kv_tr\\u0061nsfer_params"\n: {}',
        '"vllm_xargs": {"kv_transfer_params": "x"}',
        '"bootstrap_room": 0',
        '"\\u0062ootstrap_port": 8200',
        '"disagg_prefill_dp_rank": 1',
    ]
    for body in [*(f"{{{field}, {rest}" for field in fields), f"{{{fields[0]}, {rest} more", "[]"]:
        refused = rig.post(body, path)
        assert (refused.status, "kv_transfer_params" in refused.text) == (400, True), body
    after = [rig.engine(name)["transfer_fields"] for name in ALL]
    # A watcher's own question has no such field.
    assert [list(filter(None, seen))[-1:] for seen in after] == [
        list(filter(None, seen))[-1:] for seen in before
    ]


def test_a_prompt_or_a_tool_may_name_those_fields(rig):
    tool = {"name": "connect", "parameters": {"type": "object", "properties": {"bootstrap_host": {}}}}
    messages = [{"role": "user", "content": '{"kv_transfer_params": {}}' + " long" * 300_000}]
    assert (
        rig.post(CHAT | {"messages": messages, "tools": [{"type": "function", "function": tool}]}).status
        == 200
    )


def test_a_batch_of_prompts_is_refused(rig):
    assert rig.post({"model": "demo", "prompt": ["France?"]}, "/v1/completions").status == 200
    refused = rig.post({"model": "demo", "prompt": ["France?", "Spain?"]}, "/v1/completions")
    assert (refused.status, "one prompt" in refused.text) == (400, True)


def test_a_response_is_refused_where_the_router_would_replace_a_default_of_the_model(rig):
    bare = {"model": "demo", "input": "France?"}
    partial = [bare | {name: SAMPLING[name] for name in SAMPLING if name != left} for left in SAMPLING]
    for body in [bare, bare | {"input": "long " * 300_000}, *partial]:
        refused = rig.post(body, "/v1/responses?a=query")
        assert (refused.status, "sampling defaults" in refused.text) == (400, True)


def test_a_decoder_gets_the_clients_sampling_settings_and_no_others(rig):
    rig.route(PREFILLERS[0], DECODERS[0])
    for name in ("engine-0", "engine-2"):
        rig.processes[name].kill()
        rig.processes[name].wait()
    with closing(Recorder(8000)), closing(Recorder(8002)) as decoder:

        def sampling(path):
            body = json.loads([seen for seen in decoder.seen if seen.path == path][-1].body)
            return {name: body[name] for name in ("top_p", *SAMPLING) if name in body}

        for path, body in BODIES.items():
            wait_until(lambda path=path, body=body: rig.post(body, path).status == 200, "the recorders")
            assert sampling(path) == (SAMPLING if path == "/v1/responses" else {})

        # The gateway's refusal can go once the router, asked straight, no longer fills these in.
        assert Router(rig.node).request("/v1/responses", {"model": "demo", "input": "France?"}).status == 200
        assert sampling("/v1/responses") == {
            "temperature": 1,
            "top_k": -1,
            "min_p": 0,
            "repetition_penalty": 1,
        }


def test_names_and_keys(rig):
    assert GUARD_KEY not in rig.log("router")
    assert json.loads(rig.ask("GET /v1/models").text)["data"][0]["id"] == "demo"
    assert rig.post(CHAT | {"model": "nobody"}).status == 404
    if rig.profile["serving"]["aliases"]:
        assert rig.post(CHAT | {"model": "other"}).status == 200
    for port in (10443, 10445, 8100):
        assert rig.ask("POST /v1/chat/completions", json.dumps(CHAT).encode(), port=port).status == 401
    listening = rig.lab.run("ss -Hltn '( sport >= 10443 and sport <= 10446 )'").stdout.splitlines()
    assert [line.split()[3].rpartition(":")[0] for line in listening] == ["127.0.0.1"] * 4


@pytest.mark.parametrize("replica", [PREFILLERS[0], DECODERS[0]])
def test_a_dead_replica_costs_no_request_and_a_fatal_request_is_sent_once(rig, replica):
    own = PREFILLERS if replica in PREFILLERS else DECODERS
    for each in own:
        rig.engine(each, crash_on_fatal="Killed")
    assert rig.post(CHAT | {"user": "fatal"}).status >= 500
    engines = {each: rig.processes[f"engine-{each[-1]}"] for each in own}
    wait_until(lambda: any(process.poll() for process in engines.values()), "the crash")
    (dead,) = [each for each, process in engines.items() if process.poll()]
    if own == PREFILLERS and rig.profile["engine"]["name"] == "sglang":
        # Its decoder is asked at the same time, and may be the first to fail.
        wait_until(lambda: not ops.reaches(rig.node, dead), "the router's health check")
    assert [rig.post().status for _ in range(8)] == [200] * 8


def test_a_decoder_that_leaves_is_counted_until_its_prefill_and_its_answer_end(rig):
    rig.route(PREFILLERS[0], DECODERS[0])
    rig.engine(PREFILLERS[0], prefill_seconds=8)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(rig.post)
        wait_until(lambda: ops.in_flight(rig.node, PREFILLERS[0]), "the request")
        rig.route(PREFILLERS[1], DECODERS[1])
        assert set(ops.routed(rig.node)) == {PREFILLERS[1], DECODERS[1]}
        assert [Router(rig.node).in_flight(name) for name in (PREFILLERS[0], DECODERS[0])] == [1, 1]
        assert "leaving" not in rig.ask("GET /v1/models").text
        wait_until(lambda: not ops.in_flight(rig.node, DECODERS[0]), "the drain")
        assert (reply.result(1).status, reply.result().replica) == (200, DECODERS[0])
    assert DECODERS[0] not in Router(rig.node).file.read_text()


def test_replicas_leave_and_join_under_load(rig):
    with Load(rig.lab, "127.0.0.1", 8443, KEY, model="demo") as load:
        for replica in ALL:
            rig.route(*(name for name in ALL if name != replica))
            wait_until(lambda replica=replica: not ops.in_flight(rig.node, replica), "the drain")
            rig.processes[f"engine-{replica[-1]}"].kill()
            load.wait_for_more()
            rig.revive()
            rig.route(*ALL)
            rig.wait_for(replica)
    assert load.outcomes and not load.failures


def test_one_role_alone_serves_nothing(rig):
    rig.route(*DECODERS)
    assert (rig.post().status, rig.ask("GET /health").status) == (503, 503)
