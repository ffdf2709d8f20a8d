"""The catalog's accelerators, and those that a profile describes."""

import pytest

from orchestrator import catalog, checks, engines
from orchestrator.resources import PACKAGE
from tests.checks.calibration import GIB
from tests.checks.cases import MODELS, bundled, found, other

WEIGHTS = "model.weights_bytes=16060522496"
DESCRIBED = "hardware.accelerator=rtx-pro-5000 hardware.architecture=12.0 hardware.memory_mib=73415"


@pytest.mark.parametrize(
    ("name", "memory_mib", "expected"),
    [
        ("NVIDIA A100-SXM4-40GB", 40960, "a100-40gb"),
        ("NVIDIA A100 80GB PCIe", 81920, "a100"),
        ("NVIDIA H100 NVL", 95830, "h100-nvl"),
        ("NVIDIA H100 PCIe", 81559, "h100"),
        ("NVIDIA H20-3e", 143771, "h20-3e"),
        ("NVIDIA H20", 97871, "h20"),
        ("NVIDIA GH200 480GB", 97871, "gh200"),
        ("NVIDIA GH200 144G HBM3e", 146831, "gh200-144gb"),
        ("NVIDIA L40S", 49140, "l40s"),
        ("NVIDIA RTX A6000", 49140, "rtx-a6000"),
        ("NVIDIA RTX 6000 Ada Generation", 49140, "rtx-6000-ada"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", 97887, "rtx-pro-6000"),
        ("NVIDIA GB10", None, "gb10"),
        ("Radeon RX 7900 XTX", 24560, "rx-7900-xtx"),
        ("910B4", 32768, "ascend-910b4"),
        ("910B4-1", 65536, "ascend-910b"),
        ("NVIDIA L4-12Q", 12288, None),
        ("NVIDIA L40", 46068, None),
    ],
)
def test_a_part_is_known_by_its_name_and_memory(name, memory_mib, expected):
    part = catalog.identify(name, memory_mib)
    assert (part and part.id) == expected


def test_the_docs_list_every_part():
    page = (PACKAGE.parent / "docs/hardware.md").read_text()
    for part in catalog.accelerators().values():
        size = f"{part.memory_mib:,}" if part.memory_mib else ""
        assert (
            f"| `{part.id}` | {part.title} | {part.architecture} | {size} | {part.devices_per_node} |" in page
        )


@pytest.mark.parametrize(
    ("method", "accelerator", "expected"),
    [
        ({"quant_method": "fp8"}, "l40s", None),
        ({"quant_method": "fp8"}, "a10", "note"),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "rtx-5090", None),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "rtx-4090", "warning"),
        ({"quant_method": "mxfp4"}, "t4", "error"),
        ({"quant_method": "awq"}, "t4", None),
    ],
)
def test_a_format_is_native_slower_or_absent(method, accelerator, expected):
    loaded = other(
        MODELS["qwen3-0.6b"] | {"quantization_config": method}, f"hardware.accelerator={accelerator}"
    )
    severities = [each.severity for each in checks.check(loaded).findings if each.code.startswith("quant-")]
    assert severities == ([expected] if expected else [])


def test_vllm_widens_mxfp8_as_it_loads_on_mi300x():
    widened = checks.fit(bundled("m3-mxfp8-mi300x")).weights
    assert widened == pytest.approx(checks.fit(bundled("m3-bf16-mi300x")).weights, rel=0.03)
    kept = bundled("m3-mxfp8-mi300x", "engine.env.VLLM_MXFP8_EMULATION_DEQUANT_AT_LOAD=0")
    assert checks.fit(kept).weights < 0.55 * widened


def test_a_part_that_the_catalog_lacks_can_be_described():
    assert "devices_per_node" in found(other("llama-8b", DESCRIBED))["unknown-accelerator"]
    loaded = other("llama-8b", f"{WEIGHTS} {DESCRIBED} hardware.devices_per_node=2")
    assert (found(loaded), checks.fit(loaded).fits) == ({}, True)
    assert catalog.accelerator(loaded).family == "blackwell-rtx"


@pytest.mark.parametrize(
    ("sets", "words"),
    [
        (f"{DESCRIBED} hardware.devices_per_node=2 hardware.architecture=6.1", "the nearest of"),
        ("hardware.architecture=8.9", "h200 has the architecture 9.0"),
        ("hardware.accelerator=a100-sxm4-40gb", "Did you mean a100-40gb?"),
    ],
)
def test_a_wrong_description_is_refused(sets, words):
    assert words in found(other("llama-8b", sets))["unknown-accelerator"]


def test_unified_memory_leaves_room_for_the_host():
    loaded = other("llama-8b", f"{WEIGHTS} hardware.accelerator=gb10")
    assert engines.engine("vllm").memory_fraction(loaded) == 0.8
    assert "out-of-memory" not in found(loaded, "warning")
    assert checks.fit(loaded).headroom / GIB == pytest.approx(0.2 * 119.63, abs=0.1)
    greedy = other("llama-8b", f"{WEIGHTS} hardware.accelerator=gb10 serving.memory_fraction=0.92")
    assert "the host" in found(greedy, "warning")["out-of-memory"]


def test_a_part_whose_memory_is_set_on_the_host_asks_for_it():
    loaded = other("llama-8b", f"{WEIGHTS} hardware.accelerator=strix-halo")
    assert (found(loaded), "hardware.memory_mib" in found(loaded, "note")["fit-unknown"]) == ({}, True)
