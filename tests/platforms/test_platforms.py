import json

import pytest
import yaml

from orchestrator import catalog, engines, platforms
from orchestrator.checks import check
from orchestrator.node.runtimes.container.containers import create_arguments
from orchestrator.platforms.base import Share
from orchestrator.render.compose import compose_file
from orchestrator.render.servers import run_spec
from orchestrator.resolve.build import resolve
from orchestrator.spec.upgrade import upgraded
from tests.checks.cases import bundled
from tests.node.documents import FORMAT_1
from tests.profile.texts import load

SECOND_HALF = Share([4, 5, 6, 7], spans_nodes=False, in_container=True)


def test_the_catalog_has_every_id_of_the_contract():
    ids = "h100 h200 h20 a100 b200 b300 gb200 gb300 mi300x mi325x mi350x mi355x ascend-910b ascend-a3"
    assert catalog.accelerators().keys() >= {*ids.split(), "mlu370", "mlu590", "cpu"}
    assert all(platforms.platform(part.platform) and part.source for part in catalog.accelerators().values())


@pytest.mark.parametrize(
    ("accelerator", "variable", "in_container", "given"),
    [
        ("h200", "CUDA_VISIBLE_DEVICES", None, "4"),
        ("mi355x", "HIP_VISIBLE_DEVICES", "4,5,6,7", "/dev/kfd"),
        ("ascend-910b", "ASCEND_RT_VISIBLE_DEVICES", "0,1,2,3", "/dev/davinci4"),
        ("mlu590", "MLU_VISIBLE_DEVICES", "0,1,2,3", "/dev/cambricon_dev4"),
    ],
)
def test_half_a_node_is_numbered_as_each_runtime_sees_it(accelerator, variable, in_container, given):
    docker = bundled("m3-bf16-h200", f"hardware.accelerator={accelerator}")
    process = bundled("m3-bf16-h200", f"hardware.accelerator={accelerator} engine.runtime=process")
    platform = platforms.platform(catalog.accelerator(docker).platform)
    container = platform.container(docker, "image", SECOND_HALF)
    assert platform.env(docker, SECOND_HALF).get(variable) == in_container
    assert platform.env(process, SECOND_HALF._replace(in_container=False))[variable] == "4,5,6,7"
    assert (container["gpus"] + container["devices"])[0] == given


def test_nvidia_device_files_are_named_only_for_a_whole_node():
    loaded, nvidia = bundled("m3-bf16-h200"), platforms.platform("nvidia")
    assert nvidia.container(loaded, "image", SECOND_HALF)["devices_if_present"] == []
    whole = nvidia.container(loaded, "image", Share(list(range(8)), spans_nodes=True, in_container=True))
    assert {"/dev/nvidiactl", "/dev/nvidia7", "/dev/infiniband"} <= set(whole["devices_if_present"])


def test_each_ascend_node_has_its_own_hccl_environment():
    nodes = """
nodes:
  - {host: a, fabric_address: 192.0.2.1, fabric_interface: bond0}
  - {host: b}
"""
    servers = dict(resolve(load(f"extends: m3-int8-ascend910b{nodes}")).servers())
    names = ["HCCL_IF_IP", "HCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME"]
    assert [servers["a"]["env"][name] for name in names] == ["192.0.2.1", *["bond0"] * 3]
    assert [servers["b"]["env"][name] for name in names] == [
        "@{fabric_address}",
        *["@{fabric_interface}"] * 3,
    ]
    assert servers["b"]["env"]["HCCL_CONNECT_TIMEOUT"] == "7200"
    assert servers["b"]["container"]["keep_entrypoint"]


ACROSS_GB200 = "extends: m3-nvfp4-gb200\nparallel: {tensor: 8}\n"
IMEX = "/dev/nvidia-caps-imex-channels/channel"


@pytest.mark.parametrize(
    ("profile", "channels"),
    [
        (ACROSS_GB200, [f"{IMEX}0"]),
        (ACROSS_GB200 + "hardware: {accelerator: gb300}", [f"{IMEX}0"]),
        (ACROSS_GB200 + "engine: {env: {NVIDIA_IMEX_CHANNELS: '3,12'}}", [f"{IMEX}3", f"{IMEX}12"]),
        (ACROSS_GB200 + "engine: {env: {NCCL_MNNVL_ENABLE: '0'}}", []),
        ("extends: m3-nvfp4-gb200", []),
        ("extends: m3-nvfp4-b200\nparallel: {tensor: 16}", []),
    ],
)
def test_only_a_replica_across_an_nvlink_rack_gets_an_imex_channel(profile, channels):
    for _, server in resolve(load(profile)).servers():
        assert server["container"]["devices"] == channels


def test_nvidias_settings_reach_the_runtime_but_not_its_choice_of_gpus_or_a_secret():
    loaded = load("""
extends: m3-bf16-h200
engine:
  env: {NVIDIA_REQUIRE_CUDA: "a $b", NVIDIA_GDS: enabled, NVIDIA_VISIBLE_DEVICES: all, NVIDIA_KEY: {env: KEY}}
""")
    (host,) = resolve(loaded).hosts.values()
    words = create_arguments(run_spec("d", host["servers"][0]))
    assert [it for it in words if it.startswith("--env")] == [
        "--env=NVIDIA_GDS=enabled",
        "--env=NVIDIA_REQUIRE_CUDA=a $b",
    ]
    assert yaml.safe_load(compose_file("d", host))["services"]["engine-0"]["environment"] == {
        "NVIDIA_GDS": "enabled",
        "NVIDIA_REQUIRE_CUDA": "a $$b",
        "M3_STATE": "/var/lib/m3deploy",
    }
    warned = [it.message.split()[0] for it in check(loaded).findings if it.code == "device-variable"]
    assert warned == ["NVIDIA_VISIBLE_DEVICES", "NVIDIA_GDS"]


@pytest.mark.parametrize(
    "name", ["m3-bf16-h200", "m3-mxfp4-mi355x", "m3-int8-ascend910b", "deepseek-v32-mlu590", "quickstart"]
)
def test_a_release_that_names_only_its_platform_is_judged_alike(name):
    today = resolve(bundled(name)).spec["pools"]["main"]
    old = upgraded(json.loads(FORMAT_1["deployment.json"]) | {"platform": today["platform"]})["pools"]["main"]
    for key in ("reader", "idle_mib", "known_by", "counts_ecc", "network", "runs_cuda"):
        assert old["requirements"]["vendor"][key] == today["requirements"]["vendor"][key]


@pytest.mark.parametrize(("name", "version"), [("vllm", "0.27.1"), ("sglang", "0.5.23"), ("sglang", "1.0.1")])
def test_a_release_that_names_only_its_engine_is_watched_and_measured_alike(name, version):
    today = engines.engine(name).traits(bundled("quickstart", f"engine.version={version}"))
    stored = json.loads(FORMAT_1["deployment.json"]) | {"engine": name, "engine_version": version}
    old = upgraded(stored)["pools"]["main"]["engine_traits"]
    for key in ("progress_metrics", "calls_itself", "bench_command"):
        assert old[key] == today[key]
