"""Unusual shapes of output, and tools that misbehave. Every sample here is SYNTHETIC."""

import json
import time

import pytest

from orchestrator.node.preflight.read import amd, ascend, cambricon, hccn, nvidia, rdma
from orchestrator.node.preflight.read.tools import pcie_pairs
from orchestrator.node.system.tools import NO_ANSWER, together
from tests.lab import vendors

READERS = {"h200": nvidia, "mi355x": amd, "ascend-910b": ascend, "mlu590": cambricon}


def read(install, accelerator, **faults):
    for name, script in vendors.tools(accelerator, **faults).items():
        install(name, script)
    return READERS[accelerator].read(5, True)


@pytest.mark.parametrize("accelerator", READERS)
def test_each_vendor_names_what_holds_a_device(install, accelerator):
    found = read(install, accelerator, each={5: {"used_mib": 30000, "processes": [(77, "train", 26000)]}})
    held = {
        device["index"]: (device["memory_used_mib"], holder["pid"], holder["name"], holder["memory_mib"])
        for device in found["devices"]
        for holder in device["holders"]
    }
    assert (len(found["devices"]), held) == (8, {5: (30000, 77, "train", 26000)})


@pytest.mark.parametrize("accelerator", READERS)
def test_a_missing_tool_is_not_a_node_without_devices(install, accelerator):
    assert READERS[accelerator].read(5, True)["state"] == "missing"


def test_a_tool_that_hangs_is_cut_off(install):
    install("nvidia-smi", "#!/bin/sh\nexec /bin/sleep 600\n")
    assert nvidia.read(0.05, True)["state"] == "hung"


def test_a_stuck_or_failing_reader_does_not_hold_up_the_others():
    jobs = {"stuck": lambda: time.sleep(2), "bad": lambda: int("x"), "good": lambda: 1}
    results, reasons = together(jobs, 0.2)
    assert (results, reasons["stuck"], "ValueError" in reasons["bad"]) == ({"good": 1}, NO_ANSWER, True)


def test_a_gpu_that_fell_off_the_bus_leaves_the_others_readable(install):
    lost = "Unable to determine the device handle for GPU1: 0000:C1:00.0: Unknown Error"
    table = (
        "index, name, memory.total [MiB], memory.used [MiB], remapped_rows.pending\n"
        f"0, NVIDIA H200, 143771 MiB, 0 MiB, Yes\n{lost}\n"
        "2, NVIDIA H200, [Unknown Error], [Unknown Error], [GPU requires reset]\n"
        "WARNING: infoROM is corrupted at gpu 0000:83:00.0, and, more, commas, too\n"
    )
    install("nvidia-smi", vendors.failing(table, 15))
    found = nvidia.read(5, False)
    states = [(gpu["index"], gpu["health"], gpu["row_remapping"]) for gpu in found["devices"]]
    assert (states, found["complaint"]) == ([(0, "OK", "pending"), (2, "Unknown Error", None)], lost)


@pytest.mark.parametrize("size", [{"value": 196592, "unit": "MB"}, "196592 MB", 196592])
@pytest.mark.parametrize("wrapped", [False, True])
def test_amd_smi_in_each_of_its_json_shapes(install, size, wrapped):
    entries = [{"gpu": 0, "asic": {"market_name": "MI300X-O"}, "vram": {"size": size}, "driver": "N/A"}]
    text = json.dumps({"gpu_data": entries} if wrapped else entries, indent=4)
    warning = "[WARNING] User is missing the following required groups: render, video\n"
    install(
        "amd-smi", vendors.script({"static*": warning + text, "metric*": '[{"gpu": 0, "mem_usage": "N/A"}]'})
    )
    found = amd.read(5, True)
    (gpu,) = found["devices"]
    assert (gpu["memory_total_mib"], gpu["memory_used_mib"], gpu["ecc_errors"]) == (196592, None, None)
    assert (found["driver"], found["pcie_pairs"]) == (None, None)


@pytest.mark.parametrize(
    ("shown", "meant"), [("gfx942", "gfx942"), ("gfx9402", "gfx942"), ("gfx9010", "gfx90a")]
)
def test_a_gfx_version_in_decimal(shown, meant):
    gpus, _, _ = amd.parse_rocm_smi(json.dumps({"card0": {"GFX Version": shown}}))
    assert gpus[0]["architecture"] == meant


def test_npu_smi_with_two_chips_a_card_wide_columns_and_processes():
    devices, _ = ascend.parse(
        "| 7     Ascend910   | OK            | 163.3     36      0    / 0        |\r\n"
        "| 0     14          | 0000:81:00.0  | 0         0    / 0     3100 / 65536   |  \r\n"
        "| 7     Ascend910   | Alarm         | -         36      0    / 0        |\r\n"
        "| 1     15          | NA            | 25        0    / 0     62900/ 65536   |\r\n"
        "| NPU  Chip | Process id | Process name | Process memory(MB) |Process id in container|\r\n"
        "| 7    1    | 293354     | VLLMWorker   | 59000              | NA                    |\r\n"
    )
    seen = [(it["index"], it["health"], it["memory_used_mib"], len(it["holders"])) for it in devices]
    assert seen == [(14, "OK", 3100, 0), (15, "Alarm", 62900, 1)]


def test_cnmon_of_an_mlu590_whose_fan_column_is_a_number():
    devices, _ = cambricon.parse(
        "| 4     /   MLU590-M9D   v1.0.3 |         0000:4C:00.0 | 3%                  2 |\n"
        "| 1         45C     88 W/470 W |     16 MiB/81920 MiB | FULL          Default |\n"
    )
    assert [(it["index"], it["memory_used_mib"], it["ecc_errors"]) for it in devices] == [(4, 16, 2)]


def test_ascend_links_through_a_switch_are_not_pcie():
    matrix = "  Phy-ID0 Phy-ID1 Phy-ID2\nPhy-ID0 X SIO HCCS_SW\nPhy-ID1 SIO X PHB\nPhy-ID2 HCCS_SW PHB X\n"
    assert pcie_pairs(matrix) == [[1, 2]]


def test_a_ping_is_judged_by_its_count_and_not_by_the_word_success():
    assert (
        hccn.parse_ping("3 packets transmitted, 0 received, 100.00% packet loss\nCmd executed successfully!")
        is False
    )
    assert hccn.parse_ping("Command execute failed!") is None


def test_rdma_ports_from_sysfs(tmp_path):
    port = tmp_path / "mlx5_0/ports/1"
    port.mkdir(parents=True)
    for name, text in {"state": "4: ACTIVE", "phys_state": "5: LinkUp"}.items():
        (port / name).write_text(text + "\n")
    assert [tuple(port.values()) for port in rdma.from_sysfs(tmp_path)] == [("mlx5_0", "Active", "LinkUp")]
