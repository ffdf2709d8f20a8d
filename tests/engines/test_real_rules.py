"""A rule is an error just where vLLM's own code refuses, in the releases on both sides of each change."""

import json
from pathlib import Path

import pytest

from scripts.extract_flags import run_in_release
from tests.checks.cases import bundled, found, other
from tests.engines.support import flags, servers

pytestmark = [pytest.mark.engine, pytest.mark.slow]
MXFP4, NVFP4, H200 = "m3-mxfp4-mi355x", "m3-nvfp4-gb200", "m3-bf16-h200"
TRTLLM = "engine.env.VLLM_FLASHINFER_ALLREDUCE_BACKEND=trtllm"
DRAFT = "serving.speculative.draft=Inferact/MiniMax-M3-EAGLE3-GQA"


def variables(loaded):
    return {name: value for name, value in servers(loaded)[0]["env"].items() if name.startswith("VLLM_")}


def mxfp4(sets, kernels):
    loaded = bundled(MXFP4, sets)
    backend, is_gfx950 = flags(servers(loaded)[0]).get("moe-backend", "auto"), "mi300x" not in sets
    return loaded, ("mxfp4_kernels", [variables(loaded), backend, is_gfx950]), kernels


def all_reduce(sets, backend):
    loaded = bundled(NVFP4, sets)
    return loaded, ("all_reduce", [variables(loaded), len(servers(loaded))]), backend


def cases_of_the_pinned_release():
    auto = "engine.args.moe-backend=null"
    yield mxfp4("", "AITER_MXFP4_MXFP4")
    yield mxfp4(auto, "AITER_MXFP4_MXFP4")
    yield mxfp4(f"{auto} engine.env.VLLM_ROCM_USE_AITER=null", "EMULATION")
    yield mxfp4(f"{auto} engine.env.VLLM_ROCM_USE_AITER_MOE=0", "EMULATION")
    yield mxfp4(f"{auto} hardware.accelerator=mi300x", "EMULATION")
    yield mxfp4("engine.env.VLLM_ROCM_USE_AITER=null", "refused")
    yield mxfp4("engine.env.VLLM_ROCM_USE_AITER_MOE=0", "refused")
    yield mxfp4("hardware.accelerator=mi300x", "refused")
    yield all_reduce("parallel.tensor=8", "mnnvl")
    yield all_reduce(TRTLLM, "trtllm")
    yield all_reduce(f"{TRTLLM} parallel.tensor=8", "refused")
    on_hopper = "hardware.accelerator=h200 engine.args.attention-config=null parallel.tensor=8"
    yield bundled(NVFP4, on_hopper), ("nvfp4_capability", []), 75
    yield bundled(H200, "engine.args.tokenizer=example/model"), ("tokenizer", ["example/model"]), "refused"


def cases(version):
    """A profile, the question for vLLM, and its answer where that is the same in every release."""
    pinned = f"engine.version={version}"
    for tensor in (4, 8, 32):
        yield (
            other("qwen3-235b-fp8", f"{pinned} parallel.tensor={tensor}"),
            ("fp8_experts", [1536, tensor]),
            None,
        )
    for size in (None, 32, 128, 256):
        sets = f"{pinned} engine.args.block-size={json.dumps(size)}"
        yield bundled(H200, sets), ("m3_kernel_block_size", [size]), None
    yield bundled(H200, f"{pinned} parallel.pipeline=2 {DRAFT}"), ("draft_with_pipeline", []), None
    if version == "0.27.1":
        yield from cases_of_the_pinned_release()


@pytest.mark.parametrize("version", ["0.27.1", "0.29.0", "0.30.0", "0.31.0"])
def test_an_error_is_what_the_engine_refuses(version):
    asked = list(cases(version))
    script = Path(__file__).with_name("vllm_rules.py")
    answers = run_in_release("vllm", version, script, [question for _, question, _ in asked])
    for (loaded, question, expected), answer in zip(asked, answers, strict=True):
        assert bool(found(loaded)) == (answer == "refused"), (question, answer, found(loaded))
        assert expected in (None, answer), question
        if question[0] == "mxfp4_kernels" and answer != "refused":
            assert ("quant-emulated" in found(loaded, "warning")) == (answer == "EMULATION")
