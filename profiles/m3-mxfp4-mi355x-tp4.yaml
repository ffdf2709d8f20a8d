x-recipe: {status: validated, source: SemiAnalysisAI/InferenceX @ 843c625}
extends: m3-mxfp4-mi355x
engine:
  args:
    max-num-batched-tokens: 32768
    mm-encoder-tp-mode: null
    mm-encoder-attn-backend: null
parallel: {tensor: 4}
serving: {memory_fraction: 0.85, kv_cache_dtype: fp8, text_only: true}
