x-recipe: {status: documented, source: vllm-project/vllm-ascend 0.23.0.post1}
extends: m3-int8-ascend910b
model: {repo: vllm-ascend/MiniMax-M2.7-w8a8-QuaRot}
engine:
  # The last stable release that calls M2.7 supported.
  version: 0.23.0
  image: quay.io/ascend/vllm-ascend:v0.23.0.post1
  args: {additional-config: null}
  env:
    HCCL_INTRA_PCIE_ENABLE: "1"
    HCCL_INTRA_ROCE_ENABLE: "0"
    HCCL_BUFFSIZE: "512"
    LD_PRELOAD: /usr/lib/@{arch}-linux-gnu/libjemalloc.so.2
parallel: {data: 1}
serving:
  max_context: 196608
  max_sequences: 32
  memory_fraction: 0.85
  tool_calls: minimax_m2
  reasoning: minimax_m2
  max_images: null
  max_videos: null
  speculative: null
