# Figures that engines printed as they started, as their operators published them.
# The constants in profiles/catalog/memory.yaml were chosen with the `full` points in view, and not the `held-out`.
# So were the `hybrid` points, whose `tokens` and `requests` are what the engine made of the logged cache.
# `per-token` points test only the bytes of a token. `weak` ones assume too much to pass or fail.
# `sets` go over a vLLM profile on one H100. Where a source gives no version, it is of that report's time.
models:
  llama-8b: &llama
    {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8,
     intermediate_size: 14336, vocab_size: 128256, max_position_embeddings: 131072}
  llama-70b-fp8:
    {<<: *llama, num_hidden_layers: 80, hidden_size: 8192, num_attention_heads: 64, intermediate_size: 28672,
     quantization_config: {quant_method: fp8}}
  qwen3-0.6b: &qwen
    {num_hidden_layers: 28, hidden_size: 1024, num_attention_heads: 16, num_key_value_heads: 8, head_dim: 128,
     intermediate_size: 3072, vocab_size: 151936, max_position_embeddings: 40960}
  qwen3-14b: {<<: *qwen, num_hidden_layers: 40, hidden_size: 5120, num_attention_heads: 40, intermediate_size: 17408}
  qwen3-32b: {<<: *qwen, num_hidden_layers: 64, hidden_size: 5120, num_attention_heads: 64, intermediate_size: 25600}
  qwen3-235b-fp8: &qwen-moe
    {<<: *qwen, num_hidden_layers: 94, hidden_size: 4096, num_attention_heads: 64, num_key_value_heads: 4,
     num_experts: 128, moe_intermediate_size: 1536,
     quantization_config: {quant_method: fp8, weight_block_size: [128, 128]}}
  qwen3-coder-fp8:
    {<<: *qwen-moe, num_hidden_layers: 62, hidden_size: 6144, num_attention_heads: 96, num_key_value_heads: 8,
     num_experts: 160, moe_intermediate_size: 2560, max_position_embeddings: 262144}
  hy3-fp8:
    {num_hidden_layers: 80, num_attention_heads: 64, num_key_value_heads: 8, head_dim: 128,
     max_position_embeddings: 262144, quantization_config: {quant_method: fp8}}
  deepseek-r1:
    {num_hidden_layers: 61, hidden_size: 7168, num_attention_heads: 128, q_lora_rank: 1536, kv_lora_rank: 512,
     qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128, first_k_dense_replace: 3,
     intermediate_size: 18432, n_routed_experts: 256, n_shared_experts: 1, moe_intermediate_size: 2048,
     num_nextn_predict_layers: 1, vocab_size: 129280, max_position_embeddings: 163840,
     quantization_config: {quant_method: fp8, weight_block_size: [128, 128]}}
  gpt-oss-20b: &gpt-oss
    {architectures: [GptOssForCausalLM], model_type: gpt_oss, num_hidden_layers: 24, hidden_size: 2880,
     num_attention_heads: 64, num_key_value_heads: 8, head_dim: 64, num_local_experts: 32, num_experts_per_tok: 4,
     intermediate_size: 2880, vocab_size: 201088, max_position_embeddings: 131072, sliding_window: 128,
     sliding_window_pattern: 2}
  gpt-oss-120b:
    {<<: *gpt-oss, num_hidden_layers: 36, num_local_experts: 128, quantization_config: {quant_method: mxfp4}}
  gemma3-27b:
    architectures: [Gemma3ForConditionalGeneration]
    model_type: gemma3
    text_config:
      {model_type: gemma3_text, num_hidden_layers: 62, hidden_size: 5376, num_attention_heads: 32,
       num_key_value_heads: 16, head_dim: 128, intermediate_size: 21504, sliding_window: 1024}
    vision_config: &siglip {num_attention_heads: 16, num_hidden_layers: 27, hidden_size: 1152, intermediate_size: 4304}
  gemma4-26b-awq:
    architectures: [Gemma4ForConditionalGeneration]
    model_type: gemma4
    text_config:
      {model_type: gemma4_text, num_hidden_layers: 30, hidden_size: 2816, num_attention_heads: 16,
       num_key_value_heads: 8, head_dim: 256, num_global_key_value_heads: 2, global_head_dim: 512,
       attention_k_eq_v: true, intermediate_size: 2112, enable_moe_block: true, num_experts: 128, top_k_experts: 8,
       moe_intermediate_size: 704, vocab_size: 262144, tie_word_embeddings: true, max_position_embeddings: 262144,
       sliding_window: 1024, sliding_window_pattern: 6}
    vision_config: *siglip
    quantization_config: {quant_method: awq}
  llama4-scout:
    architectures: [Llama4ForConditionalGeneration]
    model_type: llama4
    text_config:
      {model_type: llama4_text, num_hidden_layers: 48, hidden_size: 5120, num_attention_heads: 40,
       num_key_value_heads: 8, head_dim: 128, num_local_experts: 16, intermediate_size: 8192,
       vocab_size: 202048, max_position_embeddings: 10485760}
    vision_config: {num_hidden_layers: 34, hidden_size: 1408, intermediate_size: 5632}
  qwen3.5-27b:
    architectures: [Qwen3_5ForConditionalGeneration]
    model_type: qwen3_5
    text_config: &qwen-linear
      {num_hidden_layers: 64, hidden_size: 5120, num_attention_heads: 24, num_key_value_heads: 4, head_dim: 256,
       intermediate_size: 17408, full_attention_interval: 4, linear_num_key_heads: 16, linear_num_value_heads: 48,
       linear_key_head_dim: 128, linear_value_head_dim: 128, linear_conv_kernel_dim: 4, mamba_ssm_dtype: float32,
       mtp_num_hidden_layers: 1, vocab_size: 248320, max_position_embeddings: 262144}
    vision_config: &qwen-vision {depth: 27, hidden_size: 1152, intermediate_size: 4304}
  qwen3.6-35b-nvfp4:
    architectures: [Qwen3_5MoeForConditionalGeneration]
    model_type: qwen3_5_moe
    text_config:
      {<<: *qwen-linear, num_hidden_layers: 40, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 2,
       linear_num_value_heads: 32, num_experts: 256, moe_intermediate_size: 512, shared_expert_intermediate_size: 512}
    vision_config: *qwen-vision
    quantization_config: &nvfp4 {quant_method: modelopt, quant_algo: NVFP4}
  nemotron3-4b:
    {architectures: [NemotronHForCausalLM], model_type: nemotron_h, hidden_size: 3136, num_attention_heads: 40,
     num_key_value_heads: 8, head_dim: 128, intermediate_size: 12544, mamba_num_heads: 96,
     mamba_head_dim: 80, ssm_state_size: 128, n_groups: 8, conv_kernel: 4, vocab_size: 131072,
     max_position_embeddings: 262144, num_hidden_layers: 42,
     hybrid_override_pattern: "M-M-M-MM-M-M*-M-M*-M-M-M*-M-M-MM*-MMM-M-M-"}
  glm5.2-nvfp4:
    {architectures: [GlmMoeDsaForCausalLM], model_type: glm_moe_dsa, num_hidden_layers: 78, hidden_size: 6144,
     num_attention_heads: 64, q_lora_rank: 2048, kv_lora_rank: 512, qk_nope_head_dim: 192, qk_rope_head_dim: 64,
     v_head_dim: 256, index_head_dim: 128, index_topk_freq: 4, index_skip_topk_offset: 3, first_k_dense_replace: 3,
     intermediate_size: 12288, n_routed_experts: 256, n_shared_experts: 1, moe_intermediate_size: 2048,
     num_nextn_predict_layers: 1, vocab_size: 154880, max_position_embeddings: 1048576, quantization_config: *nvfp4}
