x-recipe: {status: validated, source: vllm-project/recipes @ 8959cf6}
extends: m3-bf16-mi300x
model:
  repo: MiniMaxAI/MiniMax-M3-MXFP8
  revision: c5454eb03678d8710e54a4e0fc681b9f3b4a3dba
hardware: {accelerator: mi355x}
engine:
  args: {linear-backend: emulation}
  env: {VLLM_ROCM_USE_AITER: "1"}
