"""By the plan, no change to the gateway or the sidecars restarts an engine. See test_rollouts.py too."""

import pytest

from orchestrator.node.ops import site
from orchestrator.node.servers import health
from orchestrator.node.system.context import Node
from orchestrator.plan import views
from orchestrator.plan.offline import compare
from orchestrator.profile.load import load_profile
from orchestrator.profile.schema.gateway import Gateway
from orchestrator.resolve import gateway
from orchestrator.resolve.build import resolve
from tests.plan.support import deployment, order, plan, running

BASE = ("gateway.hosts=[edge]", "serving.api_key={env: KEYS}")
DOWNLOAD = "{{url: 'https://example.com/caddy', checksum: {}}}"
# For each key under `gateway`, another value, and what that starts or stops.
CHANGES = {
    "hosts": ("[gpu-1]", {"gateway"}),
    "names": ("llm.example.com", set()),
    "port": (443, {"gateway"}),
    "bind": ("10.0.0.1", {"gateway"}),
    "tls": ("{certificate: {file: a}, key: {file: b}}", set()),
    "allow": ("10.0.0.0/8", set()),
    "max_request_mib": (1, set()),
    "max_held_mib": (512, set()),
    "routes": ("/v1/score", set()),
    "routing": ("conversation", set()),
    "max_replica_requests": (64, set()),
    "origins": ("https://chat.example.com", set()),
    "hang_seconds": (60, {"sidecar"}),
    "fallback": ("{url: 'https://example.com/v1', api_key: {env: HOSTED}}", set()),
    "guard_port": (9000, {"sidecar"}),
    "metrics_allow": ("10.0.0.0/8", {"sidecar"}),
    "image": ("caddy:2.12.0-alpine", {"sidecar", "gateway"}),
    "download": (DOWNLOAD.format("b" * 64), {"sidecar", "gateway"}),
}


def fronted(*sets):
    return deployment("gpu-[1:2]", *BASE, *sets)


def kinds(changes):
    """What the JSON says starts or stops. The steps have to agree."""
    found = {change["kind"] for change in views.as_json(changes)["changes"] if "action" in change}
    parts = [replica for swap in changes.steps.swaps for replica in [*swap.stops, *swap.starts]]
    roles = {server.spec["role"] for replica in parts for server in replica.servers}
    # An engine takes its sidecars with it.
    assert (
        roles - {"guard"} if "engine" in roles else {it.replace("guard", "sidecar") for it in roles}
    ) == found
    return found


def both_ways(before, after):
    """The kinds of change in `diff`, which `plan` has to share."""
    found = kinds(compare(before, after))
    assert kinds(plan(after, running(before), before).changes) == found
    return found


@pytest.mark.parametrize("setting", ["hang_seconds=60", "guard_port=9000", "metrics_allow=192.0.2.0/24"])
def test_a_sidecars_setting_does_not_reload_the_gateway(setting):
    assert fronted(f"gateway.{setting}").spec["gateway"] == fronted().spec["gateway"]


# These count only with named keys, or with prefill and decode pools.
OF_SIDECARS = {"keys", "meter_image", "meter_port", "router_image", "router_port"}


@pytest.mark.parametrize("key", sorted(Gateway.model_fields.keys() - OF_SIDECARS))
def test_no_setting_of_the_gateway_restarts_an_engine(key):
    value, expected = CHANGES[key]
    as_processes = ["engine.runtime=process", "engine.packages=[vllm==0.27.1]"]
    runtime = [*as_processes, f"gateway.download={DOWNLOAD.format('a' * 64)}"] if key == "download" else []
    before, after = fronted(*runtime), fronted(*runtime, f"gateway.{key}={value}")
    assert before.spec["release"] != after.spec["release"]
    assert both_ways(before, after) == expected


