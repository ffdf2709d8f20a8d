"""Models, conversations, shares and browsers, on a real gateway straight in front of recorders."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.node.gateway import ops
from orchestrator.resolve.build import resolve
from orchestrator.spec.gateway import REPLICA_HEADER, caddy_path
from orchestrator.spec.routes import with_duty
from tests.gateway.rig import GUARD_KEY, KEY, Handler, Recorder, Rig, loaded, node_of
from tests.lab import gateway

pytestmark = pytest.mark.lab
CHAT = "POST /v1/chat/completions"
# Text that Caddy would expand, or that would end a literal, if it were read as anything but text.
ODD = '{env.M3DEPLOY_GUARD_KEY} {{env "M3DEPLOY_GUARD_KEY"}} \\{x\\} é/*'
PAGE = "https://chat.example.com"


class NamingHandler(Handler):
    def end_headers(self):
        self.send_header(REPLICA_HEADER, f"node:{self.server.server_address[1] - 8000}")
        super().end_headers()


def recorder(number):
    engine = Recorder(8000 + number)
    engine.RequestHandlerClass = NamingHandler
    return engine


def pool(devices, name="chat", aliases=(), **more):
    serving = {"model_name": name, "aliases": list(aliases)}
    return {"nodes": [{"host": "node", "devices": devices}], "serving": serving, **more}


class Front(Rig):
    """The replicas are node:0 to node:3."""

    def __init__(self, lab, folder, pools, **settings):
        self.lab, self.folder, self.processes, self.settings = lab, folder, {}, settings
        self.engines = {f"node:{number}": recorder(number) for number in range(4)}
        self.configure(pools)
        self.deliver("api-key", KEY)
        self.deliver("guard-key", GUARD_KEY)
        program = self.node.path(caddy_path(self.node.deployment["gateway"]["download"]))
        program.parent.mkdir()
        program.symlink_to(gateway.caddy())
        self.start("gateway")
        self.change(pools)

    def configure(self, pools):
        shape = {"replicas": "auto", "hardware": {"devices_per_node": 4}, "pools": pools}
        settings = {"tls": "off", "port": 8443, **self.settings}
        self.node = node_of(resolve(loaded(self.folder, **shape, gateway=settings)), self.folder / "state")
        self.servers = {server["name"]: server for server in self.node.host["servers"]}

    def change(self, pools, without=()):
        self.configure(pools)
        listed = [it["name"] for it in self.node.deployment["replicas"] if it["role"] == "engine"]
        places = {
            it: {"address": "127.0.0.1", "port": 8000 + int(it[-1])} for it in listed if it not in without
        }
        ops.route(self.node, {it: with_duty(place, self.node.deployment, it) for it, place in places.items()})
        self.wait_for(*places)

    def stop_engine(self, replica):
        self.engines[replica].close()

    def post(self, body, line=CHAT, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.ask(line, body if isinstance(body, bytes) else json.dumps(body).encode(), headers=named)

    def places(self, count, turn=0):
        """The replica of each of so many conversations."""
        return [self.post(chat(number, turn)).replica for number in range(count)]


def chat(conversation, turn=0, model="chat"):
    opening = [{"role": "system", "content": "s" * 2000}, {"role": "user", "content": f"q{conversation}"}]
    later = [{"role": "assistant", "content": "a"}, {"role": "user", "content": f"more {turn}"}] * turn
    return {"messages": opening + later, "model": model}


@pytest.fixture
def start(module_lab, caddy, tmp_path):
    fronts = []

    def start(pools, **settings):
        fronts.append(Front(module_lab, tmp_path, pools, **settings))
        return fronts[0]

    with module_lab.network():
        yield start
    for front in fronts:
        front.close()


MODELS = {"a": pool([0, 1], aliases=["default"]), "b": pool([2], "org/embed"), "c": pool([3], ODD)}


def test_requests_go_by_the_top_level_model_and_arrive_unchanged(start):
    front = start(MODELS)
    chats = {"node:0", "node:1"}
    cases = [
        (b'{"model": "chat"}', chats),
        (b'{"model": "default", "messages": 7}', chats),
        (b'{"metadata": {"model": "chat"},\n "model": "org\\/embed"}', {"node:2"}),
        (b'{"model": "chat", "mod\\u0065l": "org/embed", "input": "\xff"}', {"node:2"}),
        (
            json.dumps({"model": ODD, "input": ODD, "messages": [{"role": "user", "content": ODD}]}).encode(),
            {"node:3"},
        ),
        (b'{"model": "org/embed", "input": "' + b"x" * 2**21 + b'"}', {"node:2"}),
    ]
    for route in front.node.deployment["gateway"]["routes"][1:]:
        for body, replicas in cases:
            reply = front.post(body, route, M3deploy_Model="chat", M3deploy_Conversation="x")
            assert reply.replica in replicas and not {"Asked", "Conversation"} & set(reply.headers)
            seen = front.engines[reply.replica].seen.pop()
            assert seen.body == body and not [name for name in seen.headers if name.startswith("M3deploy")]

    unknown = [
        {"model": "Chat"},
        {"model": "*"},
        {"model": ["chat"]},
        {"Model": "chat"},
        {},
        [],
        b"\xff",
        b"",
    ]
    for body in [*unknown, {"model": "{env.M3DEPLOY_GUARD_KEY}"}, {"model": "chat\r\nX: y"}]:
        reply = front.post(body, f"{CHAT}?model=chat", M3deploy_Model="chat")
        assert (reply.status, json.loads(reply.text)["error"]["code"]) == (404, "model_not_found")
        assert GUARD_KEY not in str(reply)
    assert not front.seen() and GUARD_KEY not in front.log("gateway")

    listed = json.loads(front.ask("GET /v1/models").text)["data"]
    assert [it["id"] for it in listed] == ["chat", "default", "org/embed", ODD]
    for path, name in ("default", "default"), ("org/embed", "org/embed"), ("org%2Fembed", "org/embed"):
        assert json.loads(front.ask(f"GET /v1/models/{path}").text)["id"] == name
    assert front.ask("GET /v1/models/../../metrics").status == front.ask("GET /v1/models/x").status == 404
    assert front.ask("GET /v1/models/chat", key=None).status == 401
    # What `verify` asks, to learn one replica's context.
    pinned = {**ops.pinned_to(front.node, "node:2"), "X-Api-Key": KEY}
    assert front.ask("GET /v1/models", headers=pinned).replica == "node:2"


def test_a_model_that_is_full_or_down_fails_alone_and_only_listed_ones_leave(start):
    hosted = Recorder(9000)
    fallback = {"url": "http://127.0.0.1:9000/v1", "models": ["chat"]}
    front = start(MODELS, max_replica_requests=2, fallback=fallback)
    with front.holding([json.dumps(chat(number)).encode() for number in range(4)]):
        full = front.post(chat(9))
        assert (full.status, full.headers["Retry-After"]) == (429, "1") and not hosted.seen
        front.engines["node:2"].answering.set()
        assert front.post({"model": "org/embed"}).status == front.ask("GET /health").status == 200
    assert front.post(chat(9)).status == 200

    front.stop_engine("node:2")
    assert front.post({"model": "org/embed"}).status == 503 and not hosted.seen
    assert front.post(chat(1)).replica in ("node:0", "node:1")
    front.stop_engine("node:0")
    front.stop_engine("node:1")
    assert front.post(chat(1, model="default")).replica == "fallback"
    assert front.post({"model": "unknown"}).status == 404
    (left,) = hosted.seen
    assert json.loads(left.body) == chat(1, model="default") and "M3deploy" not in str(left.headers)
    assert front.ask("GET /health").replica == "node:3"
    hosted.close()


@pytest.mark.parametrize("count", [40, pytest.param(200, marks=pytest.mark.slow)])
def test_conversations_stay_on_their_replicas_and_a_busy_one_spills(start, count):
    pools = {"a": pool([0, 1])}
    front = start(pools, routing="conversation")

    def converse(number):
        return [front.post(chat(number, turn)).replica for turn in range(6)]

    with ThreadPoolExecutor(16) as threads:
        conversations = list(threads.map(converse, range(count)))
    stayed = sum(turns[turn] == turns[turn - 1] for turns in conversations for turn in range(1, 6))
    split = Counter(replica for turns in conversations for replica in turns)
    print(f"{stayed} of {5 * count} later turns stayed; {dict(split)}")
    assert stayed >= 0.95 * 5 * count and max(split.values()) <= 0.6 * 6 * count

    for number, home in enumerate(front.places(8)):
        text = f"q{number}"
        marked = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]
        assert (
            front.post({"messages": [{"role": "user", "content": marked}]}, "POST /v1/messages").replica
            == home
        )
        for turns in text, [{"role": "user", "content": [{"type": "input_text", "text": text}]}, {}]:
            assert front.post({"input": turns}, "POST /v1/responses").replica == home
    sessions = [
        {front.post(chat(it), X_Session_Id=f"{ODD[:40]}{n}").replica for it in range(3)} for n in range(10)
    ]
    assert {frozenset(it) for it in sessions} == {frozenset(["node:0"]), frozenset(["node:1"])}

    with front.holding([json.dumps(chat(1)).encode()] * 40):
        assert min(ops.in_flight(front.node, replica) for replica in split) >= 10

    pools = {"a": pool([0, 1, 2])}
    front.change(pools)
    before = front.places(40)
    front.change(pools, without=["node:1"])
    moved = {was for was, now in zip(before, front.places(40, 1), strict=True) if was != now}
    front.change(pools)
    assert moved == {"node:1"} and front.places(40, 2) == before


def test_a_share_moves_conversations_one_way_with_no_reload(start):
    front = start({"old": pool([0, 1, 2])})

    def on_canary(share, turn, without=()):
        front.change({"old": pool([0, 1]), "new": pool([2], share=share)}, without)
        return {number for number, replica in enumerate(front.places(100, turn)) if replica == "node:2"}

    tenth, half = on_canary(10, 0), on_canary(50, 1)
    assert 5 <= len(tenth) <= 17 and 40 <= len(half) <= 60 and tenth < half
    assert on_canary(10, 2) == tenth and not on_canary(0, 3)
    assert not on_canary(100, 0, without=["node:2"]) and len(on_canary(100, 4)) == 100
    front.stop_engine("node:2")
    assert set(front.places(30)) == {"node:0", "node:1"}
    assert "shutting down" not in front.log("gateway")


def test_only_listed_origins_can_read_answers(start):
    front = start({"a": pool([0])}, origins=[PAGE])
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization, x-a"}
    allowed = front.ask("OPTIONS /v1/chat/completions", b"", None, {"Origin": PAGE, **asking})
    assert (allowed.status, allowed.headers["Access-Control-Allow-Headers"]) == (204, "authorization, x-a")
    for key, status in (KEY, 200), ("wrong", 401):
        reply = front.ask(key=key, headers={"Origin": PAGE})
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, PAGE)
    for origin in f"{PAGE}.example.org", "null":
        refused = front.ask("OPTIONS /v1/chat/completions", b"", None, {"Origin": origin, **asking})
        assert refused.status == 401 and "Access-Control" not in str(refused.headers)
        assert "Access-Control" not in str(front.ask(headers={"Origin": origin}).headers)
    # With one model nothing is parsed, so the engine judges the name.
    assert front.post(b"no JSON").replica == front.ask("GET /v1/models").replica == "node:0"
    assert json.loads(front.ask("GET /v1/models/chat").text)["id"] == "chat"
