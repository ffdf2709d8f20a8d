"""Every real capture parses to the values in its index."""

import re

import pytest

from orchestrator.node.preflight.read import amd, ascend, cambricon, hccn, nvidia, rdma
from orchestrator.node.preflight.read.tools import pcie_pairs
from orchestrator.spec.nested import value_at
from tests.lab import vendors

MIB = 1 << 20
EXPECTED = {}


def capture(name):
    def register(check):
        EXPECTED[name] = check
        return check

    return register


def column(devices, key):
    return [device[key] for device in devices]


def queried(name, driver, /, **wanted):
    @capture(f"nvidia/{name}.txt")
    def check(text, _):
        rows = nvidia.parse_csv(text)
        (gpu,) = nvidia.devices(rows)
        assert rows[0]["driver_version"] == driver
        assert {key: gpu[key] for key in wanted} == wanted


H200 = {"name": "NVIDIA H200", "memory_total_mib": 143771, "architecture": "9.0", "health": "OK"}
READY = "Completed, Success"
queried("query-gpu-h200-idle", "590.48.01", **H200, memory_used_mib=0, mig=False, fabric=READY, ecc_errors=0)
queried("query-gpu-h200-busy", "590.48.01", **H200, memory_used_mib=32362)
queried("query-gpu-h200-mig", "590.48.01", **H200, memory_used_mib=55, mig=True, row_remapping=None)
queried(
    "query-gpu-h100-mig-busy",
    "590.48.01",
    name="NVIDIA H100 80GB HBM3",
    memory_total_mib=81559,
    memory_used_mib=11125,
    mig=True,
    fabric=READY,
)
queried(
    "query-gpu-a100-mig-no-permission",
    "535.161.08",
    name="NVIDIA A100-SXM4-80GB",
    memory_total_mib=None,
    memory_used_mib=None,
)


@capture("nvidia/query-gpu-not-supported.txt")
def _(text, _):
    header = "memory.total, memory.free, memory.used, temperature.gpu, fan.speed, utilization.gpu, other\n"
    (row,) = nvidia.parse_csv(header + text)
    (gpu,) = nvidia.devices([row])
    assert (gpu["memory_total_mib"], gpu["memory_used_mib"], gpu["health"]) == (2004, 0, "OK")
    assert (row["memory.free"], nvidia.number(row["fan.speed"])) == ("2004", None)


@capture("nvidia/query-compute-apps-h200.txt")
def _(text, _):
    held = nvidia.parse_processes(text)["00000000:83:00.0"]
    assert {each["pid"]: each["memory_mib"] for each in held} == {10291: 2566, 10293: 1542, 10309: 28234}


@capture("nvidia/list-h200-mig.txt")
def _(text, _):
    assert nvidia.count_slices(text) == 5


def reported(name, count, model, driver):
    @capture(f"nvidia/{name}.txt")
    def check(text, install):
        # As a driver too old for the query gives it.
        refusal = 'Field "fabric.state" is not a valid field to query.\n'
        install("nvidia-smi", vendors.script({"--query-gpu=*": refusal, "-q": text}))
        found = nvidia.read(5, False)
        assert found["driver"] == driver
        assert column(found["devices"], "index") == list(range(count))
        for gpu in found["devices"]:
            assert (gpu["name"], gpu["fabric"], gpu["ecc_errors"], gpu["mig"]) == (model, READY, 0, False)
            assert gpu["memory_total_mib"] in (81559, 143771)


reported("q-h200", 1, "NVIDIA H200", "590.48.01")
reported("q-h100x8", 8, "NVIDIA H100 80GB HBM3", "535.161.08")


def broken(name, vendor, tool):
    @capture(name)
    def check(text, install):
        install(tool, vendors.failing(text))
        found = vendor.read(5, False)
        assert (found["state"], found["complaint"]) == ("broken", text.strip())


broken("nvidia/nvml-version-mismatch.txt", nvidia, "nvidia-smi")
broken("nvidia/nvml-unknown-error.txt", nvidia, "nvidia-smi")
broken("ascend/npu-smi-init-failed.txt", ascend, "npu-smi")


def parses(name, parse, wanted):
    @capture(name)
    def check(text, _):
        assert parse(text) == wanted


parses("nvidia/topo-single-gpu-ansi.txt", pcie_pairs, [])
parses("nvidia/topo-nvswitch-x8.txt", pcie_pairs, [])
parses("nvidia/topo-pcie-x8.txt", pcie_pairs, [[a, b] for a in range(8) for b in range(a + 1, 8)])
parses("ascend/hccn-conf.txt", hccn.parse_configuration, {n: f"192.0.2.{100 + n}" for n in range(8)})
parses("ascend/driver-version-info.txt", ascend.parse_version, "23.0.7")
parses("ascend/hccn-tool-ip.txt", hccn.parse_address, "192.0.2.10")
parses("ascend/hccn-tool-ip-unset.txt", hccn.parse_address, "")
parses("ascend/hccn-tool-link-up.txt", hccn.parse_status, "UP")
parses("ascend/hccn-tool-net-health-success.txt", hccn.parse_status, "Success")
parses("ascend/hccn-tool-net-health-fault.txt", hccn.parse_status, "Fault")
parses("ascend/hccn-tool-net-health-init.txt", hccn.parse_status, None)


def adapters(text):
    kinds = {}
    for port in rdma.parse_ibstat(text):
        kind = f"{port['state']} {port['physical_state']}"
        kinds.setdefault(kind, set()).add(port["adapter"].removeprefix("mlx5_"))
    return kinds


