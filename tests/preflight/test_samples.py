"""Each tool's output parses. Every sample here is SYNTHETIC: its layout is the tool's, its values made up."""

import json
import random

import pytest

from orchestrator.node.preflight.read import amd, ascend, cambricon, hccn, nvidia, rdma
from orchestrator.node.preflight.read.tools import pcie_pairs
from tests.lab import vendors

NVIDIA_QUERY = """\
index, name, driver_version, memory.total [MiB], memory.used [MiB], mig.mode.current, fabric.state
0, NVIDIA X1, 600.1, 4000 MiB, 12 MiB, Enabled, N/A
1, NVIDIA X1, 600.1, [Insufficient Permissions], [Not Supported], Disabled, [N/A]
"""
NVIDIA_REPORT = """\
Driver Version                            : 500.7

GPU 00000000:0A:00.0
    Product Name                          : NVIDIA X1
    MIG Mode
        Current                           : Disabled
    FB Memory Usage
        Total                             : 4000 MiB
        Used                              : 0 MiB
    BAR1 Memory Usage
        Total                             : 9000 MiB
    ECC Errors
        Volatile
            SRAM Uncorrectable            : 1
            DRAM Correctable              : 40
            DRAM Uncorrectable            : 2
    Remapped Rows
        Pending                           : Yes
    Fabric
        State                             : Completed
        Status                            : Success
"""
NVIDIA_LIST = """\
GPU 0: NVIDIA X1 (UUID: GPU-a)
  MIG 1g.1gb      Device  0: (UUID: MIG-b)
  MIG 2g.2gb      Device  1: (UUID: MIG-c)
GPU 1: NVIDIA X1 (UUID: GPU-d)
"""
NVIDIA_TOPOLOGY = (
    "\t\x1b[4mGPU0\tGPU1\tGPU2\tNIC0\tCPU Affinity\x1b[0m\n"
    "GPU0\t X \tNV4\tSYS\tPIX\t0-3\n"
    "GPU1\tNV4\t X \tPHB\tSYS\t0-3\n"
    "GPU2\tSYS\tPHB\t X \tSYS\t4-7\n"
    "NIC0\tPIX\tSYS\tSYS\t X \n"
)
AMD_STATIC = """\
GPU: 0
    ASIC:
        MARKET_NAME: AMD Instinct X1
        TARGET_GRAPHICS_VERSION: gfx942
    DRIVER:
        VERSION: 7.1.2
    VRAM:
        SIZE: 4000 MB
"""
ROCM_CARD = {
    "Card Series": "Instinct X1",
    "GFX Version": "gfx942",
    "VRAM Total Memory (B)": str(4000 << 20),
    "VRAM Total Used Memory (B)": str(2000 << 20),
}
ROCM_SYSTEM = {
    "Driver version": "7.1.2",
    "PID77": "train, 1, 2000, 0, 0",
    "(Topology) Link type between DRM devices 0 and 1": "PCIE",
}
ROCM = json.dumps({"card0": ROCM_CARD, "card1": ROCM_CARD, "system": ROCM_SYSTEM})
IBSTAT = """\
CA 'mlx5_3'
\tNumber of ports: 2
\tPort 1:
\t\tState: Active
\t\tPhysical state: LinkUp
\t\tRate: 200
\t\tPort GUID: 0x0000000000000001
\t\tLink layer: InfiniBand
\tPort 2:
\t\tState: Down
\t\tPhysical state: Polling
\t\tRate: 10
\t\tLink layer: Ethernet
"""


def test_nvidia_s_query_with_cells_that_it_withholds():
    gpus = nvidia.devices(nvidia.parse_csv(NVIDIA_QUERY))
    seen = [(gpu["memory_total_mib"], gpu["memory_used_mib"], gpu["mig"], gpu["fabric"]) for gpu in gpus]
    assert seen == [(4000, 12, True, None), (None, None, False, None)]


def test_nvidia_s_long_report_is_read_where_the_query_is_refused(install):
    refusal = 'Field "fabric.state" is not a valid field to query.\n'
    install("nvidia-smi", vendors.script({"--query-gpu=*": refusal, "-q": NVIDIA_REPORT}))
    found = nvidia.read(5, False)
    (gpu,) = found["devices"]
    assert (found["driver"], gpu["name"], gpu["memory_total_mib"]) == ("500.7", "NVIDIA X1", 4000)
    assert (gpu["ecc_errors"], gpu["row_remapping"], gpu["fabric"]) == (3, "pending", "Completed, Success")


