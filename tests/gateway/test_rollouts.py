"""Changes to a deployment behind a gateway, while clients stream through it."""

import contextlib
import json
import re
import ssl
import sys
from http.client import HTTPSConnection
from pathlib import Path

import pytest

from orchestrator.profile.schema.gateway import Gateway
from tests.lab import gateway
from tests.lab.gateway import Load
from tests.lab.host import checked, wait_until

pytestmark = pytest.mark.lab
KEY = "sk-first-key-7c1e09b4d2"


class Cluster:
    """Three replicas on two hosts, with a gateway on a host of its own and one on an engine's."""

    def __init__(self, lab, runtime, metered=False):
        self.lab, self.runtime, self.metered = lab, runtime, metered
        self.edge = lab.add_host(docker=runtime == "docker", systemd=runtime == "process")
        self.nodes = lab.add_hosts(2, docker=runtime == "docker")
        self.replicas = {"gpu-02:0", "gpu-02:1", "gpu-03:0"}
        named = {"keys": {"tester": {"key": {"env": "KEYS"}}}} if metered else {}
        self.gateway = gateway.settings(lab, [self.edge, self.nodes[0]], runtime, **named)
        self.keys = KEY
        self.write()
        self.run("apply", "--yes")
        self.context = ssl.create_default_context(cadata=self.run("certificate").stdout)

    def write(self, env=None, **settings):
        self.profile = self.lab.profile(
            self.nodes,
            runtime=self.runtime,
            nodes=["gpu-02", {"host": "gpu-03", "devices": [0]}],
            replicas=3,
            hardware={"devices_per_node": 2},
            engine={"env": env or {}},
            serving={} if self.metered else {"api_key": {"env": "KEYS"}},
            health={"answer_timeout_seconds": 4},
            gateway=self.gateway | {"hang_seconds": 4} | settings,
        )

    def run(self, command, *arguments, expect=0):
        return self.lab.m3deploy(command, self.profile, *arguments, expect=expect, env={"KEYS": self.keys})

    def load(self, host=None):
        return Load(self.lab, (host or self.edge).address, 8443, KEY, context=self.context)

    def engines(self, hosts=None, **switches):
        """What each stand-in engine reports, once it has been given these switches."""
        places = [(self.nodes[0], 8000), (self.nodes[0], 8001), (self.nodes[1], 8000)]
        return [
            self.lab.http(f"http://127.0.0.1:{port}/standin", switches or None, on=host).json()
            for host, port in places
            if host in (hosts or self.nodes)
        ]

    def versions(self, hosts=None):
        return [engine["env"].get("VERSION") for engine in self.engines(hosts)]

    def status_of(self, key):
        url, headers = f"https://{self.edge.address}:8443/v1/models", {"Authorization": f"Bearer {key}"}
        return self.lab.http(url, headers=headers, context=self.context).status


@pytest.fixture(scope="module", params=["process", pytest.param("docker", marks=pytest.mark.slow)])
def running(request, new_lab, caddy, metered):
    with new_lab() as lab:
        yield Cluster(lab, request.param, metered)


@pytest.fixture
def cluster(running):
    """As the test before left it, with the profile of what runs."""
    write_sidecars(running)
    return running


def wait_for_all(load, replicas):
    start = len(load.outcomes)
    wait_until(lambda: {it.replica for it in load.outcomes[start:]} >= replicas, "every replica to serve")


def test_a_rolling_update_loses_and_cuts_no_request(cluster):
    cluster.write({"VERSION": "2"})
    with cluster.load() as first, cluster.load(cluster.nodes[0]) as second:
        cluster.run("apply", "--yes")
        wait_for_all(first, cluster.replicas)
        wait_for_all(second, cluster.replicas)
    assert first.failures == second.failures == []
    assert cluster.versions() == ["2"] * 3
    status = json.loads(cluster.run("status", "--format=json").stdout)
    assert status["healthy"] and status["endpoint"] == "https://gpu-01:8443/v1"


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        pytest.param(
            {"STANDIN_CRASH": "torch.OutOfMemoryError: CUDA out of memory."},
            "out-of-memory",
            marks=pytest.mark.slow,
        ),
        pytest.param({"STANDIN_HANG": "1"}, "no-answer", marks=pytest.mark.slow),
        ({"STANDIN_NONSENSE": "1"}, "wrong-answer"),
    ],
    ids=["crash", "hang", "nonsense"],
)
def test_a_bad_version_is_rolled_back_with_no_request_lost(cluster, fault, code):
    before = cluster.versions()
    cluster.write({"VERSION": "bad", **fault})
    with cluster.load() as load:
        result = cluster.run("apply", "--yes", expect=1)
        wait_for_all(load, cluster.replicas)
    assert load.failures == []
    assert code in result.stdout + result.stderr
    assert cluster.versions() == before


