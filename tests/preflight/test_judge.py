"""Rules that the lab cannot stage, judged on the facts that the stand-in tools give."""

import copy

import pytest
import yaml

from orchestrator.node.preflight.judge import Verdict, judge, peers
from orchestrator.node.preflight.read import hccn, rdma
from orchestrator.node.preflight.read.tools import read_devices
from orchestrator.profile.load import load_profile
from orchestrator.resolve.build import resolve
from tests.lab import vendors

H200, AMD, ASCEND = "m3-bf16-h200", "m3-mxfp4-mi355x", "m3-int8-ascend910b"
NO_PROXY = {"variables": [], "exempt": ""}
SOUND = {
    "unread": {},
    "ports": [],
    "claims": [],
    "traffic": [],
    "machine": {
        "cpu_architecture": "x86_64",
        "is_root": True,
        "has_systemd": True,
        "keeps_units": True,
        "memory_total_mib": 2 << 20,
        "memory_available_mib": 1 << 20,
        "shm_total_mib": 1 << 20,
        "shm_free_mib": 1 << 20,
        "memlock_bytes": 64 << 10,
        "proxy": NO_PROXY,
        "absent_devices": [],
        "closed_devices": [],
        "absent_mounts": [],
    },
    "docker": {
        "state": "read",
        "version": "27.3.1",
        "root": "/var/lib/docker",
        "cgroup_driver": "systemd",
        "security_options": [],
        "nvidia_hook": True,
        "proxy": NO_PROXY,
        "images": {},
    },
    "supplies": {"wants_weights": True, "disks": [], "hub_urls": [], "weights": [], "pythons": {}},
}


class Site:
    """The first node of a profile. A test changes `facts`, and asks for the `outcome`."""

    def __init__(self, install, profile, sets, has, faults):
        deployment = resolve(load_profile(profile, sets))
        self.spec, self.host = deployment.spec, next(iter(deployment.hosts.values()))
        for name, script in vendors.tools(
            has or self.spec["pools"]["main"]["requirements"]["accelerator"], **faults
        ).items():
            install(name, script)
        self.facts = copy.deepcopy(SOUND)
        self.facts["accelerators"] = read_devices(
            self.spec["pools"]["main"]["requirements"]["vendor"], 5, True
        )
        self.surveys = {self.host["host"]: self.facts}
        if self.host["servers"][0]["group"]:
            self.facts["fabric"] = {
                "fault": None,
                "address": "192.0.2.1",
                "interface": "bond0",
                "interfaces": {"lo": ["127.0.0.1"], "bond0": ["192.0.2.1"]},
                "hostname_addresses": ["192.0.2.1"],
                "rdma": rdma.read(5),
                "chips": hccn.read(list(range(8)), 5)
                if self.spec["pools"]["main"]["platform"] == "ascend"
                else [],
            }
            self.surveys["node-2"] = {"listening": [29500]}

    def verdict(self, **options):
        return judge(self.spec, self.host, self.surveys, {"failed": [], "pings": []}, True, **options)

    def outcome(self, **options):
        return sorted(f"{it['severity']} {it['code']}" for _, it in self.verdict(**options).findings)

    def words(self):
        return " ".join(finding["message"] for _, finding in self.verdict().findings)


@pytest.fixture
def site(install):
    return lambda profile, *sets, has=None, **faults: Site(install, profile, sets, has, faults)


@pytest.mark.parametrize(
    ("pulls_by_proxy", "status", "reason", "fix"),
    [
        (False, 0, "timed out", "daemon has no proxy"),
        (True, 500, "connection refused", "a route, proxy or mirror"),
        (True, 500, "x509: certificate signed by unknown authority", "certs.d"),
        (False, 500, "http: server gave HTTP response to HTTPS client", "insecure-registries"),
    ],
)
def test_the_setting_that_dockers_daemon_lacks_is_named(site, pulls_by_proxy, status, reason, fix):
    node = site(H200, "network.proxy=http://proxy:3128")
    image = {"architectures": [], "status": status, "reason": reason}
    node.facts["docker"].update(pulls_by_proxy=pulls_by_proxy, images={"x": image})
    assert [fix in finding["fix"] for _, finding in node.verdict().findings] == [True]


