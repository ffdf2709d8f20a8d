# What to do about a flag, FLAG.KEY or variable that a release has dropped. It is read only when the pinned
# version lacks the name. An entry is advice, or a place to which `import` can move the value: a flag, a key in
# that flag's JSON, or for an old switch a fixed value. Source: the deprecation notes in the engines' own code.
format: 1
vllm:
  swap-space: Remove it; nothing replaces it. To keep cache blocks in host memory, see --kv-offloading-size.
  device: Remove it. The installed build or plugin picks the device, and hardware.accelerator names it.
  num-speculative-tokens: Use serving.speculative.tokens, or num_speculative_tokens in --speculative-config.
  speculative-model: Use serving.speculative.draft, or model in --speculative-config.
  disable-log-requests: Remove it. Requests are logged only with --enable-log-requests.
  enable-reasoning: Remove it; serving.reasoning is enough.
  rope-scaling: {flag: hf-overrides, key: rope_scaling}
  rope-theta: {flag: hf-overrides, key: rope_theta}
  task: Use --runner and --convert.
  cuda-graph-sizes: Use --cudagraph-capture-sizes.
  max-seq-len-to-capture: &old-core Remove it; only the old V0 engine used it.
  num-scheduler-steps: *old-core
  use-v2-block-manager: *old-core
  preemption-mode: *old-core
  num-lookahead-slots: *old-core
  worker-use-ray: Use --distributed-executor-backend ray, on one node.
  disable-frontend-multiprocessing: Remove it; nothing replaces it.
  disable-mm-preprocessor-cache: {flag: mm-processor-cache-gb, value: "0"}
  enable-multimodal-encoder-data-parallel: {flag: mm-encoder-tp-mode, value: "data"}
  override-pooler-config: {flag: pooler-config}
  guided-decoding-backend: {flag: structured-outputs-config, key: backend}
  guided-decoding-disable-any-whitespace: {flag: structured-outputs-config, key: disable_any_whitespace}
  guided-decoding-disable-additional-properties: {flag: structured-outputs-config, key: disable_additional_properties}
  num-redundant-experts: {flag: eplb-config, key: num_redundant_experts}
  eplb-window-size: {flag: eplb-config, key: window_size}
  eplb-step-interval: {flag: eplb-config, key: step_interval}
  eplb-log-balancedness: {flag: eplb-config, key: log_balancedness}
  log-config-file: {flag: logging-config, key: pylogging_config_file}
  attention-config.use_fp4_indexer_cache: "Use `indexer_kv_dtype: mxfp4` in its place."
  compilation-config.use_inductor: "Remove it. For false, use `backend: eager`."
  VLLM_USE_V1: Remove it; V1 is the only engine.
  VLLM_RPC_TIMEOUT: Remove it. The limit on one step is VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS.
  VLLM_ATTENTION_BACKEND: {flag: attention-backend}
  VLLM_ALL2ALL_BACKEND: {flag: all2all-backend}
  VLLM_FLASH_ATTN_VERSION: {flag: attention-config, key: flash_attn_version}
  VLLM_USE_TRTLLM_ATTENTION: {flag: attention-config, key: use_trtllm_attention}
  VLLM_V1_USE_PREFILL_DECODE_ATTENTION: {flag: attention-config, key: use_prefill_decode_attention}
  VLLM_TORCH_PROFILER_DIR: Give profiler and torch_profiler_dir in --profiler-config.
  VLLM_MM_INPUT_CACHE_GIB: {flag: mm-processor-cache-gb}
  VLLM_MXFP4_USE_MARLIN: Use --moe-backend marlin, or --linear-backend marlin.
  VLLM_FLASHINFER_MOE_BACKEND: &moe Name the kernel with --moe-backend, such as flashinfer_trtllm.
  VLLM_USE_FLASHINFER_MOE_FP4: *moe
  VLLM_USE_FLASHINFER_MOE_FP8: *moe
  VLLM_USE_FLASHINFER_MOE_FP16: *moe
  VLLM_USE_FLASHINFER_MOE_MXFP4_BF16: *moe
  VLLM_USE_FLASHINFER_MOE_MXFP4_MXFP8: *moe
  VLLM_USE_FLASHINFER_MOE_MXFP4_MXFP8_CUTLASS: *moe
  VLLM_NVFP4_GEMM_BACKEND: &linear Name the kernel with --linear-backend.
  VLLM_USE_FBGEMM: *linear
  VLLM_USE_NVFP4_CT_EMULATIONS: *linear
sglang:
  cuda-graph-max-bs: {flag: cuda-graph-max-bs-decode}
  cuda-graph-bs: {flag: cuda-graph-bs-decode}
  piecewise-cuda-graph-tokens: {flag: cuda-graph-bs-prefill}
  piecewise-cuda-graph-max-tokens: {flag: cuda-graph-max-bs-prefill}
  disable-piecewise-cuda-graph: {flag: cuda-graph-backend-prefill, value: disabled}
  enable-breakable-cuda-graph: {flag: cuda-graph-backend-prefill, value: breakable}
  nsa-prefill-backend: {flag: dsa-prefill-backend}
  nsa-decode-backend: {flag: dsa-decode-backend}
  mamba-scheduler-strategy: {flag: mamba-radix-cache-strategy}
  speculative-dflash-draft-window-size: {flag: speculative-draft-window-size}
  stream-output: {flag: incremental-streaming-output}
  enable-prefill-context-parallel: &context Use --enable-prefill-cp and --cp-strategy.
  enable-nsa-prefill-context-parallel: *context
  enable-dsa-prefill-context-parallel: *context
  enable-expert-distribution-metrics: Use --expert-balancedness-report-mode.
  collect-tokens-histogram: Remove it. The histograms come with the other metrics.
  prefill-round-robin-balance: Remove it; nothing replaces it.