@pytest.mark.slow
def test_rotating_keys_restarts_nothing(cluster):
    def processes():
        return [
            host.out("pgrep -f '[c]addy.* run |[w]atch.py|[v]llm serve'")
            for host in (cluster.edge, *cluster.nodes)
        ]

    before = processes()
    with cluster.load() as load:
        cluster.keys = f"{KEY},sk-second-key-5a8f36e1c0"
        plan = cluster.run("plan").stdout
        assert ("key-tester" if cluster.metered else "api-key") in plan and "sk-" not in plan
        cluster.run("apply", "--yes")
        assert cluster.status_of("sk-second-key-5a8f36e1c0") == 200
        cluster.keys = KEY
        cluster.run("apply", "--yes")
        assert cluster.status_of("sk-second-key-5a8f36e1c0") == 401
    assert load.failures == [] and processes() == before
    assert not json.loads(cluster.run("plan", "--format=json").stdout)["changed"]


def engine_pids(cluster):
    return [engine["pid"] for engine in cluster.engines()]


def sidecar_pids(cluster):
    """The guards', and the watchers'."""
    patterns = ("[c]addy.* run .*guard-", "[w]atch.py")
    return [
        {(host.name, pid) for host in cluster.nodes for pid in host.out(f"pgrep -f '{it}'").split()}
        for it in patterns
    ]


def write_sidecars(cluster, **settings):
    cluster.write({"VERSION": version} if (version := cluster.versions()[0]) else {}, **settings)


def apply_edited(cluster, edit):
    """`apply`, by an m3deploy whose sidecars' source has had this edit."""
    lines = [
        "from orchestrator.cli.main import main",
        "from orchestrator.resolve import gateway",
        "from orchestrator.spec.caddy import guard",
        "watcher = gateway.watcher_files()",
        "gateway.watcher_files = lambda: watcher",
        edit,
        "main()",
    ]
    command = [sys.executable, "-c", "\n".join(lines), "apply", cluster.profile, "--yes"]
    return cluster.lab.run(command, env={"KEYS": KEY})


@contextlib.contextmanager
def unnoticed(cluster):
    """What happens within loses no request, and restarts no engine."""
    before = engine_pids(cluster)
    with cluster.load() as load:
        yield
        wait_for_all(load, cluster.replicas)
    assert (load.failures, engine_pids(cluster)) == ([], before)


def test_verify_and_tunnel_go_through_the_gateway(cluster):
    checks = json.loads(cluster.run("verify", "--format=json").stdout)["checks"]
    assert {it["replica"] for it in checks if it["check"] == "key" and it["ok"]} == cluster.replicas
    with cluster.lab.start_m3deploy("tunnel", cluster.profile) as tunnel:
        try:
            url = tunnel.stdout.readline().strip()
            assert url == "https://127.0.0.1:8443/v1"
            assert cluster.lab.http(f"{url}/models", context=cluster.context).status == 401
        finally:
            tunnel.terminate()


def test_sidecars_are_replaced_under_load_without_their_engines(cluster):
    guards, watchers = sidecar_pids(cluster)
    write_sidecars(cluster, hang_seconds=5, metrics_allow="10.0.0.0/8")
    with unnoticed(cluster):
        report = json.loads(cluster.run("apply", "--yes", "--format=json").stdout)
    # metrics_allow replaces the meters too.
    expected = {"setting", "sidecar", *(["gateway"] if cluster.metered else [])}
    assert {change["kind"] for change in report["changes"]} == expected
    new_guards, new_watchers = sidecar_pids(cluster)
    assert (len(new_guards - guards), len(new_watchers - watchers)) == (3, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit",
    ["guard.configuration = lambda **_: {'no': 1}", "watcher['watch.py'] = 'exit(1)'"],
    ids=["guard", "watcher"],
)
def test_a_sidecar_that_cannot_start_is_put_back_without_its_engine(cluster, edit):
    with unnoticed(cluster):
        assert "the previous version is back" in apply_edited(cluster, edit).stderr
    assert json.loads(cluster.run("status", "--format=json").stdout)["healthy"]


@pytest.mark.slow
def test_site_yml_replaces_sidecars_under_load_without_their_engines(cluster):
    write_sidecars(cluster, hang_seconds=6, guard_port=8101)
    cluster.run("render", "--out", "bundle")
    with unnoticed(cluster):
        command = [Path(sys.executable).with_name("ansible-playbook"), "site.yml"]
        checked(cluster.lab.run(command, cwd=cluster.lab.home / "bundle", env={"KEYS": KEY}))
    cluster.run("plan", "--exit-code")