@pytest.mark.parametrize(
    ("profile", "faults", "outcome"),
    [
        (H200, {}, []),
        (H200, {"name": "NVIDIA H200 NVL", "pcie": True, "fabric": "N/A, N/A"}, ["warning pcie-only"]),
        (H200, {"name": "NVIDIA GH200 144G HBM3e"}, ["error device-model"]),
        (H200, {"has": "h100"}, ["error device-model"]),
        (H200, {"count": 7}, ["error device-count"]),
        (H200, {"memory_mib": 140000}, []),
        (H200, {"fabric": "Completed, Insufficient Resources"}, ["error fabric-manager"]),
        (H200, {"ecc": "[N/A]"}, ["warning check-unknown"]),
        (H200, {"used_mib": 600}, []),
        (H200, {"used_mib": 5000}, ["warning gpu-busy"]),
        (H200, {"used_mib": 12000}, ["error gpu-busy"]),
        (
            "m3-nvfp4-b200",
            {"has": "gb200", "count": 8},
            ["error device-model", "warning container-loses-gpu"],
        ),
        (AMD, {"name": "AMD Radeon Graphics"}, []),
        (AMD, {"has": "mi300x"}, ["error device-model"]),
        (AMD, {"each": {1: {"ecc": 1}}}, ["error ecc"]),
        (AMD, {"pcie": True}, ["warning pcie-only"]),
        (AMD, {"driver": "6.8.5"}, ["warning driver-mismatch"]),
        (AMD, {"driver": "6.8.0-51-generic"}, ["warning check-unknown"]),
        (ASCEND, {}, []),
        (ASCEND, {"name": "910B4-1"}, []),
        (ASCEND, {"name": "910B4", "memory_mib": 32768, "used_mib": 2829}, ["error device-memory"]),
        (ASCEND, {"each": {0: {"used_mib": 29954}}}, ["error gpu-busy"]),
        (ASCEND, {"each": {3: {"health": "Warning"}}}, ["warning device-unhealthy"]),
        (ASCEND, {"each": {3: {"health": "Critical"}}}, ["error device-unhealthy"]),
        (ASCEND, {"each": {3: {"link": "DOWN", "net_health": "Fault"}}}, ["error npu-network"]),
        (ASCEND, {"each": {3: {"net_health": "Fault"}}}, ["error npu-network"]),
        (ASCEND, {"net_health": "Init"}, ["warning check-unknown"]),
    ],
)
def test_devices(site, profile, faults, outcome):
    found = site(profile, **faults).outcome()
    assert [each for each in found if "loses" not in each] == [
        each for each in outcome if "loses" not in each
    ]


def test_only_the_deployments_own_devices_count(site):
    node = site("m3-mxfp8-b300", each={7: {"ecc": 3, "used_mib": 200000}})
    assert node.outcome() == ["warning container-loses-gpu"]


def test_staging_needs_no_free_device_or_port(site):
    node = site(H200, used_mib=100000)
    node.facts["ports"] = [{"port": 8000, "bind": "127.0.0.1", "problem": "taken", "holder": None}]
    assert (node.outcome(), node.outcome(for_staging=True)) == (["error gpu-busy", "error port-in-use"], [])


def test_our_server_is_ours_even_where_the_tool_lists_no_process(site):
    node = site(H200, used_mib=130000)
    node.facts["claims"] = [
        {"deployment": H200, "server": "engine-0", "devices": list(range(8)), "ports": [8000]}
    ]
    assert node.outcome() == ["error gpu-busy"]
    node.facts["serving"] = True
    assert node.outcome() == []


@pytest.mark.parametrize(
    ("driver", "sets", "outcome"),
    [
        ("580.65.06", [], []),
        ("575.57.08", [], ["warning driver-mismatch"]),
        ("560.35.03", [], ["error driver-mismatch"]),
        ("575.57.08", ["engine.image=vllm/vllm-openai:v0.27.1-cu129"], []),
        ("570.26", ["engine.image=vllm/vllm-openai:v0.27.1-cu129"], ["warning driver-mismatch"]),
        ("570.26", ["engine.env.VLLM_ENABLE_CUDA_COMPATIBILITY=1"], ["warning driver-mismatch"]),
        ("595.45.04", ["engine.image=vllm/vllm-openai:v0.27.1-cu132"], []),
        ("580.65.06", ["engine.image=vllm/vllm-openai:v0.27.1-cu133"], ["warning driver-mismatch"]),
        ("560.35.03", ["engine.image=vllm/vllm-openai:v0.27.1-cu132"], ["error driver-mismatch"]),
        ("570.26", ["engine.version=0.11.2"], ["warning check-unknown"]),
        ("570.26", ["preflight.min_driver=570"], []),
        ("590.48.01", ["preflight.min_driver=595.10"], ["error driver-mismatch"]),
    ],
)
def test_driver_against_the_build(site, driver, sets, outcome):
    assert site(H200, *sets, driver=driver).outcome() == outcome


