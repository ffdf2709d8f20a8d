x-recipe:
  status: validated
  source: vllm-project/vllm-ascend @ 182b75e
  note: in its source's nightly tests
extends: m3-bf16-ascend910b
hardware: {accelerator: ascend-a3}
engine:
  version: 0.27.1
  image: quay.io/ascend/vllm-ascend:v0.27.1rc1-a3
  args:
    additional-config: {enable_flashcomm1: true, multistream_overlap_shared_expert: true}
  env:
    LD_PRELOAD: /usr/lib/@{arch}-linux-gnu/libjemalloc.so.2
parallel: {tensor: 16, data: 1}
serving: {max_context: 43008, max_sequences: 16, memory_fraction: 0.92}