@pytest.mark.slow
def test_a_new_watcher_is_rolled_out_under_load_without_the_engines_or_guards(cluster):
    cluster.run("apply", "--yes")
    guards, watchers = sidecar_pids(cluster)
    with unnoticed(cluster):
        checked(apply_edited(cluster, "watcher['watch.py'] += '# New.'"))
    new_guards, new_watchers = sidecar_pids(cluster)
    assert (new_guards, len(new_watchers - watchers)) == (guards, 3)


@pytest.mark.slow
def test_every_setting_of_the_gateway_changes_under_load_without_the_engines(cluster):
    lab, (first, second) = cluster.lab, cluster.nodes
    own = gateway.certificate(["gpu-01", "gpu-02", "llm.example.com", cluster.edge.address])
    for name, text in own._asdict().items():
        (lab.home / f"{name}.pem").write_text(text)
    cluster.context.load_verify_locations(cadata=own.public)
    # These reload a gateway, which closes idle connections.
    reloading = {
        "names": "llm.example.com",
        "tls": {
            "certificate": {"file": str(lab.home / "public.pem")},
            "key": {"file": str(lab.home / "key.pem")},
        },
        "allow": "0.0.0.0/0",
        "max_request_mib": 1,
        "max_held_mib": 512,
        "routes": ["POST /v1/chat/completions"],
        "fallback": {"url": "http://127.0.0.1:9/v1"},
        "routing": "conversation",
        "max_replica_requests": 64,
        "origins": ["https://chat.example.com"],
    }
    sidecars = {"hang_seconds": 7, "guard_port": 8200, "metrics_allow": "192.0.2.0/24"}
    moving = {"hosts": [cluster.edge.name, second.name]}
    # These restart the gateway that the clients use.
    restarting = {"port": 8444, "bind": "::", "image": "unused", "download": None}
    restarting["meter_port"] = 9444
    if cluster.runtime == "docker":
        restarting["image"] = lab.registry.push(gateway.image("lab/other-caddy:1"))
    else:
        download = cluster.gateway["download"]
        restarting["download"] = download | {"checksum": [download["checksum"], "0" * 64]}
    # These need a named key, and the first one gives the engines a flag.
    of_the_meter = {"keys", "meter_image"}
    # These need roles: see tests/pools/test_pair_changes.py.
    of_the_router = {"router_image", "router_port"}
    covered = {*reloading, *sidecars, *moving, *restarting, *of_the_meter, *of_the_router}
    assert covered == Gateway.model_fields.keys()

    before = engine_pids(cluster)
    write_sidecars(cluster, **sidecars, **moving)
    with unnoticed(cluster):
        cluster.run("apply", "--yes")
    assert not first.exists("/var/lib/m3deploy/deployments/demo/servers/gateway")
    for settings in (reloading, restarting):
        write_sidecars(cluster, **sidecars, **moving, **settings)
        with cluster.load() as load:
            cluster.run("apply", "--yes")
        # A request may find its connection closed or refused. None is cut, or gets an error.
        assert [
            it
            for it in load.failures
            if it.replica or not re.match("Remote|Connection|Broken|SSL", it.problem)
        ] == []
        assert engine_pids(cluster) == before
    write_sidecars(cluster)
    cluster.run("apply", "--yes")
    assert engine_pids(cluster) == before


def is_closed(cluster):
    return not cluster.edge.out("ss -Htln 'sport = :8443'")


def test_a_restarting_gateway_finishes_a_stream_from_before_its_last_reload(cluster):
    cluster.run("apply", "--yes")
    body = {"messages": [{"role": "user", "content": "Count."}], "max_tokens": 2000, "stream": True}
    connection = HTTPSConnection(cluster.edge.address, 8443, timeout=60, context=cluster.context)
    with contextlib.closing(connection):
        cluster.engines(token_seconds=0.05)
        with cluster.lab.network():
            connection.request(
                "POST", "/v1/chat/completions", json.dumps(body), {"Authorization": f"Bearer {KEY}"}
            )
        stream = connection.getresponse()
        write_sidecars(cluster, max_request_mib=2)
        cluster.run("apply", "--yes")
        with cluster.lab.start_m3deploy(
            "restart", cluster.profile, "--replica=gpu-01:gateway", "--yes"
        ) as restart:
            wait_until(lambda: is_closed(cluster), "the port to close")
            cluster.engines(token_seconds=0.001)
            assert stream.read().endswith(b"data: [DONE]\n\n")
            cluster.engines(token_seconds=0.02)
            assert restart.wait(60) == 0
    assert cluster.status_of(KEY) == 200