@pytest.mark.parametrize("branch", [530, 535, 545, 550, 555, 560, 565, 570, 575, 580])
def test_the_driver_has_one_verdict_before_and_after_the_pull(site, branch):
    node = site(H200, driver=f"{branch}.1")
    before = node.outcome()
    # As in nvidia/cuda:13.0.2, which repeats the list for each brand.
    older = (f"brand=tesla,driver>={it},driver<{it + 1}" for it in (535, 550, 565, 570, 575))
    env = {"NVIDIA_REQUIRE_CUDA": " ".join(["cuda>=13.0", *older])}
    image = {"present": True, "architectures": ["amd64"], "env": env, "status": 200}
    node.facts["docker"]["images"] = {node.host["servers"][0]["container"]["image"]: image}
    assert node.outcome() == before


@pytest.mark.parametrize(("driver", "outcome"), [("25.5.2", ["warning driver-mismatch"]), ("26.0.rc1", [])])
def test_an_ascend_driver_against_the_one_that_the_release_names(site, driver, outcome):
    assert site("m27-int8-ascend910b", driver=driver).outcome() == outcome


@pytest.mark.parametrize(
    ("driver", "outcome"), [("530.30.02", "error"), ("535.161.08", "warning"), ("550.1", "")]
)
def test_an_image_on_the_node_speaks_for_itself(site, driver, outcome):
    node = site(H200, driver=driver)
    env = {"NVIDIA_REQUIRE_CUDA": "cuda>=12.4 brand=tesla,driver>=535,driver<536"}
    image = {"present": True, "architectures": ["amd64"], "env": env, "status": 200}
    node.facts["docker"]["images"] = {node.host["servers"][0]["container"]["image"]: image}
    assert node.outcome() == [f"{outcome} driver-mismatch"] * bool(outcome)


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ("docker: {version: 18.09.0}", "error docker-too-old"),
        ("docker: {state: missing}", "error docker-missing"),
        ("docker: {images: {x: {architectures: [arm64], status: 200}}}", "error cpu-architecture"),
        ("docker: {version: 19.03.15}", "warning docker-too-old"),
        ("docker: {version: 20.10.9}", "warning docker-too-old"),
        ("docker: {version: 20.10.10, security_options: [name=selinux]}", ""),
        ("docker: {security_options: [name=userns]}", "error docker-unsupported"),
        ("docker: {security_options: [name=rootless]}", "error docker-unsupported"),
        ("docker: {root: /var/snap/docker/common/var-lib-docker}", "error docker-unsupported"),
        ("docker: {images: {x: {architectures: [], status: 0, reason: timed out}}}", "warning check-unknown"),
        (
            "docker: {images: {x: {architectures: [], status: 500, reason: toomanyrequests}}}",
            "warning check-unknown",
        ),
        (
            "docker: {images: {x: {architectures: [], status: 500, reason: refused}}}",
            "error registry-unreachable",
        ),
        ("machine: {shm_free_mib: 64}", "error shm"),
        ("machine: {memory_available_mib: 8000}", "warning ram"),
        ("machine: {absent_devices: [/dev/kfd]}", "error device-access"),
        ("machine: {absent_mounts: [/usr/local/dcmi]}", "error mount-missing"),
        ("machine: {proxy: {variables: [http_proxy], exempt: ''}}", "warning proxy"),
        ("machine: {proxy: {variables: [http_proxy], exempt: 'localhost, 127.0.0.0/8'}}", ""),
        ("supplies: {pythons: {python3: '3.9'}}", "error python-unsupported"),
        ("supplies: {pythons: {python3: No module named ensurepip}}", "error python-missing"),
        ("supplies: {haproxy: ''}", "error meter-program"),
        ("supplies: {haproxy: HAProxy version 2.4.22 +LUA}", "error meter-program"),
        ("supplies: {haproxy: HAProxy version 3.2.0 -LUA}", "error meter-program"),
        ("supplies: {haproxy: HAProxy version 2.10.1 +LUA}", ""),
        ("accelerators: {switch_unmanaged: true}", "error fabric-manager"),
    ],
)
def test_host(site, changes, outcome):
    node = site(H200)
    for part, values in yaml.safe_load(changes).items():
        node.facts[part].update(values)
    assert node.outcome() == [outcome] * bool(outcome)


