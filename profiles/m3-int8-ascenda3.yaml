x-recipe:
  status: documented
  source: vllm-project/vllm-ascend @ 182b75e
  note: the layout that its source recommends
extends: m3-int8-ascend910b
hardware: {accelerator: ascend-a3}
engine:
  version: 0.27.1
  image: quay.io/ascend/vllm-ascend:v0.27.1rc1-a3
  args:
    api-server-count: 1
    max-num-batched-tokens: 32768
    long-prefill-token-threshold: 4096
    additional-config: {enable_shared_expert_dp: true, multistream_overlap_shared_expert: true}
  env:
    LD_PRELOAD: /usr/lib/@{arch}-linux-gnu/libjemalloc.so.2
parallel: {tensor: 4, data: 4}
serving: {max_sequences: 32}
