x-recipe: {status: documented, source: vllm-project/recipes @ 8959cf6}
extends: m3-bf16-h200
hardware: {accelerator: mi300x}
engine:
  image: vllm/vllm-openai-rocm:v0.27.1@sha256:bb44b39aea26798cce43030a98bf48efd0322ca7147367db86e38b96bd80f0e7
  args:
    trust-remote-code: true
    attention-backend: TRITON_ATTN
    mm-encoder-tp-mode: data
    mm-encoder-attn-backend: ROCM_AITER_FA
  env:
    VLLM_USE_BREAKABLE_CUDAGRAPH: "0"
    # These two count only in a child that sets VLLM_ROCM_USE_AITER.
    VLLM_ROCM_USE_AITER_MOE: "1"
    VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: "1"
    # A first request may compile kernels for longer than vLLM's default of 300 seconds.
    VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS: "1800"
serving: {max_context: 1048576}
health: {answer_timeout_seconds: 1800}