sources:
  - &dgx catid/dgx_station_benchmarks
  - &llmd llm-d/llm-d-benchmark
points:
  - title: M3 NVFP4, GB300, 0.98
    use: full
    repo: nvidia/MiniMax-M3-NVFP4
    sets: &station >-
      engine.version=0.27.1 hardware.accelerator=gb300 hardware.memory_mib=256703 serving.kv_cache_dtype=fp8
      engine.args.attention-config.indexer_kv_dtype=fp8 serving.max_sequences=128 serving.text_only=true
    more: serving.memory_fraction=0.98 serving.max_context=132096
    reported: {weights_gib: 231.51, kv_tokens: 156160, started: true}
    source: *dgx
  - title: M3 NVFP4, GB300, 0.95
    use: full
    repo: nvidia/MiniMax-M3-NVFP4
    sets: *station
    more: serving.memory_fraction=0.95 serving.max_context=262144
    reported: {kv_gib: 2.05, started: false}
    source: *dgx
  - title: Llama 3.1 8B, H100
    use: full
    model: llama-8b
    sets: model.weights_bytes=16060522496 serving.max_context=16000
    reported: {weights_gib: 14.99, kv_gib: 51.38, started: true}
    source: *llmd
  - title: Llama 3.3 70B FP8, H100
    use: full
    model: llama-70b-fp8
    sets: model.weights_bytes=72653733888 serving.max_context=16000
    reported: {weights_gib: 67.72, kv_gib: -1.44, started: false}
    source: *llmd
  - title: Qwen3 0.6B, H100
    use: full
    model: qwen3-0.6b
    sets: model.weights_bytes=1192099840 serving.max_context=16000
    reported: {weights_gib: 1.12, kv_gib: 64.45, started: true}
    source: *llmd
  - title: Qwen3 235B FP8, 4 x H100
    use: full
    model: qwen3-235b-fp8
    sets: model.weights_bytes=236443858944 parallel.tensor=4
    reported: {kv_gib: 8.11, kv_tokens: 178880, started: true}
    source: vllm-project/vllm issue 21348
  - title: Qwen3 Coder FP8, 8 x H20-3e, DP8, 0.90
    use: full
    model: qwen3-coder-fp8
    sets: &h20 >-
      model.weights_bytes=482198784000 hardware.accelerator=h20 hardware.memory_mib=143771
      parallel.data=8 parallel.expert=true
    reported: {kv_gib: 48.66, kv_tokens: 205728, started: false}
    source: vllm-project/recipes pull request 12
  - title: Qwen3 Coder FP8, 8 x H20-3e, DP8, 0.95
    use: full
    model: qwen3-coder-fp8
    sets: *h20
    more: serving.memory_fraction=0.95
    reported: {kv_gib: 55.65, kv_tokens: 235296, started: false}
    source: vllm-project/recipes pull request 12
  - title: Hy3 FP8, 2 x GB300, PP2
    use: full
    model: hy3-fp8
    sets: &hy3 >-
      model.weights_bytes=299889838946 engine.version=0.27.1 hardware.accelerator=gb300 hardware.memory_mib=256703
      hardware.devices_per_node=1 parallel.pipeline=2 serving.memory_fraction=0.956 serving.kv_cache_dtype=fp8
      engine.args.max-num-batched-tokens=32768
    reported: {kv_tokens: 1189328, started: true}
    source: *dgx
  - title: Llama 3.3 70B FP8, 2 x H100
    use: full
    model: llama-70b-fp8
    sets: model.weights_bytes=72653733888 serving.max_context=16000 parallel.tensor=2
    reported: {weights_gib: 33.88, kv_gib: 32.0, started: true}
    source: *llmd
  - title: Qwen3 32B, H100
    use: full
    model: qwen3-32b
    sets: model.weights_bytes=65524246528 serving.max_context=16000
    reported: {weights_gib: 61.03, kv_gib: 4.45, started: true}
    source: *llmd
  - title: Qwen3 235B FP8, 4 x H100, SGLang
    use: full
    model: qwen3-235b-fp8
    sets: >-
      model.weights_bytes=236443858944 parallel.tensor=4 serving.memory_fraction=0.93
      engine.name=sglang engine.version=0.5.23
    reported: {kv_gib: 16.46, kv_tokens: 367404, started: true}
    source: vllm-project/vllm issue 21348
  - title: DeepSeek R1, 8 x H200, SGLang
    use: full
    model: deepseek-r1
    # The size is derived, and the source rounds the tokens to thousands.
    sets: >-
      model.weights_bytes=689000000000 hardware.accelerator=h200 parallel.tensor=8 serving.memory_fraction=0.82
      engine.name=sglang engine.version=0.5.23
    reported: {kv_tokens: 509000, started: true}
    source: ai-dynamo/aisimulate pull request 263
  - title: gpt-oss 20B BF16, A100, SGLang
    use: hybrid
    model: gpt-oss-20b
    sets: >-
      model.weights_bytes=41829514368 hardware.accelerator=a100 serving.memory_fraction=0.7
      engine.name=sglang engine.version=0.5.11
    reported: {kv_gib: 15.94, tokens: 387129, started: true}
    source: devbali/fairinf-latency-sweep
  - title: Gemma 3 27B, H100
    use: hybrid
    model: gemma3-27b
    sets: &planner engine.version=0.19.0 serving.memory_fraction=0.95 serving.max_context=8192
    more: model.weights_bytes=54864813280
    reported: {weights_gib: 51.45, kv_gib: 19.53, requests: 4.46, started: true}
    source: llm-d-incubation/llm-d-planner
  - title: Gemma 4 26B AWQ, L40S
    use: hybrid
    model: gemma4-26b-awq
    sets: >-
      model.weights_bytes=17190606602 hardware.accelerator=l40s engine.version=0.29.0 serving.max_context=96000
      serving.max_sequences=64
    reported: {kv_gib: 22.01, requests: 7.38, started: true}
    source: akamaslabs/vllm-benchmark
  - title: Llama 4 Scout, 4 x H100
    use: hybrid
    model: llama4-scout
    sets: *planner
    more: model.weights_bytes=217283587072 parallel.tensor=4
    reported: {weights_gib: 53.12, kv_gib: 16.75, requests: 44.68, started: true}
    source: llm-d-incubation/llm-d-planner
  - title: Qwen3.8 27B, GB300, SGLang
    use: hybrid
    model: qwen3.5-27b
    # The sum of both pools.
    sets: >-
      model.weights_bytes=55561418464 hardware.accelerator=gb300 hardware.memory_mib=256703 engine.name=sglang
      engine.version=0.5.18 serving.memory_fraction=0.8 serving.max_context=262144 serving.max_sequences=128
      engine.args.mamba-ssm-dtype=bfloat16
    reported: {weights_gib: 51.05, kv_gib: 147.68, tokens: 1273920, started: true}
    source: *dgx
  - title: Qwen3.6 35B NVFP4, RTX 5090
    use: hybrid
    model: qwen3.6-35b-nvfp4
    sets: >-
      model.weights_bytes=23429046599 hardware.accelerator=rtx-5090 engine.version=0.24.0 serving.kv_cache_dtype=fp8
      serving.memory_fraction=0.92 serving.max_context=131072 serving.max_sequences=1 serving.prefix_caching=true
      engine.args.max-num-batched-tokens=8192
    reported: {kv_gib: 5.98, tokens: 567978, started: true}
    source: noonghunna/club-3090 issue 612
  - title: GLM-5.2 NVFP4, 2 x GB300
    use: hybrid
    model: glm5.2-nvfp4
    sets: >-
      model.weights_bytes=464823042096 hardware.accelerator=gb300 hardware.memory_mib=256703
      hardware.devices_per_node=1 engine.version=0.27.1 parallel.tensor=2 parallel.expert=true
      serving.kv_cache_dtype=fp8 serving.memory_fraction=0.93 serving.max_context=135168 serving.max_sequences=128
      engine.args.max-num-batched-tokens=32768
    reported: {weights_gib: 209.65, kv_gib: 11.64, tokens: 261952, started: true}
    source: *dgx
  - title: M3 MXFP8, 2 x GB300, PP2
    use: held-out
    repo: MiniMaxAI/MiniMax-M3-MXFP8
    sets: *station
    more: hardware.devices_per_node=1 parallel.pipeline=2 serving.memory_fraction=0.97 serving.max_context=132096
    reported: {weights_gib: 216.19, kv_tokens: 743168, started: true}
    source: *dgx
  - title: Hy3 FP8, 2 x GB300, PP2, 0.92
    use: held-out
    model: hy3-fp8
    sets: *hy3
    more: serving.memory_fraction=0.92
    reported: {kv_tokens: 1071488, started: true}
    source: *dgx
  - title: Hy3 FP8, 2 x GB300, TP2
    use: held-out
    model: hy3-fp8
    sets: *hy3
    more: parallel.pipeline=1 parallel.tensor=2
    reported: {kv_tokens: 1231232, started: true}
    source: *dgx
  - title: M3, TP2, BF16 cache
    use: per-token
    repo: MiniMaxAI/MiniMax-M3
    sets: hardware.accelerator=b200 parallel.tensor=2
    reported: {kv_gib: 16.81, kv_tokens: 237312}
    source: a public start-up log, unattributed
  - title: M2.7, TP2
    use: per-token
    repo: MiniMaxAI/MiniMax-M2.7
    sets: parallel.tensor=2
    reported: {kv_gib: 28.74, kv_tokens: 240816}
    source: eugr/spark-vllm-docker issue 396
  - title: DeepSeek V3.2, DP8, FP8 cache, SGLang
    use: per-token
    repo: deepseek-ai/DeepSeek-V3.2-Exp
    sets: >-
      engine.name=sglang engine.version=0.5.23 hardware.accelerator=b200 parallel.data=8 parallel.expert=true
      serving.kv_cache_dtype=fp8
    reported: {kv_gib: 43.67, kv_tokens: 975424}
    source: sgl-project/sglang pull request 11309
  - title: M3 NVFP4, 8 x B200, 1M
    use: weak
    repo: nvidia/MiniMax-M3-NVFP4
    sets: engine.version=0.26.1 hardware.accelerator=b200 parallel.tensor=8 serving.memory_fraction=0.92
    reported: {kv_tokens: 2558976, started: true}
    source: vllm-project/vllm issue 51494
  - title: gpt-oss 120B, H100
    use: weak
    model: gpt-oss-120b
    sets: >-
      model.weights_bytes=65248815744 engine.version=0.11.0 serving.memory_fraction=0.95
      engine.args.max-num-batched-tokens=1024
    reported: {kv_gib: 1.71, started: false}
    source: vllm-project/vllm issue 27508
  - title: Nemotron 3 Nano 4B FP8, GB10
    use: weak
    model: nemotron3-4b
    sets: >-
      model.weights_bytes=5267133143 hardware.accelerator=gb10 hardware.memory_mib=124549 engine.args.max-num-batched-tokens=2048
      serving.max_sequences=256 engine.version=0.13.0 serving.kv_cache_dtype=fp8
      serving.memory_fraction=0.15 serving.max_context=8192 engine.args.mamba-ssm-cache-dtype=bfloat16
    reported: {kv_gib: 11.15, requests: 98.2, started: true}
    source: guardkit/guardkit
  - title: Qwen3 14B, 32 GB Ascend
    use: weak
    model: qwen3-14b
    sets: >-
      model.weights_bytes=29536614400 hardware.accelerator=ascend-910b hardware.memory_mib=32768
      serving.max_context=4096
    reported: {weights_gib: 27.54, kv_gib: -0.87, started: false}
    source: vllm-project/vllm-ascend issue 9372
