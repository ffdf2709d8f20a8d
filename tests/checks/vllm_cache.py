# ruff: noqa: E402
"""Runs in vLLM's environment: what one request takes in its cache, by its own model classes and layout code.

Reads a list of cases from standard input, and writes the answers to the file that is named. Each model is
built on the meta device, for a stand-in H100, with no quantization of its weights and no kernels.
"""

import json
import os
import sys
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

os.environ |= {"VLLM_LOGGING_LEVEL": "ERROR", "TORCHDYNAMO_DISABLE": "1", "HF_HUB_OFFLINE": "1"}
sys.path.insert(0, str(Path(__file__).parents[1] / "lab"))

import sglang_shims

sglang_shims.ABSENT += ("torchaudio",)
for name in ("vllm._C_stable_libtorch", "vllm.vllm_flash_attn", "vllm.vllm_flash_attn.flash_attn_interface"):
    sys.modules[name] = sglang_shims.Module(name)

sys.modules["vllm.vllm_flash_attn.flash_attn_interface"].is_fa_version_supported = lambda version: (
    version <= 3
)

import torch
import vllm.platforms
from vllm.platforms.cuda import CudaPlatformBase
from vllm.platforms.interface import DeviceCapability, PlatformEnum


class H100(CudaPlatformBase):
    # As a plug-in's platform, which makes vLLM look for none of its own kernels.
    _enum = PlatformEnum.OOT
    device_type = "meta"
    import_kernels = classmethod(lambda cls: None)
    get_device_capability = classmethod(lambda cls, device_id=0: DeviceCapability(9, 0))
    get_device_name = classmethod(lambda cls, device_id=0: "NVIDIA H100 80GB HBM3")
    get_device_total_memory = classmethod(lambda cls, device_id=0: 81559 << 20)
    device_count = classmethod(lambda cls: 64)
    current_device = classmethod(lambda cls: torch.device("meta"))
    num_compute_units = classmethod(lambda cls, device_id=0: 132)

    @classmethod
    def get_attn_backend_cls(cls, selected_backend, attn_selector_config, num_heads=None):
        """What vLLM picks on an H100 that has its kernels. Only the backend's cache layout is used."""
        wanted = attn_selector_config
        name = (
            "FLASHMLA_SPARSE" if wanted.use_sparse else "FLASH_ATTN_MLA" if wanted.use_mla else "FLASH_ATTN"
        )
        backend = selected_backend or AttentionBackendEnum[name]
        backend.get_class().get_impl_cls = staticmethod(lambda: NoKernel)
        return backend.get_path()


class NoKernel:
    supports_quant_query_input = is_sparse = False

    def __init__(self, *_, **__):
        pass


vllm.platforms._current_platform = H100()

from transformers import CONFIG_MAPPING, AutoConfig, PretrainedConfig, Qwen2Config
from vllm.config import set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.layers.fused_moe.config import FusedMoEConfig
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.model_executor.models import registry
from vllm.transformers_utils.config import _CONFIG_REGISTRY
from vllm.usage.usage_lib import UsageContext
from vllm.utils.torch_utils import resolve_kv_cache_dtype_string, set_default_torch_dtype
from vllm.v1.attention.backends.mla.prefill import selector
from vllm.v1.attention.backends.registry import AttentionBackendEnum
from vllm.v1.core import kv_cache_utils
from vllm.v1.worker.gpu_model_runner import GPUModelRunner