def test_weights_offloaded_to_more_ram_than_there_is(site):
    assert site(H200, "engine.args.cpu-offload-gb=300").outcome() == ["error ram"]


@pytest.mark.parametrize(
    ("sets", "down", "outcome"),
    [
        ([], (), []),
        ([], (2,), ["warning rdma-link"]),
        ([], range(8), ["error rdma-link"]),
        (["engine.env.NCCL_IB_HCA='=mlx5_1:1,mlx5_2:1'"], (2,), ["error rdma-link"]),
        (["engine.env.NCCL_IB_HCA=^mlx5_2"], (2,), ["warning rdma-link"]),
        (["engine.env.NCCL_SOCKET_IFNAME=bond"], (), []),
        (["engine.env.GLOO_SOCKET_IFNAME=eth0"], (), ["error network-interface"]),
    ],
)
def test_fabric(site, sets, down, outcome):
    node = site(H200, "parallel.pipeline=2", *sets)
    for index in down:
        node.facts["fabric"]["rdma"][index]["state"] = "Down"
    assert node.outcome() == outcome


def test_a_name_that_resolves_to_loopback(site):
    node = site(ASCEND)
    node.facts["fabric"]["hostname_addresses"] = ["127.0.1.1"]
    assert node.outcome() == ["warning network-interface"]


@pytest.mark.parametrize(
    "part", ["machine", "docker", "ports", "claims", "supplies", "accelerators", "fabric"]
)
def test_a_part_that_could_not_be_read_is_unknown_and_never_ok(site, part):
    node = site(H200, "parallel.pipeline=2")
    del node.facts[part]
    node.facts["unread"][part] = "no answer in time"
    assert set(node.outcome()) == {"warning check-unknown"}
    assert False in node.verdict().decided.values()


# The tool's GPUs 4 to 7 are the driver's first, and so the engine's 0 to 3.
SWAPPED = {index: {"node_id": 2 + (index + 4) % 8} for index in range(8)}


@pytest.mark.parametrize("runtime", [[], ["engine.runtime=process", "engine.packages=[vllm==0.27.1]"]])
@pytest.mark.parametrize(("busy", "errors"), [(1, []), (5, ["error gpu-busy"])])
def test_on_amd_the_gpus_are_judged_that_the_engine_will_take(site, runtime, busy, errors):
    each = SWAPPED | {busy: SWAPPED[busy] | {"used_mib": 200_000}}
    half = site("m3-mxfp4-mi355x-tp4", *runtime, each=each)
    assert half.host["servers"][0]["env"]["HIP_VISIBLE_DEVICES"] == "0,1,2,3"
    assert half.outcome() == [*errors, "warning device-numbers"]
    assert "amd-smi shows devices 0, 1, 2, 3 as 4, 5, 6, 7" in half.words()


def test_amds_order_matters_only_on_part_of_a_node(site):
    untold = {index: {"node_id": "N/A"} for index in range(8)}
    assert site(AMD, each=SWAPPED).outcome() == site(AMD, each=untold).outcome() == []
    assert site("m3-mxfp4-mi355x-tp4", each=untold).outcome() == ["warning check-unknown"]


@pytest.mark.parametrize(
    ("sets", "channels", "daemon", "words"),
    [
        ([], [0], True, None),
        ([], [], False, "no IMEX channel at /dev/nvidia-caps-imex-channels/channel0"),
        ([], [0], False, "the IMEX daemon"),
        (["engine.env.NVIDIA_IMEX_CHANNELS=7"], [0], True, "channel7"),
        (["engine.env.NCCL_MNNVL_ENABLE=0"], [], False, None),
        (["parallel.tensor=4"], [], False, None),
    ],
)
def test_imex(site, sets, channels, daemon, words):
    rack = site("m3-nvfp4-gb200", "parallel.tensor=8", *sets)
    paths = [f"/dev/nvidia-caps-imex-channels/channel{number}" for number in channels]
    rack.facts["accelerators"].update(imex_channels=paths, imex_daemon=daemon)
    rack.facts["machine"].update(
        cpu_architecture="aarch64",
        absent_devices=sorted(set(rack.host["servers"][0]["container"]["devices"]) - set(paths)),
    )
    assert rack.outcome() == (["error imex"] if words else [])
    assert (words or "") in rack.words()