parses(
    "infiniband/ibstat-h100-all-active.txt",
    adapters,
    {"Active LinkUp": {*"01456789", "bond_0"}},
)
parses(
    "infiniband/ibstat-h100-some-down.txt",
    adapters,
    {"Active LinkUp": {*"012346789", "10"}, "Down Polling": {"11"}, "Down Disabled": {"5"}},
)
parses(
    "infiniband/ibstat-some-down.txt",
    adapters,
    {"Active LinkUp": {*"0134569", "10", "11"}, "Down Disabled": set("278")},
)


def rocm(name, count, model, total_bytes, used_bytes, driver=None, architecture=None):
    @capture(f"amd/rocm-smi-{name}.txt")
    def check(text, install):
        install("rocm-smi", vendors.script({"*": text}))
        found = amd.read(5, True)
        assert (found["tool"], found["driver"]) == ("rocm-smi", driver)
        assert column(found["devices"], "memory_total_mib") == [total_bytes // MIB] * count
        first = found["devices"][0]
        assert model in first["name"]
        assert (first["memory_used_mib"], first["architecture"]) == (used_bytes // MIB, architecture)


rocm("mi100x4-rocm602", 4, "MI100", 34342961152, 6750208, "6.3.6")
rocm("mi100x6-rocm571", 6, "MI100", 34342961152, 6782976, "6.2.4")
rocm("rx7800-rocm624", 1, "7800 XT", 17163091968, 11615076352, architecture="gfx1101")
rocm("rx7900", 1, "Radeon RX 7900 XT", 21458059264, 27856896, architecture="gfx1100")
parses(
    "amd/amd-smi-metric-power-rocm61.txt",
    lambda text: {
        gpu: value_at(entry, "power", "socket_power") for gpu, entry in amd.parse_amd_smi(text).items()
    },
    {0: {"value": 10, "unit": "W"}},
)
parses(
    "amd/amd-smi-list-text.txt",
    lambda text: {
        gpu: (entry["bdf"], entry["partition_id"]) for gpu, entry in amd.parse_amd_smi(text).items()
    },
    {0: ("0000:23:00.0", "0"), 1: ("0000:26:00.0", "0")},
)


@capture("amd/amd-smi-static-mi350x-text-excerpt.txt")
def _(text, install):
    install("amd-smi", vendors.script({"static*": text}))
    found = amd.read(5, False)
    (gpu,) = found["devices"]
    assert (gpu["name"], gpu["architecture"], found["driver"]) == ("AMD Instinct MI350X", "gfx950", "6.18.3")
    assert gpu["memory_total_mib"] is None


def chips(text, count, name, total_mib):
    devices, _ = ascend.parse(text)
    assert column(devices, "index") == list(range(count))
    assert {(chip["name"], chip["memory_total_mib"]) for chip in devices} == {(name, total_mib)}
    return devices


@capture("ascend/npu-smi-910b2-x8-half-busy.txt")
def _(text, _):
    devices = chips(text, 8, "910B2", 65536)
    used = column(devices, "memory_used_mib")
    assert used[:4] == [29954, 29951, 29950, 29951]
    assert used[4:] == pytest.approx([3350] * 4, abs=50)
    assert (column(devices, "holders"), ascend.parse(text)[1]) == ([[]] * 8, "23.0.7")


@capture("ascend/npu-smi-910b3-x1-process.txt")
def _(text, _):
    (chip,) = chips(text, 1, "910B3", 65536)
    assert chip["memory_used_mib"] == 59784
    assert [(it["pid"], it["name"], it["memory_mib"]) for it in chip["holders"]] == [(6277, "python", 56485)]


@capture("ascend/npu-smi-910b4-x8-idle.txt")
def _(text, _):
    devices = chips(text, 8, "910B4", 32768)
    assert set(column(devices, "memory_used_mib")) == {2828, 2829}
    assert column(devices, "health") == ["OK"] * 8


@capture("ascend/npu-smi-a3-16-chips-idle.txt")
def _(text, _):
    used = column(chips(text, 16, "Ascend910", 65536), "memory_used_mib")
    assert (min(used), max(used)) == (3187, 3419)


@capture("ascend/npu-smi-atlas800-health-warning.txt")
def _(text, _):
    devices = chips(text, 8, "xxx", 32768)
    assert [chip["index"] for chip in devices if chip["health"] == "Warning"] == [3, 7]
    assert devices[0]["memory_used_mib"] == 0


def cards(text):
    devices, driver = cambricon.parse(text)
    keys = ("name", "memory_used_mib", "memory_total_mib", "ecc_errors", "holders")
    return driver, [tuple(card[key] for key in keys) for card in devices]


parses("cambricon/cnmon-mlu370-x8.txt", cards, ("5.10.13", [("MLU370-X8", 0, 23374, None, [])] * 2))
parses("cambricon/cnmon-8-cards-masked.txt", cards, ("5.10.31", [("MLUXXX-XX", 0, None, 0, [])] * 8))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_capture_parses_to_its_index(field, install, name):
    EXPECTED[name]((field / "captures" / name).read_text(), install)


def test_no_capture_is_left_out(field):
    index = (field / "captures/README.md").read_text()
    assert set(re.findall(r"^\| `(\S+\.txt)`", index, re.MULTILINE)) == set(EXPECTED)
