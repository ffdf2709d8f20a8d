"""Ask vLLM's own code what it would do on an accelerator. Runs in vLLM's environment; see test_real_rules.py.

    vllm_rules.py ENGINE OUT

Standard input is a JSON list of [function, arguments]. OUT gets each answer, or "refused" where vLLM raises.
Only what needs a device or other ranks is replaced.
"""

import dataclasses
import importlib
import json
import os
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock, patch

import torch
from vllm import platforms
from vllm.platforms.cpu import CpuPlatform

platforms.current_platform = CpuPlatform()


def module(name):
    return importlib.import_module(f"vllm.{name}")


def experts(width, tensor, **more):
    config = module("model_executor.layers.fused_moe.config")
    parallel = dataclasses.replace(config.FusedMoEParallelConfig.make_no_parallel(), tp_size=tensor)
    return config.FusedMoEConfig(
        num_experts=128,
        experts_per_token=4,
        hidden_dim=6144,
        intermediate_size=width,
        num_local_experts=128,
        num_logical_experts=128,
        activation=config.MoEActivation.SWIGLUOAI_UNINTERLEAVE,
        device="cpu",
        routing_method=config.RoutingMethodType.DeepSeekV3,
        moe_parallel_config=parallel,
        in_dtype=torch.bfloat16,
        **more,
    )


def mxfp4_kernels(env, moe_backend, is_gfx950):
    oracle, aiter = module("model_executor.layers.fused_moe.oracle.mxfp4"), module("_aiter_ops")
    config = experts(3072, 8, moe_backend=moe_backend)
    # Loaded while the platform is still the CPU, on which they import no kernels.
    oracle.backend_to_kernel_cls(oracle.Mxfp4MoeBackend.EMULATION)
    rocm = MagicMock(on_gfx950=lambda: is_gfx950, on_gfx1250=lambda: False)
    with (
        patch.dict(os.environ, env),
        patch.object(platforms.current_platform, "_enum", platforms.PlatformEnum.ROCM),
        patch.object(aiter, "is_aiter_found_and_supported", lambda: True),
        patch.object(oracle, "_resolve_activation_key", lambda key: key),
    ):
        sys.modules["vllm.platforms.rocm"] = rocm
        aiter.rocm_aiter_ops.refresh_env_variables()
        return oracle.select_mxfp4_moe_backend(config, oracle.kMxfp4Dynamic)[0].name


def nvfp4_capability():
    return module("model_executor.layers.quantization.modelopt").ModelOptNvFp4Config.get_min_capability()


def all_reduce(env, nodes):
    reducer = module("distributed.device_communicators.flashinfer_all_reduce")
    with (
        patch.dict(os.environ, env),
        patch.multiple(
            reducer,
            _fi_ar_workspace=None,
            get_node_count=lambda: nodes,
            _create_workspace=lambda backend, *_: SimpleNamespace(backend=backend),
        ),
    ):
        return reducer.get_fi_ar_workspace(8, 0, 64, 6144, torch.bfloat16, None).backend


def fp8_experts(width, tensor):
    fp8 = module("model_executor.layers.quantization.fp8")
    layer = torch.nn.Module()
    layer.moe_config = experts(width, tensor)
    with (
        patch.object(fp8, "select_fp8_moe_backend", lambda **_: (None, None)),
        patch.object(module("distributed.parallel_state"), "_TP", SimpleNamespace(world_size=tensor)),
        torch.device("meta"),
    ):
        method = fp8.Fp8MoEMethod(fp8.Fp8Config(True, "dynamic", weight_block_size=[128, 128]), layer)
        method.create_weights(layer, 128, 6144, width // tensor, torch.bfloat16, weight_loader=print)
    return "loaded"


def m3_kernel_block_size(given):
    # M3's package would import the whole model, with its CUDA kernels.
    package = sys.modules.setdefault("vllm.models.minimax_m3", ModuleType("minimax_m3"))
    package.__path__ = [str(Path(module("models").__path__[0], "minimax_m3"))]
    # Its first three layers are dense.
    backends = [
        module("v1.attention.backends.triton_attn").TritonAttentionBackend,
        module("models.minimax_m3.common.sparse_attention").MiniMaxM3SparseBackend,
    ]
    platform, config = module("platforms.interface").Platform, MagicMock()
    config.model_config.is_hybrid = False
    config.cache_config = module("config").CacheConfig(**({"block_size": given} if given else {}))
    with (
        patch.object(module("config.vllm"), "set_current_vllm_config", MagicMock()),
        patch.object(platform, "_find_non_ssm_backend", lambda _: backends[0], create=True),
        patch.object(platform, "_find_non_ssm_backends", lambda _: backends, create=True),
    ):
        platform.update_block_size_for_backend(config)
    return module("v1.worker.utils").select_common_block_size(config.cache_config.block_size, backends)


def draft_with_pipeline():
    config = module("config")
    draft = config.SpeculativeConfig.create_draft_parallel_config(
        config.ParallelConfig(pipeline_parallel_size=2), 1
    )
    eagle = module("model_executor.models.llama_eagle3").Eagle3LlamaForCausalLM
    has_stages = module("model_executor.models.interfaces").supports_pp(eagle)
    return "runs" if draft.pipeline_parallel_size == 1 or has_stages else "refused"


def tokenizer(name):
    try:
        module("tokenizers").get_tokenizer(name)
    except OSError:
        return "refused"
    return "loaded"


def answer(function, arguments):
    try:
        return globals()[function](*arguments)
    except ValueError as error:
        print(function, arguments, error, file=sys.stderr)
        return "refused"


Path(sys.argv[2]).write_text(json.dumps([answer(*question) for question in json.load(sys.stdin)]))
