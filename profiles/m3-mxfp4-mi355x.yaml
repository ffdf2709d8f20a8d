x-recipe:
  status: inferred
  source: vllm-project/recipes @ 8959cf6
  note: validated on a nightly build; the AITER settings are InferenceX's
extends: m3-bf16-mi300x
model:
  repo: amd/MiniMax-M3-MXFP4
  revision: b83d14e3d64bf373a207f3c2a7e9f0b0f1e7fc3a
hardware: {accelerator: mi355x}
engine:
  # Only AITER has MXFP4 kernels for the experts. Naming it keeps vLLM from falling back to emulation.
  args: {moe-backend: aiter}
  env: {VLLM_ROCM_USE_AITER: "1"}
