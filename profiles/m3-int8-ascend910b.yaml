# Two nodes of eight 64 GB chips, one data-parallel rank on each.
# The source gives no revision and no digest: `m3deploy lock` pins them.
x-recipe:
  status: inferred
  source: vllm-project/vllm-ascend @ 182b75e
  note: the command is older than the pinned release, which lists M3 for A2 but tests it on A3
model:
  repo: Eco-Tech/MiniMax-M3-w8a8-0626
  hub: modelscope
hardware: {accelerator: ascend-910b}
engine:
  name: vllm
  version: 0.30.0
  image: quay.io/ascend/vllm-ascend:v0.30.0
  args:
    trust-remote-code: true
    quantization: ascend
    distributed-executor-backend: mp
    compilation-config: {cudagraph_mode: FULL_DECODE_ONLY}
    additional-config:
      enable_cpu_binding: true
      weight_nz_mode: 2
      ascend_compilation_config: {fuse_norm_quant: false}
      multistream_overlap_shared_expert: false
      enable_flashcomm1: true
  env:
    PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
    HCCL_OP_EXPANSION_MODE: AIV
    VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS: "30000"
parallel: {tensor: 8, data: 2, expert: true}
serving:
  max_context: 131072
  max_sequences: 8
  memory_fraction: 0.92
  tool_calls: minimax_m3
  reasoning: minimax_m3
  max_images: 1
  max_videos: 0
  speculative: {draft: Inferact/MiniMax-M3-EAGLE3-GQA, tokens: 3}