class Attributes(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


def without_code_or_quantization(config):
    kept = {key: value for key, value in config.items() if key not in ("auto_map", "quantization_config")}
    return {key: without_code_or_quantization(v) if isinstance(v, dict) else v for key, v in kept.items()}


def engine_config(config, options, folder):
    kind = config["model_type"]
    if kind not in CONFIG_MAPPING and kind not in _CONFIG_REGISTRY:
        # In place of the repository's own class, which holds the file's values. MiMo's extends Qwen2's.
        fields = {"model_type": kind, "max_position_embeddings": config["max_position_embeddings"]}
        AutoConfig.register(
            kind, type("Plain", (Qwen2Config if kind == "mimo" else PretrainedConfig,), fields)
        )
    Path(folder, "config.json").write_text(json.dumps(without_code_or_quantization(config)))
    quantized = SimpleNamespace(
        hf_config=SimpleNamespace(quantization_config=config.get("quantization_config"))
    )
    cache_type = resolve_kv_cache_dtype_string(options.get("kv_cache_dtype", "auto"), quantized)
    fixed = {"skip_tokenizer_init": True, "language_model_only": True, "enforce_eager": True}
    if kind == "gemma4":
        # This transformers turns two of its keys into a table, which this vLLM does not read.
        text = config["text_config"]
        kept = {key: text[key] for key in ("global_head_dim", "num_global_key_value_heads") if text.get(key)}
        fixed["hf_overrides"] = {"text_config": kept | {"per_layer_config": None}}
    if blocks := config.get("block_configs"):
        fixed["hf_overrides"] = {"block_configs": json.loads(json.dumps(blocks), object_hook=Attributes)}
    arguments = EngineArgs(model=folder, **options | fixed | {"kv_cache_dtype": cache_type})
    return arguments.create_engine_config(UsageContext.OPENAI_API_SERVER)


def group(size, rank=0):
    ends = {"is_first_rank": rank == 0, "is_last_rank": rank == size - 1}
    ranks = SimpleNamespace(size=lambda: size, rank=lambda: rank)
    return SimpleNamespace(world_size=size, rank=rank, rank_in_group=rank, device_group=ranks, **ends)


def layers_of_stage(config, stage):
    """The cache that each of one pipeline stage's layers asks for."""
    parallel = config.parallel_config
    parallel_state._TP = parallel_state._EP = group(parallel.tensor_parallel_size)
    parallel_state._PP = group(parallel.pipeline_parallel_size, stage)
    parallel_state._DP = parallel_state._PCP = parallel_state._DCP = group(1)
    config.compilation_config.static_forward_context.clear()
    with set_current_vllm_config(config), set_default_torch_dtype(config.model_config.dtype):
        with torch.device("meta"):
            initialize_model(config)
        H100.update_block_size_for_backend(config)
        return GPUModelRunner.get_kv_cache_spec(
            SimpleNamespace(vllm_config=config, shared_kv_cache_layers={})
        )


def request_bytes(case):
    """For each context, what one request takes on each pipeline stage."""
    with TemporaryDirectory() as folder:
        config = engine_config(case["config"], case["options"], folder)
        stages = [
            layers_of_stage(config, stage) for stage in range(config.parallel_config.pipeline_parallel_size)
        ]
    groups = kv_cache_utils.get_kv_cache_groups(config, {k: v for stage in stages for k, v in stage.items()})
    answers = []
    for config.model_config.max_model_len in case["contexts"]:
        on_stages = (kv_cache_utils._project_kv_cache_groups_to_worker(groups, stage) for stage in stages)
        answers.append(
            [kv_cache_utils._max_memory_usage_bytes_from_groups(config, each) for each in on_stages]
        )
    return answers


def answer(case):
    try:
        return {"bytes": request_bytes(case)}
    except Exception:  # noqa: BLE001
        return {"error": traceback.format_exc()}


def as_on_cuda(check):
    """Nemotron's kind of experts is refused on a plug-in's platform."""
    return patch.object(H100, "is_cuda_alike", lambda self: True)(check)


if __name__ == "__main__":
    # vLLM would start a process for each class.
    registry._LazyRegisteredModel.inspect_model_cls = lambda self: registry._ModelInfo.from_model_cls(
        self.load_model_cls()
    )
    selector._auto_select_mla_prefill_backend = lambda *_: NoKernel
    FusedMoEConfig.__post_init__ = as_on_cuda(FusedMoEConfig.__post_init__)
    torch.cuda.Stream = torch.cuda.Event = torch.Event = NoKernel
    torch.cuda.current_device = torch.accelerator.current_device_index = lambda: "meta"
    Path(sys.argv[1]).write_text(json.dumps([answer(case) for case in json.load(sys.stdin)]))
