"""Runs in vLLM's environment: its start-up run of M3's vision encoder, on the meta device.

Reads a list of cases from standard input, and writes the bytes that each held to the file that is named.
vLLM chooses the batch, and its own modules run it. Stand-ins allocate only the output of what needs a
device: the attention and rotary kernels, and the collectives.
"""

import json
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).parents[1] / "lab"))

import sglang_shims  # noqa: F401  # For torchvision, which only resizes pictures.
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import PretrainedConfig
from vllm.config import MultiModalConfig, VllmConfig, set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.model_executor.layers.attention.mm_encoder_attention import MMEncoderAttention
from vllm.model_executor.layers.rotary_embedding.common import ApplyRotaryEmb
from vllm.model_executor.models.vision import run_dp_sharded_mrope_vision_model
from vllm.multimodal.encoder_budget import MultiModalBudget
from vllm.multimodal.video import VIDEO_LOADER_REGISTRY, VideoSourceMetadata, VideoTargetMetadata

from vllm.models.minimax_m3.common import mm_preprocess, vision_tower  # isort: skip

VISION = {
    "hidden_size": 1280,
    "intermediate_size": 5120,
    "num_attention_heads": 16,
    # Of 32, which all take the same.
    "num_hidden_layers": 2,
    "patch_size": 14,
    "num_channels": 3,
    "layer_norm_eps": 1e-5,
    "img_token_compression_config": {"spatial_merge_size": 2, "temporal_patch_size": 2},
    "vision_segment_max_frames": 4,
}
TEXT_HIDDEN = 6144


class Counter(TorchDispatchMode):
    """Follows the bytes of every tensor that is made, until its storage is freed."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = {}, 0

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        given = {id(leaf.untyped_storage()) for leaf in tree_leaves(args) if torch.is_tensor(leaf)}
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(result) if torch.is_tensor(leaf)):
            if id(storage) not in given | self.live.keys():
                self.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, id(storage))
        self.peak = max(self.peak, sum(self.live.values()))
        return result


class Info(mm_preprocess.MiniMaxM3VLProcessingInfo):
    """With the defaults of vLLM's processors, and no tokenizer."""

    def get_image_processor(self):
        return mm_preprocess.MiniMaxM3VLImageProcessor

    def get_video_processor(self):
        return mm_preprocess.MiniMaxM3VLVideoProcessor


def dummy_batch(case, media):
    """The grid of patches of each item."""
    info = Info(SimpleNamespace(get_mm_config=lambda: media))
    scheduler = SimpleNamespace(
        max_num_seqs=case["sequences"],
        max_num_encoder_input_tokens=case["batched_tokens"],
        encoder_cache_size=case["batched_tokens"],
        enable_chunked_prefill=True,
        disable_chunked_mm_input=False,
    )
    model = SimpleNamespace(max_model_len=case["context"], get_multimodal_config=lambda: media)
    registry = SimpleNamespace(create_processor=lambda *_, **__: SimpleNamespace(info=info))
    config = SimpleNamespace(model_config=model, scheduler_config=scheduler)
    budget = MultiModalBudget(config, registry, enable_cache=False)
    kind = budget.get_modality_with_max_tokens()
    builder = mm_preprocess.MiniMaxM3VLDummyInputsBuilder(info)
    item = builder.get_dummy_mm_data(case["context"], {kind: 1}, media.limit_per_prompt)[kind][0]
    frames, width, height = item.shape[:3] if kind == "video" else (1, *item.size)
    processor = info.get_video_processor() if kind == "video" else info.get_image_processor()
    size, tokens = info._get_vision_info(
        image_width=width, image_height=height, num_frames=frames, image_processor=processor
    )
    rows, columns = size.height // 14, size.width // 14
    return [[tokens * 4 // (rows * columns), rows, columns]] * budget.mm_max_items_per_batch[kind]


def rotate(self, x, cos, sin):
    """ApplyRotaryEmb.forward_cuda, but for its kernel."""
    x, cos, sin, shape, dtype = self._pre_process(x, cos, sin)
    return self._post_process(torch.empty_like(x), shape, dtype)


def frames_of_an_hour(options):
    """How many frames the server takes of a client's long video."""
    loader = VIDEO_LOADER_REGISTRY.load(options.get("video_backend", "minimax_m3_vl"))
    target = VideoTargetMetadata(options.get("num_frames", 32), options.get("fps", 1), 300)
    return len(loader.compute_frames_index_to_sample(VideoSourceMetadata(108_000, 30, 3600), target))


def measure(case):
    flags, tensor = case["flags"], case["flags"]["tensor-parallel-size"]
    mode = flags.get("mm-encoder-tp-mode", "weights")
    media = MultiModalConfig(limit_per_prompt=flags.get("limit-mm-per-prompt", {}), mm_encoder_tp_mode=mode)
    parallel_state._TP = SimpleNamespace(
        world_size=tensor,
        rank_in_group=0,
        all_reduce=torch.empty_like,
        all_gather=lambda part, dim: torch.cat([part] * tensor, dim),
    )
    vision_tower.is_vit_use_data_parallel = lambda: mode == "data"
    grids = dummy_batch(case, media)
    with torch.device("meta"):
        tower = vision_tower.MiniMaxVLVisionModel(PretrainedConfig.from_dict(VISION), TEXT_HIDDEN)
    for module in tower.modules():
        # What the CPU's backend prepares as it loads weights.
        module.cpu_linear = torch.nn.functional.linear
    with torch.no_grad(), Counter() as counter:
        pixels = torch.empty(sum(t * h * w for t, h, w in grids), 3 * 2 * 14 * 14, device="meta")
        if mode == "data":
            embeddings = run_dp_sharded_mrope_vision_model(tower, pixels, grids, rope_type="rope_3d")
        else:
            embeddings = tower(pixel_values=pixels, grid_thw=grids)
        kept = sum(counter.live.values())
        del embeddings
    video = flags.get("media-io-kwargs", {}).get("video", {})
    return {"peak": counter.peak, "kept": kept, "frames_of_an_hour": frames_of_an_hour(video)}


if __name__ == "__main__":
    torch.set_default_dtype(torch.bfloat16)
    ApplyRotaryEmb.forward = rotate
    MMEncoderAttention.forward = lambda self, query, **_: torch.empty_like(query)
    with set_current_vllm_config(VllmConfig()):
        Path(sys.argv[1]).write_text(json.dumps([measure(case) for case in json.load(sys.stdin)]))
