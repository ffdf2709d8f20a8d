x-recipe:
  status: inferred
  source: vllm-project/vllm-ascend @ 182b75e
  note: the command is older than the pinned release, which lists M3 for A2 but tests it on A3
extends: m3-int8-ascend910b
model:
  repo: MiniMaxAI/MiniMax-M3
  revision: f0e1c1e04d40177e4673a22097036854f536e9c0
  hub: huggingface
engine:
  args:
    quantization: null
    additional-config: {enable_flashcomm1: null, multistream_overlap_shared_expert: null}
serving: {max_context: 40960, memory_fraction: 0.94, speculative: null}
