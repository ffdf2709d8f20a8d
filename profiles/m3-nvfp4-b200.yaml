x-recipe:
  status: inferred
  source: vllm-project/recipes @ 8959cf6
  note: validated on nightly builds
extends: m3-mxfp8-b300
model:
  repo: nvidia/MiniMax-M3-NVFP4
  revision: "901464083161bf8612a29ff7ad29914cd4ab4a85"
hardware: {accelerator: b200}
# The recipe's trtllm all-reduce is left out: it cannot span nodes, and vLLM's own choice falls back to it.
engine:
  args:
    attention-config: {minimax_m3_msa_decode_backend: cutlass}
parallel: {tensor: 8}
serving: {memory_fraction: 0.92}