@pytest.mark.parametrize(
    ("part", "known_as"),
    [
        ({"name": "NVIDIA L40S", "architecture": "8.9", "memory_mib": 46068}, "l40s"),
        ({"name": "NVIDIA A100-SXM4-40GB", "architecture": "8.0", "memory_mib": 40960}, "a100-40gb"),
        ({"name": "NVIDIA L40", "architecture": "8.9", "memory_mib": 46068}, "l40"),
        ({"name": "NVIDIA GB10", "architecture": "12.1", "memory_mib": "[N/A]"}, "gb10"),
    ],
)
def test_the_description_of_another_part_passes_once_it_is_in_the_profile(site, part, known_as):
    (fix,) = [it["fix"] for _, it in site(H200, **part).verdict().findings if it["code"] == "device-model"]
    hardware = yaml.safe_load(fix[fix.index("hardware:") :])["hardware"]
    node = site(H200, *(f"hardware.{key}={value}" for key, value in hardware.items()), has="h200", **part)
    assert node.spec["pools"]["main"]["requirements"]["accelerator"] == known_as
    assert [each for each in node.outcome() if "device-" in each or "unknown" in each] == []


@pytest.mark.parametrize(("available_mib", "is_busy"), [(118_000, False), (90_000, True)])
def test_unified_memory_is_free_if_the_hosts_is(site, available_mib, is_busy):
    sets = ("hardware.accelerator=gb10", "parallel.tensor=1", "serving.memory_fraction=0.8")
    node = site(H200, *sets, has="h200", count=1, name="NVIDIA GB10", memory_mib="[N/A]")
    machine = {
        "cpu_architecture": "aarch64",
        "memory_total_mib": 122_501,
        "memory_available_mib": available_mib,
    }
    node.facts["machine"] |= machine
    assert [each for each in node.outcome() if "loses" not in each] == ["error gpu-busy"] * is_busy


@pytest.mark.parametrize(("has_systemd", "said"), [(True, "does not linger"), (False, "has no systemd")])
def test_a_server_that_would_not_wait_for_its_devices_at_boot_is_a_warning(site, has_systemd, said):
    node = site(H200)
    node.facts["machine"].update(has_systemd=has_systemd, keeps_units=False)
    assert (node.outcome(), said in node.words()) == (["warning no-wait-at-boot"], True)
    assert node.outcome(for_staging=True) == []


@pytest.mark.parametrize(
    ("profile", "setting", "outcome"),
    [
        ("m3-mxfp8-b200-pd", "engine.env.UCX_NET_DEVICES=all", []),
        ("m3-mxfp8-b200-pd", "engine.env.UCX_NET_DEVICES=mlx5_0:1,mlx5_99:1", ["warning"]),
        ("m3-bf16-h200-sglang-pd", "engine.args.disaggregation-ib-device=mlx5_0", []),
        ("m3-bf16-h200-sglang-pd", "engine.args.disaggregation-ib-device=mlx5_98,mlx5_99", ["error"]),
    ],
)
def test_the_adapters_that_are_named_for_the_cache_must_exist(profile, setting, outcome):
    deployment = resolve(load_profile(profile, [setting]))
    fabric = {
        "fault": None,
        "address": "192.0.2.1",
        "interface": "bond0",
        "interfaces": {"lo": ["127.0.0.1"], "bond0": ["192.0.2.1"]},
        "hostname_addresses": ["192.0.2.1"],
        "rdma": [{"adapter": "mlx5_0", "state": "Active"}],
    }
    verdict = Verdict(deployment.spec, deployment.hosts["prefill-node-1"], {**SOUND, "fabric": fabric})
    peers.check_fabric(verdict)
    assert [finding["severity"] for _, finding in verdict.findings] == outcome