@pytest.mark.slow
def test_apply_mends_a_gateway_whose_stop_was_cut_short(cluster):
    cluster.run("apply", "--yes")
    admin = "curl -f --unix-socket /var/lib/m3deploy/deployments/demo/gateway/admin.sock"
    listen = "http://127.0.0.1/config/apps/http/servers/main/listen"
    cluster.edge.out(f"{admin} -X PATCH -H 'Content-Type: application/json' -d [] {listen}")
    wait_until(lambda: is_closed(cluster), "the port to close")
    cluster.run("status", expect=1)
    cluster.run("apply", "--yes")
    assert cluster.status_of(KEY) == 200


@pytest.mark.slow
def test_the_gateways_own_settings_change_and_roll_back(cluster):
    before = engine_pids(cluster)
    write_sidecars(cluster, allow="192.0.2.0/24")
    cluster.run("apply", "--yes")
    assert cluster.status_of(KEY) == 403
    assert json.loads(cluster.run("status", "--format=json").stdout)["healthy"]
    cluster.run("verify", "--check=chat")
    cluster.run("rollback", "--yes")
    assert cluster.status_of(KEY) == 200
    assert engine_pids(cluster) == before


@pytest.mark.slow
def test_a_hung_replica_is_ejected_reported_and_restarted(cluster):
    cluster.lab.http("http://127.0.0.1:8000/standin", {"hang": 1}, on=cluster.nodes[1])
    wait_until(
        lambda: cluster.nodes[1].exists("/var/lib/m3deploy/deployments/demo/hung/engine-0"), "ejection"
    )
    with cluster.load() as load:
        assert load.wait_for_more(20) == cluster.replicas - {"gpu-03:0"}
        assert not json.loads(cluster.run("status", "--format=json", expect=1).stdout)["healthy"]
        cluster.run("apply", "--yes")
        wait_for_all(load, cluster.replicas)
    assert load.failures == []


@pytest.mark.slow
def test_an_excluded_node_stays_out_of_the_gateway_until_it_is_up_to_date(cluster):
    alive, dead = cluster.nodes
    dead.cut()
    cluster.write({"VERSION": "3"})
    with cluster.load() as load:
        cluster.run("apply", "--yes", "--exclude", dead.name)
        dead.restore()
        assert load.wait_for_more(40) == cluster.replicas - {"gpu-03:0"}
        assert cluster.versions([alive]) == ["3", "3"] and cluster.versions([dead]) != ["3"]
        cluster.run("apply", "--yes")
        wait_for_all(load, cluster.replicas)
    assert load.failures == [] and cluster.versions() == ["3"] * 3


@pytest.mark.slow
def test_destroy_leaves_no_proxy_and_no_key(cluster):
    cluster.run("destroy", "--yes")
    for host in cluster.edge, *cluster.nodes:
        assert not [line for line in host.processes() if "m3deploy" in line]
        assert not host.exists("/var/lib/m3deploy/deployments/demo")


@pytest.mark.slow
def test_a_gateway_comes_moves_and_goes_for_an_account_that_is_not_root(lab, caddy):
    (host,) = lab.add_hosts(1)

    def apply(**changes):
        own = {"ssh": {"user": "dockerer"}, "storage": {"weights": "/home/dockerer/models"}}
        profile = lab.profile([host], serving={"api_key": {"env": "KEYS"}}, **own, **changes)
        lab.m3deploy("apply", profile, "--yes", env={"KEYS": KEY})
        lab.m3deploy("verify", profile, "--check=chat", "--check=key")
        return profile

    apply()
    root = lab.m3deploy("certificate", apply(gateway=gateway.settings(lab, [host]))).stdout
    host.reboot()
    context = ssl.create_default_context(cadata=root)

    def is_back():
        with contextlib.suppress(OSError):
            return lab.http(f"https://{host.address}:8443/health", context=context).status == 200

    wait_until(is_back, "the gateway after a reboot", interval=0.5)
    apply(gateway=gateway.settings(lab, [host], tls="off"))
    assert lab.http(f"http://{host.address}:8080/health").status == 200
    profile = apply()
    assert host.containers() == ["m3deploy.demo.engine-0"]
    lab.m3deploy("destroy", profile, "--yes")
    assert not host.exists("/home/dockerer/.local/state/m3deploy/deployments/demo")