def test_amd_smi_s_text_form(install):
    install("amd-smi", vendors.script({"static*": AMD_STATIC}))
    found = amd.read(5, False)
    (gpu,) = found["devices"]
    assert (gpu["name"], gpu["architecture"], gpu["memory_total_mib"]) == ("AMD Instinct X1", "gfx942", 4000)
    assert found["driver"] == "7.1.2"


def test_rocm_smi_is_read_where_amd_smi_is_missing(install):
    install("rocm-smi", vendors.script({"*": ROCM}))
    found = amd.read(5, True)
    assert (found["tool"], found["driver"], found["pcie_pairs"]) == ("rocm-smi", "7.1.2", [[0, 1]])
    seen = [
        (gpu["memory_total_mib"], gpu["memory_used_mib"], gpu["holders"][0]["pid"])
        for gpu in found["devices"]
    ]
    assert seen == [(4000, 2000, 77)] * 2


@pytest.mark.parametrize(
    ("vendor", "tool"), [(nvidia, "nvidia-smi"), (ascend, "npu-smi"), (cambricon, "cnmon")]
)
def test_a_tool_that_fails_is_quoted(install, vendor, tool):
    install(tool, vendors.failing("the driver does not answer\n"))
    found = vendor.read(5, False)
    assert (found["state"], found["complaint"]) == ("broken", "the driver does not answer")


def test_ibstat_with_a_port_that_is_down():
    assert [tuple(port.values()) for port in rdma.parse_ibstat(IBSTAT)] == [
        ("mlx5_3", "Active", "LinkUp"),
        ("mlx5_3", "Down", "Polling"),
    ]


@pytest.mark.parametrize(
    ("parse", "text", "meant"),
    [
        (nvidia.count_slices, NVIDIA_LIST, 2),
        (pcie_pairs, NVIDIA_TOPOLOGY, [[0, 2], [1, 2]]),
        (ascend.parse_version, "Version=99.1.rc2\npackage_version=1\n", "99.1.rc2"),
        (hccn.parse_configuration, "address_3=198.51.100.3\nnetmask_3=255.0.0.0\n", {3: "198.51.100.3"}),
        (hccn.parse_address, "ipaddr:198.51.100.3\nnetmask:255.0.0.0\n", "198.51.100.3"),
        (hccn.parse_address, "no ip was preset\n", ""),
        (hccn.parse_address, "permission denied\n", None),
        (hccn.parse_status, "link status: DOWN\n", "DOWN"),
        (hccn.parse_status, "net health status: Receive timeout\n", "Receive timeout"),
        (hccn.parse_status, "net health status: Init\n", None),
        (hccn.parse_ping, "3 packets transmitted, 2 received\n", True),
    ],
)
def test_short_answers(parse, text, meant):
    assert parse(text) == meant


def parse_with_pieces_cut_out(texts):
    parsers = [
        lambda text: nvidia.devices(nvidia.parse_csv(text)),
        lambda text: nvidia.devices(nvidia.parse_report(text)),
        nvidia.parse_processes,
        amd.parse_amd_smi,
        amd.parse_rocm_smi,
        ascend.parse,
        cambricon.parse,
        rdma.parse_ibstat,
    ]
    chance = random.Random(4)
    for text in texts:
        for _ in range(4):
            start, end = sorted(chance.choices(range(len(text)), k=2))
            for parse in parsers:
                assert parse(text[:start] + text[end:]) is not None


def test_no_parser_fails_on_a_cut_or_foreign_output():
    tables = [vendors.tools("ascend-910b")["npu-smi"], vendors.tools("mlu590")["cnmon"]]
    parse_with_pieces_cut_out([NVIDIA_QUERY, NVIDIA_REPORT, AMD_STATIC, ROCM, IBSTAT, *tables] * 3)


def test_no_parser_fails_on_a_cut_capture(field):
    parse_with_pieces_cut_out(path.read_text()[:6000] for path in sorted(field.glob("captures/*/*.txt")))
