# What holds for every checkpoint of a family, fine-tunes too. docs/models.md says how a family is found.
#
# architectures  as in config.json
# name           a pattern for the repository's name, in any case. The first family that matches wins
# template       where families share an architecture: tags that the chat template has, or with ! lacks.
#                [] is for a family that only its name tells
# vllm, sglang   the fields of `Support` in orchestrator/catalog/families.py
#
# vLLM's parsers are those of vllm-project/recipes @ 8959cf6, or where it has none those of vLLM's page on tool
# calling. SGLang's are the same formats in its 1.0.1 source. Only the names have been checked against the engines.
version: 1
switches:
  - &enable_thinking {enabled: {enable_thinking: true}, disabled: {enable_thinking: false}}
  - &thinking {enabled: {thinking: true}, disabled: {thinking: false}}
families:
  MiniMax-M3:
    architectures: [MiniMaxM3SparseForConditionalGeneration, MiniMaxM3SparseForCausalLM, MiniMaxM3ForCausalLM]
    name: MiniMax-M3
    vllm:
      {since: 0.24.0, tool_parser: minimax_m3, reasoning_parser: minimax_m3, block_size: 128,
       sets: {any: [serving.max_video_frames=64],
              amd: [engine.args.attention-backend=TRITON_ATTN, 'engine.env.VLLM_USE_BREAKABLE_CUDAGRAPH="0"']}}
    sglang: {since: 0.5.16, tool_parser: auto, reasoning_parser: auto}
    thinking:
      enabled: {thinking_mode: enabled}
      disabled: {thinking_mode: disabled}
      adaptive: {thinking_mode: adaptive}
    vision:
      width: 1280
      token_pixels: 28
      frames_per_token: 2
      patches_per_token: 4
      frames_per_second: 1
      # From vLLM's mm_preprocess.py and processors, in 0.27.1, 0.32.0 and 0.35.0.
      largest:
        0.24.0:
          image: {width: 672, height: 672, budget: 576}
          video: {width: 896, height: 672, budget: 768, frames: 500}
        0.35.0:
          image: {width: 2016, height: 2016, budget: 16384}
          video: {width: 672, height: 672, budget: 6084, frames: 63}
  MiniMax-M2:
    architectures: [MiniMaxM2ForCausalLM]
    name: MiniMax-M2
    vllm: {since: 0.11.1, tool_parser: minimax_m2, reasoning_parser: minimax_m2}
    sglang: {tool_parser: minimax-m2, reasoning_parser: minimax-append-think}
    # vllm-ascend loads this architecture's FP8 weights as BF16.
    widened_on: [ascend]
  MiniMax-M1:
    architectures: [MiniMaxM1ForCausalLM, MiniMaxText01ForCausalLM, MiniMaxForCausalLM]
    name: MiniMax-M1
    vllm: {since: 0.9.2, until: 0.23.0, tool_parser: minimax}

  DeepSeek-R1 distilled:
    architectures: [LlamaForCausalLM, Qwen2ForCausalLM, Qwen3ForCausalLM]
    name: DeepSeek-R1-(Distill|0528-Qwen)
    template: [<｜Assistant｜>, </think>]
    vllm: {reasoning_parser: deepseek_r1}
    sglang: {reasoning_parser: deepseek-r1}
  DeepSeek-V4:
    architectures: [DeepseekV4ForCausalLM]
    name: DeepSeek-V4
    vllm:
      {tool_parser: deepseek_v4, reasoning_parser: deepseek_v4,
       sets: {any: [serving.kv_cache_dtype=fp8, engine.args.block-size=256]}}
    sglang: {tool_parser: deepseekv4, reasoning_parser: deepseek-v4}
    thinking: *thinking
  DeepSeek-V3.2:
    architectures: [DeepseekV32ForCausalLM]
    name: DeepSeek-V3\.2
    vllm: {tool_parser: deepseek_v32, reasoning_parser: deepseek_v3}
    sglang: {tool_parser: deepseekv32, reasoning_parser: deepseek-v3}
    thinking: *thinking
  DeepSeek-V3.1:
    architectures: [DeepseekV3ForCausalLM]
    name: DeepSeek-V3\.1
    template: [<｜Assistant｜>, <think>, </think>, "!<｜tool▁outputs▁begin｜>"]
    vllm:
      {tool_parser: deepseek_v31, reasoning_parser: deepseek_v3, tool_template: tool_chat_template_deepseekv31.jinja}
    sglang: {tool_parser: deepseekv31, reasoning_parser: deepseek-v3}
    thinking: *thinking
  DeepSeek-R1:
    architectures: [DeepseekV3ForCausalLM]
    name: DeepSeek-R1
    template: [<｜Assistant｜>, </think>]
    vllm:
      {tool_parser: deepseek_v3, reasoning_parser: deepseek_r1, tool_template: tool_chat_template_deepseekr1.jinja}
    sglang: {tool_parser: deepseekv3, reasoning_parser: deepseek-r1}
  DeepSeek-V3:
    architectures: [DeepseekV3ForCausalLM]
    name: DeepSeek-V3
    template: [<｜Assistant｜>]
    vllm:
      {tool_parser: deepseek_v3, reasoning_parser: deepseek_v3, tool_template: tool_chat_template_deepseekv3.jinja}
    sglang: {tool_parser: deepseekv3, reasoning_parser: deepseek-v3}

  Kimi-K3:
    architectures: [KimiK3ForConditionalGeneration]
    name: Kimi-K3
    vllm: {tool_parser: kimi_k3, reasoning_parser: kimi_k3}
    sglang: {tool_parser: kimi_k3, reasoning_parser: kimi_k3}
  Kimi-K2.5:
    architectures: [KimiK25ForConditionalGeneration]
    name: Kimi-K2\.[5-7]
    vllm: {tool_parser: kimi_k2, reasoning_parser: kimi_k2}
    sglang: {tool_parser: kimi_k2, reasoning_parser: kimi_k2}
    thinking: *thinking
  Kimi-K2 Thinking:
    architectures: [DeepseekV3ForCausalLM]
    name: Kimi-K2-Thinking
    template: [<|tool_calls_section_begin|>, <think>]
    vllm: {tool_parser: kimi_k2, reasoning_parser: kimi_k2}
    sglang: {tool_parser: kimi_k2, reasoning_parser: kimi_k2}
  Kimi-K2:
    architectures: [DeepseekV3ForCausalLM]
    name: Kimi-K2
    template: [<|tool_calls_section_begin|>]
    vllm: {tool_parser: kimi_k2}
    sglang: {tool_parser: kimi_k2}

  Qwen3.5:
    architectures:
      [Qwen3_5ForConditionalGeneration, Qwen3_5MoeForConditionalGeneration, Qwen3_5ForCausalLM, Qwen3_5MoeForCausalLM]
    name: Qwen3\.[5-8]
    vllm: {tool_parser: qwen3_coder, reasoning_parser: qwen3}
    sglang: {tool_parser: qwen3_coder, reasoning_parser: qwen3}
    thinking: *enable_thinking
  Qwen3-Coder:
    architectures: [Qwen3MoeForCausalLM, Qwen3NextForCausalLM]
    name: Qwen3-Coder
    template: [<function=]
    vllm: {tool_parser: qwen3_coder}
    sglang: {tool_parser: qwen3_coder}
  Qwen3 Thinking:
    architectures: &qwen3
      [Qwen3ForCausalLM, Qwen3MoeForCausalLM, Qwen3NextForCausalLM, Qwen3VLForConditionalGeneration,
       Qwen3VLMoeForConditionalGeneration]
    name: Qwen3-.*Thinking
    template: []
    vllm: {tool_parser: hermes, reasoning_parser: qwen3}
    sglang: {tool_parser: qwen, reasoning_parser: qwen3-thinking}
  # A reasoning parser would take all of its answer for reasoning.
  Qwen3 Instruct:
    architectures: *qwen3
    name: Qwen3-.*Instruct
    template: [<tool_call>, "!enable_thinking"]
    vllm: {tool_parser: hermes}
    sglang: {tool_parser: qwen}
  Qwen3:
    architectures: [Qwen3ForCausalLM, Qwen3MoeForCausalLM]
    name: Qwen3-[\d.]+B
    vllm: {tool_parser: hermes, reasoning_parser: qwen3}
    sglang: {tool_parser: qwen, reasoning_parser: qwen3}
    thinking: *enable_thinking
  QwQ:
    architectures: [Qwen2ForCausalLM]
    name: QwQ
    template: [<tool_call>, <think>]
    vllm: {tool_parser: hermes, reasoning_parser: deepseek_r1}
    sglang: {tool_parser: qwen, reasoning_parser: deepseek-r1}
  Qwen2.5:
    architectures: [Qwen2ForCausalLM]
    name: Qwen2\.5-[\d.]+B
    template: [<tool_call>]
    vllm: {tool_parser: hermes}
    sglang: {tool_parser: qwen}

  GLM-5:
    architectures: [GlmMoeDsaForCausalLM]
    name: GLM-5
    vllm: {tool_parser: glm47, reasoning_parser: glm45}
    sglang: {tool_parser: glm47, reasoning_parser: glm45}
    thinking: *enable_thinking
  GLM-4.7:
    architectures: [Glm4MoeForCausalLM, Glm4MoeLiteForCausalLM]
    name: GLM-4\.7
    template: []
    vllm: {tool_parser: glm47, reasoning_parser: glm45}
    sglang: {tool_parser: glm47, reasoning_parser: glm45}
    thinking: *enable_thinking
  GLM-4.5:
    architectures: [Glm4MoeForCausalLM, Glm4vMoeForConditionalGeneration, Glm4vForConditionalGeneration]
    name: GLM-4\.[56]
    template: [<arg_key>]
    vllm: {tool_parser: glm45, reasoning_parser: glm45}
    sglang: {tool_parser: glm, reasoning_parser: glm45}
    thinking: *enable_thinking

  gpt-oss:
    architectures: [GptOssForCausalLM]
    name: gpt-oss
    # vLLM takes this reasoning parser for it unasked.
    vllm: {tool_parser: openai, reasoning_parser: openai_gptoss}
    sglang: {tool_parser: gpt-oss, reasoning_parser: gpt-oss}
  Gemma 4:
    architectures:
      [Gemma4ForConditionalGeneration, Gemma4UnifiedForConditionalGeneration, Gemma4ForCausalLM,
       DiffusionGemmaForBlockDiffusion]
    name: gemma-4-|diffusiongemma
    vllm: {tool_parser: gemma4, reasoning_parser: gemma4}
    sglang: {tool_parser: gemma4, reasoning_parser: gemma4}
    thinking: *enable_thinking
  Llama 4:
    architectures: [Llama4ForConditionalGeneration, Llama4ForCausalLM]
    name: Llama-4-
    vllm: {tool_parser: llama4_pythonic}
    sglang: {tool_parser: pythonic}
  Llama 3.1:
    architectures: [LlamaForCausalLM]
    name: ^(Meta-)?Llama-3\.[123]-\d+B
    template: [<|start_header_id|>, <|python_tag|>]
    vllm: {tool_parser: llama3_json}
    sglang: {tool_parser: llama3}

  Mistral with reasoning:
    architectures: &mistral
      [MistralForCausalLM, Mistral3ForConditionalGeneration, Ministral3ForCausalLM, MistralLarge3ForCausalLM,
       MixtralForCausalLM, PixtralForConditionalGeneration]
    name: Magistral|Ministral-.*Reasoning|Mistral-Medium-3\.5|Mistral-Small-4
    template: ["[TOOL_CALLS]", "[THINK]"]
    vllm: {tool_parser: mistral, reasoning_parser: mistral}
    sglang: {tool_parser: mistral, reasoning_parser: mistral}
  Mistral:
    architectures: *mistral
    name: ^(Ministral|Devstral|Mistral-(Large|Small|Nemo|7B-Instruct-v0\.3))
    template: ["[TOOL_CALLS]"]
    vllm: {tool_parser: mistral}
    sglang: {tool_parser: mistral}

  Nemotron 3 Super:
    architectures: [NemotronHForCausalLM]
    name: Nemotron-3-Super|Nemotron-3\.5
    template: []
    vllm: {tool_parser: qwen3_xml, reasoning_parser: nemotron_v3}
    sglang: {tool_parser: qwen3_coder, reasoning_parser: nemotron_3}
    thinking: *enable_thinking
  # For Nano, the recipe loads a plugin from the repository in place of vLLM's own nemotron_v3.
  Nemotron 3:
    architectures: [NemotronHForCausalLM, NemotronH_Nano_Omni_Reasoning_V3]
    name: Nemotron-3-
    template: [<function=, enable_thinking]
    vllm: {tool_parser: qwen3_coder, reasoning_parser: nemotron_v3}
    sglang: {tool_parser: qwen3_coder, reasoning_parser: nemotron_3}
    thinking: *enable_thinking

  MiMo-V2.5:
    architectures: [MiMoV2ForCausalLM, MiMoV2OmniForCausalLM]
    name: MiMo-V2\.5
    vllm: {tool_parser: mimo, reasoning_parser: mimo}
    sglang: {tool_parser: mimo, reasoning_parser: mimo}
  MiMo-V2-Flash:
    architectures: [MiMoV2FlashForCausalLM]
    name: MiMo-V2-Flash
    vllm: {tool_parser: qwen3_xml, reasoning_parser: qwen3}
    sglang: {tool_parser: mimo, reasoning_parser: mimo}
  Step-3.5:
    architectures: [Step3p5ForCausalLM, Step3p7ForConditionalGeneration, Step3p7FlashForCausalLM]
    name: Step-3\.[57]
    vllm: {tool_parser: step3p5, reasoning_parser: step3p5}
    sglang: {tool_parser: step3p5, reasoning_parser: step3p5}
  LFM2.5 with reasoning:
    architectures: [Lfm2ForCausalLM, Lfm2MoeForCausalLM]
    name: LFM2\.5-(.*Thinking|8B-A1B)
    template: []
    vllm: {tool_parser: lfm2, reasoning_parser: qwen3}
    sglang: {tool_parser: lfm2}
  LFM2.5:
    architectures: [Lfm2ForCausalLM, Lfm2MoeForCausalLM]
    name: LFM2\.5-\d
    vllm: {tool_parser: lfm2}
    sglang: {tool_parser: lfm2}
  Hy3:
    architectures: [HYV3ForCausalLM]
    name: ^Hy3
    vllm: {tool_parser: hy_v3, reasoning_parser: hy_v3}
    sglang: {tool_parser: hunyuan, reasoning_parser: hunyuan}
  Laguna:
    architectures: [LagunaForCausalLM]
    name: ^Laguna-
    vllm: {tool_parser: poolside_v1, reasoning_parser: poolside_v1}
    sglang: {tool_parser: poolside_v1, reasoning_parser: poolside_v1}
  Inkling:
    architectures: [InklingForCausalLM, InklingForConditionalGeneration]
    name: ^Inkling
    vllm: {tool_parser: inkling, reasoning_parser: inkling}
    sglang: {tool_parser: inkling, reasoning_parser: inkling}
  Seed-OSS:
    architectures: [SeedOssForCausalLM]
    name: Seed-OSS
    vllm: {tool_parser: seed_oss, reasoning_parser: seed_oss}