def test_a_new_watcher_replaces_only_the_watchers_and_takes_no_replica_out(monkeypatch):
    before, files = fronted(), gateway.watcher_files()
    monkeypatch.setattr(
        gateway, "watcher_files", lambda: files | {"watch.py": files["watch.py"] + "# New.\n"}
    )
    after = deployment.__wrapped__("gpu-[1:2]", *BASE)
    changes = compare(before, after)
    assert both_ways(before, after) == {"sidecar"}
    assert [sorted(it.ids) for swap in changes.steps.swaps for it in swap.stops] == [
        [("gpu-1", "watch-0")],
        [("gpu-2", "watch-0")],
    ]
    assert views.as_json(changes)["endpoint"]["state"] == "untouched"


@pytest.mark.parametrize("profile", ["m3-bf16-h200", "m3-bf16-h200-sglang"])
def test_adding_or_removing_the_gateway_is_shown_as_a_restart_of_the_engines(profile):
    def of(*sets):
        return resolve(load_profile(profile, sets, ["gpu-1"]))

    plain, behind = of(), of(*BASE)
    assert both_ways(plain, behind) == both_ways(behind, plain) == {"gateway", "engine"}
    for setting in (BASE[1], "serving.bind=0.0.0.0"):
        assert both_ways(of(setting), behind) == {"gateway", "engine"}


@pytest.mark.parametrize(
    ("nodes", "endpoint"),
    [
        ("gpu-[1:2]", "stays up; replicas are drained first, 1 at a time"),
        ("gpu-1", "goes down while a guard is replaced, since no other replica serves"),
    ],
)
def test_a_new_guard_takes_its_replica_out_for_a_moment(nodes, endpoint):
    before, after = (deployment(nodes, *BASE, *more) for more in ([], ["gateway.metrics_allow=10.0.0.0/8"]))
    text = views.text(compare(before, after))
    assert f"Endpoint: {endpoint}." in text
    assert "Restart sidecars of " in text and " 0 to restart, " in text


def test_a_sidecar_that_has_drifted_is_mended_alone():
    observed = running(fronted())
    observed["gpu-2"]["servers"]["guard-0"]["drift"] = ["it was removed"]
    (swap,) = plan(fronted(), observed).swaps
    assert [it.ids for it in swap.starts] == [{("gpu-2", "guard-0")}]


def test_a_replica_whose_sidecars_were_stopped_by_a_killed_change_falls_back_to_them():
    observed = running(fronted())
    del observed["gpu-1"]["servers"]["guard-0"]
    swap = plan(fronted("gateway.guard_port=9000"), observed, fronted()).swaps[0]
    assert [it.ids for it in swap.would_put_back] == [{("gpu-1", "guard-0")}]


@pytest.mark.parametrize(
    "change", ["serving.max_sequences=7", "gateway.image=caddy:3", "gateway.hang_seconds=9"]
)
def test_site_yml_takes_the_replicas_in_the_order_of_apply(monkeypatch, tmp_path, change):
    before = deployment("gpu-[1:5]", *BASE)
    after = deployment("gpu-[1:6]", *BASE, "gateway.hosts=[edge, new]", "gateway.port=443", change)
    observed = running(before)
    for host in before.hosts.keys() - {"edge"}:
        observed[host]["servers"]["engine-0"]["upstream"] = {"address": host, "port": 8100}
    observed["edge"]["routes"] = {f"gpu-{n}:0": {"address": f"gpu-{n}", "port": 8100} for n in (1, 2, 3, 4)}
    observed["gpu-3"]["servers"]["engine-0"]["health"] = {"problem": {"message": "it talks nonsense"}}
    observed["gpu-4"]["servers"]["engine-0"]["listening"] = False

    def node(host):
        made = Node("demo", {}, root=tmp_path)
        made.deployment, made.host = after.spec, after.hosts[host]
        return made

    nothing = {"servers": {}, "routes": None}
    monkeypatch.setattr(health, "examine", lambda own: observed.get(own.host["host"], nothing))
    turns = site.order(node("edge"), [site.survey(node(host)) for host in after.hosts])
    names = [replica["name"] for replica in turns]
    assert names == " ".join(order(plan(after, observed, before))).split()
    assert (names[0], names[-1], len(names)) == ("new:gateway", "edge:gateway", 8)
