# An error is a start that must fail, or answers that must be wrong, in the versions that it names. Else it is a warning.
# A rule applies when all of `when` holds. Its keys: engine, since and before (versions), runtime, platform, family,
# accelerator, role, spans_nodes, tensor_spans_nodes, model (a catalog title), architecture, latent_attention, format,
# heads_per_device, args.FLAG[.KEY], env.NAME, serving.KEY and parallel.KEY.
# A list means any of these, null means not set, {not: ...} the opposite, and {has: TEXT} a part of the value.
# The finding stands at the first key of `at` that the profile itself sets.
# Rules that take arithmetic (memory, head counts, FP8 blocks, block size) are in orchestrator/checks.
version: 1
rules:
  - code: quant-hardware
    severity: error
    when:
      {engine: vllm, before: 0.32.0, model: MiniMax-M3, family: [hopper, ada, ampere, turing],
       args.attention-config.indexer_kv_dtype: &fp8 [fp8, fp8_e4m3]}
    at: [args.attention-config.indexer_kv_dtype, hardware.accelerator]
    message: before Blackwell the sparse index runs on Triton, which in this vLLM takes no FP8 index cache
    fix: >-
      Remove indexer_kv_dtype (`attention-config: null` removes a parent's), or use vLLM 0.32.0 or later.
      serving.kv_cache_dtype is a separate setting, and may stay fp8.
    source: vllm-project/vllm issue 50856
  - code: quant-hardware
    severity: error
    when:
      {engine: vllm, since: 0.30.0, before: 0.32.0, model: MiniMax-M3, family: gfx942,
       args.attention-config.indexer_kv_dtype: *fp8}
    at: [args.attention-config.indexer_kv_dtype, hardware.accelerator]
    message: on gfx942 the sparse index runs on Triton, which in this vLLM takes no FP8 index cache
    fix: Remove indexer_kv_dtype, or use vLLM 0.32.0 or later.
    source: vLLM 0.30.0 to 0.32.0, models/minimax_m3/common/indexer.py
  - code: setting-ignored
    severity: warning
    when: {engine: vllm, before: 0.30.0, platform: amd, args.attention-config.indexer_kv_dtype: *fp8}
    at: [args.attention-config.indexer_kv_dtype, hardware.accelerator]
    message: on AMD this vLLM ignores indexer_kv_dtype, so the index cache stays BF16 and is sized so
    fix: Remove it, or use vLLM 0.32.0 or later.
    source: vLLM 0.27.1, models/minimax_m3/amd/model.py
  - code: engine-too-old
    severity: error
    when: {engine: vllm, since: 0.24.0, before: 0.27.0, model: MiniMax-M3, format: nvfp4}
    at: [engine.version, model.repo]
    message: this vLLM starts with M3's NVFP4 weights, but can answer with garbage
    fix: Use vLLM 0.27.1 or later, with its image.
    source: vllm-project/vllm pull requests 48929 and 49941
  - code: engine-too-old
    severity: warning
    when: {engine: vllm, since: 0.27.0, before: 0.27.1, model: MiniMax-M3, format: nvfp4}
    at: [engine.version, model.repo]
    message: it is not known whether this vLLM has the fix for garbage from M3's NVFP4 weights
    fix: Use vLLM 0.27.1 or later, with its image.
    source: vllm-project/vllm pull request 48929
  - code: engine-too-old
    severity: error
    when: {engine: vllm, since: 0.24.0, before: 0.26.0, model: MiniMax-M3, platform: ascend}
    at: [engine.version, hardware.accelerator]
    message: vllm-ascend has had code for M3 only since 0.26.0rc1
    fix: Use 0.27.1rc1 on A3, or 0.30.0 on a 910B, with its image.
    source: vllm-ascend 0.25.1rc1 and 0.26.0rc1, vllm_ascend/models
  - code: quant-hardware
    severity: error
    when: {engine: sglang, format: mxfp8, family: [hopper, ada, ampere, turing]}
    at: [model.repo, hardware.accelerator, engine.name]
    message: SGLang runs MXFP8 weights only from compute capability 10 (Blackwell) on
    fix: Use vLLM, which runs them on Hopper through software kernels, or the BF16 checkpoint.
    source: SGLang 1.0.1, layers/quantization/fp8.py
  - code: model-unsupported
    severity: error
    when: {platform: cambricon, model: [MiniMax-M3, MiniMax-M2.7]}
    at: [hardware.accelerator, model.repo]
    message: >-
      no engine runs this model on Cambricon: vllm-mlu is at vLLM 0.11.2, far behind the release that the model
      needs, with code only for DeepSeek V3.2 and V4, and SGLang's code for it has no MLU path
    fix: Use another accelerator, or on Cambricon the profile deepseek-v32-mlu590.
    source: Cambricon/vllm-mlu, branch v0.11.2-dev; SGLang 1.0.1
  - code: model-unsupported
    severity: error
    when:
      {engine: vllm, before: 0.37.0, architecture: [DeepseekV32ForCausalLM, GlmMoeDsaForCausalLM],
       family: [ada, ampere, turing]}
    at: [hardware.accelerator, model.repo]
    message: vLLM has kernels for this model's sparse attention only from compute capability 9 (Hopper) on
    fix: Use a later accelerator, or a model with dense attention, such as DeepSeek V3.1.
    source: vLLM 0.11.2 to 0.36.0, v1/attention/backends/mla/*_sparse.py
  - code: model-unsupported
    severity: error
    when: {engine: vllm, before: 0.36.0, architecture: DeepseekV4ForCausalLM, family: [ada, ampere, turing]}
    at: [hardware.accelerator, model.repo]
    message: vLLM has kernels for DeepSeek V4's attention and hyper-connections only from compute capability 9 (Hopper) on
    fix: Use a later accelerator, or a model with dense attention, such as DeepSeek V3.1.
    source: vllm-project/vllm issue 40851; vLLM 0.32.0 and 0.35.0, models/deepseek_v4
  - code: engine-too-old
    severity: warning
    when: {engine: vllm, before: 0.19.0, architecture: MiniMaxM2ForCausalLM, format: nvfp4}
    at: [engine.version, model.repo]
    message: this vLLM stops while loading an NVFP4 checkpoint of MiniMax-M2 that holds scales for the cache, as NVIDIA's do
    fix: Use vLLM 0.19.0 or later, with its image.
    source: vllm-project/vllm issue 38303 and pull request 37214; vLLM 0.18.1 and 0.19.0, models/minimax_m2.py
  - code: kernel-head-count
    severity: error
    when:
      {engine: vllm, since: 0.11.2, before: 0.18.0, platform: amd, latent_attention: true,
       architecture: {not: [DeepseekV32ForCausalLM, GlmMoeDsaForCausalLM]}, heads_per_device: {not: [16, 128]},
       env.VLLM_ROCM_USE_AITER: [1, true], env.VLLM_ROCM_USE_AITER_MLA: {not: [0, false]},
       env.VLLM_MLA_DISABLE: {not: 1}, env.VLLM_ATTENTION_BACKEND: &aiter-mla [null, ROCM_AITER_MLA],
       args.attention-backend: *aiter-mla, args.attention-config.backend: *aiter-mla}
    at: [parallel.tensor, engine.env.VLLM_ROCM_USE_AITER]
    message: in this vLLM, AITER's kernel for latent attention takes only 16 or 128 heads on each device
    fix: >-
      Use vLLM 0.18.0 or later, set parallel.tensor so that each device has 16 heads, or set
      engine.env.VLLM_ROCM_USE_AITER_MLA to 0.
    source: vllm-project/vllm issue 35641; vLLM 0.11.2 to 0.18.0, mla/rocm_aiter_mla.py
  - code: known-bad-kernel
    severity: warning
    when:
      {engine: vllm, since: 0.21.0, before: 0.22.0, family: gfx950, architecture: MiniMaxM2ForCausalLM, parallel.tensor: 8,
       parallel.expert: true, env.VLLM_ROCM_USE_AITER: [1, true], env.VLLM_ROCM_USE_AITER_MOE: {not: [0, false]},
       args.max-num-batched-tokens: {not: [1024, 2048, 4096, 4K]}}
    at: [parallel.expert, engine.env.VLLM_ROCM_USE_AITER]
    message: in this vLLM, AITER's kernel for the experts is reported to fault at the start, with this layout and the default batch
    fix: Set engine.args.max-num-batched-tokens to 4096, or engine.env.VLLM_ROCM_USE_AITER_MOE to 0.
    source: vllm-project/vllm issue 43605
  - code: model-unsupported
    severity: error
    when: {engine: sglang, model: MiniMax-M1}
    at: [engine.name, model.repo]
    message: SGLang has no code for MiniMax-M1 or MiniMax-Text-01
    fix: Use vLLM 0.23.0, as the profile m1-int8-h100 does.
    source: SGLang 1.0.1, srt/models
  - code: pipeline-async
    severity: warning
    when:
      {engine: vllm, since: 0.27.0, before: 0.28.0, parallel.pipeline: {not: 1},
       args.async-scheduling: {not: false}}
    at: [parallel.pipeline]
    message: with pipeline stages, this vLLM's asynchronous scheduling can mix up requests' ids
    fix: One report ran with engine.args.async-scheduling set to false. On the CPU that does not help.
    source: catid/dgx_station_benchmarks, minimax-m3
  - code: pipeline-draft
    severity: error
    when: {<<: &draft-takes-pipeline {engine: vllm, before: 0.30.0, platform: {not: ascend}, parallel.pipeline: {not: 1}},
           serving.speculative: {not: null}}
    at: [parallel.pipeline, serving.speculative]
    message: &pipeline-draft this vLLM cannot run an EAGLE3 draft together with pipeline stages
    fix: &pipeline-draft-fix >-
      Remove the draft, use parallel.tensor or parallel.data in place of the pipeline, or use vLLM 0.30.0 or later.
    source: vLLM 0.20.0 to 0.30.0, config/speculative.py; vllm-ascend has a patch for it
  - code: pipeline-draft
    severity: error
    when: {<<: *draft-takes-pipeline, serving.speculative: null, args.speculative-config.method: eagle3}
    at: [parallel.pipeline, args.speculative-config]
    message: *pipeline-draft
    fix: *pipeline-draft-fix
    source: vLLM 0.20.0 to 0.30.0, config/speculative.py
  - code: accuracy
    severity: warning
    when: {family: gfx942, serving.kv_cache_dtype: fp8}
    at: [serving.kv_cache_dtype, hardware.accelerator]
    message: whether an FP8 cache loses accuracy on gfx942 is disputed
    fix: Compare answers with kv_cache_dtype auto before you rely on it.
    source: SemiAnalysisAI/InferenceX, where one script warns of it and newer ones use it
  - code: accuracy
    severity: warning
    when: {env.VLLM_ROCM_QUICK_REDUCE_QUANTIZATION: [INT4, INT6]}
    at: [engine.env.VLLM_ROCM_QUICK_REDUCE_QUANTIZATION]
    message: this quantizes every all-reduce, which loses accuracy
    fix: Remove it, unless you have measured the answers.
    source: vllm-project/recipes, MiniMax-M3.yaml
  - code: benchmark-only
    severity: error
    when: {args.speculative-config.rejection_sample_method: synthetic}
    at: [args.speculative-config.rejection_sample_method]
    message: synthetic rejection accepts draft tokens without checking them, so answers are not the model's
    fix: Remove rejection_sample_method. It exists for benchmarks.
    source: SemiAnalysisAI/InferenceX
  - code: benchmark-only
    severity: error
    when: {model: MiniMax-M3, platform: {not: nvidia}, args.hf-overrides.use_index_cache: true}
    at: [args.hf-overrides.use_index_cache]
    message: &index-cache use_index_cache reuses one layer's choice of blocks in others, which changes M3's answers
    fix: &index-cache-fix Remove it. It exists for benchmarks.
    source: SemiAnalysisAI/InferenceX pull request 2816
  - code: benchmark-only
    severity: error
    when: {model: MiniMax-M3, platform: {not: nvidia}, args.hf-overrides.text_config.use_index_cache: true}
    at: [args.hf-overrides.text_config.use_index_cache]
    message: *index-cache
    fix: *index-cache-fix
    source: SemiAnalysisAI/InferenceX pull request 2816
  - code: quant-hardware
    severity: error
    when:
      {engine: vllm, since: 0.15.0, before: 0.17.0, family: gfx942, latent_attention: true,
       env.VLLM_ROCM_USE_AITER: &on [1, true], env.VLLM_ROCM_USE_AITER_FP4BMM: {not: &off [0, false]}}
    at: [engine.env.VLLM_ROCM_USE_AITER]
    message: in this vLLM, AITER also switches on an FP4 kernel that only gfx950 has
    fix: Set engine.env.VLLM_ROCM_USE_AITER_FP4BMM to 0.
    source: vllm-project/vllm issue 34641; vLLM 0.16.0 and 0.17.0, _aiter_ops.py
  - code: quant-emulated
    severity: warning
    when: {<<: &mxfp4 {engine: vllm, family: gfx950, format: quark-mxfp4, args.moe-backend: [null, auto]},
           env.VLLM_ROCM_USE_AITER: {not: *on}}
    at: [engine.env.VLLM_ROCM_USE_AITER, model.repo, hardware.accelerator]
    message: &emulated without AITER, vLLM widens the MXFP4 experts to BF16 in every step, which is far slower
    fix: &aiter-fix Set engine.env.VLLM_ROCM_USE_AITER to "1", and do not switch VLLM_ROCM_USE_AITER_MOE off.
    source: &mxfp4-source vLLM 0.27.1, fused_moe/oracle/mxfp4.py and experts/rocm_aiter_moe.py
  - code: quant-emulated
    severity: warning
    when: {<<: *mxfp4, env.VLLM_ROCM_USE_AITER: *on, env.VLLM_ROCM_USE_AITER_MOE: *off}
    at: [engine.env.VLLM_ROCM_USE_AITER_MOE]
    message: *emulated
    fix: *aiter-fix
    source: *mxfp4-source
  - code: moe-backend
    severity: error
    when: {<<: *mxfp4, args.moe-backend: aiter, env.VLLM_ROCM_USE_AITER: {not: *on}}
    at: [engine.env.VLLM_ROCM_USE_AITER, args.moe-backend]
    message: &aiter-off moe-backend is aiter, but AITER's kernels for experts are switched off
    fix: *aiter-fix
    source: *mxfp4-source
  - code: moe-backend
    severity: error
    when: {<<: *mxfp4, args.moe-backend: aiter, env.VLLM_ROCM_USE_AITER: *on, env.VLLM_ROCM_USE_AITER_MOE: *off}
    at: [engine.env.VLLM_ROCM_USE_AITER_MOE]
    message: *aiter-off
    fix: *aiter-fix
    source: *mxfp4-source
  - code: moe-backend
    severity: error
    when: {engine: vllm, before: 0.28.0, family: gfx942, format: [mxfp8, quark-mxfp4], args.moe-backend: aiter}
    at: [args.moe-backend, hardware.accelerator, model.repo]
    message: moe-backend is aiter, whose kernels for this format need gfx950
    fix: "Remove it: `moe-backend: null` removes a parent's."
    source: vLLM 0.27.1, fused_moe/experts/aiter_mxfp8_moe.py and rocm_aiter_moe.py
  # M3 calls FlashInfer's all-reduce itself, at the sizes for which vLLM has a limit. Before 0.32.0, vLLM counts the
  # nodes of the whole replica, and from then on those of one tensor-parallel group.
  - code: all-reduce-backend
    severity: error
    when:
      {<<: &trtllm {engine: vllm, platform: nvidia, env.VLLM_FLASHINFER_ALLREDUCE_BACKEND: trtllm},
       before: 0.32.0, model: MiniMax-M3, family: [hopper, blackwell], parallel.tensor: [2, 4, 8], spans_nodes: true}
    <<: &trtllm-stops
      at: [engine.env.VLLM_FLASHINFER_ALLREDUCE_BACKEND, parallel.tensor, parallel.data, parallel.pipeline]
      message: vLLM stops after loading the weights, as the trtllm all-reduce cannot span nodes
      fix: "Remove the variable: `VLLM_FLASHINFER_ALLREDUCE_BACKEND: null` removes a parent's."
      source: vLLM 0.24.0 to 0.35.0, device_communicators/flashinfer_all_reduce.py
  - code: all-reduce-backend
    severity: error
    when:
      {<<: *trtllm, since: 0.32.0, model: MiniMax-M3, family: [hopper, blackwell], parallel.tensor: [2, 4, 8],
       tensor_spans_nodes: true}
    <<: *trtllm-stops
  - code: all-reduce-backend
    severity: error
    when: {<<: *trtllm, since: 0.25.0, model: MiniMax-M3, family: blackwell, parallel.tensor: 16, spans_nodes: true}
    <<: *trtllm-stops
  - code: all-reduce-backend
    severity: warning
    when: {<<: *trtllm, since: 0.20.0, model: {not: MiniMax-M3}, parallel.tensor: {not: 1}, spans_nodes: true}
    <<: *trtllm-stops
    message: the trtllm all-reduce cannot span nodes, so vLLM stops if it uses FlashInfer's all-reduce for this model
  - code: setting-ignored
    severity: warning
    when: {engine: vllm, serving.text_only: true, args.mm-encoder-tp-mode: {not: null}}
    at: [serving.text_only, args.mm-encoder-tp-mode]
    message: text_only leaves out the encoder that the mm-encoder flags are for
    fix: "Remove them: `mm-encoder-tp-mode: null` and `mm-encoder-attn-backend: null`."
    source: vllm-project/recipes, MiniMax-M3.yaml
  - code: no-recipe
    severity: warning
    when:
      {engine: vllm, platform: amd, model: MiniMax-M3, args.attention-backend: {not: TRITON_ATTN},
       args.attention-config.backend: {not: TRITON_ATTN}}
    at: [args.attention-backend, hardware.accelerator]
    message: every published command for M3 on AMD uses the Triton attention backend
    fix: Set engine.args.attention-backend to TRITON_ATTN.
    source: vllm-project/recipes, MiniMax-M3.yaml
  - code: no-recipe
    severity: warning
    when: {engine: sglang, model: MiniMax-M3, format: [nvfp4, quark-mxfp4, ascend-w8a8]}
    at: [model.repo, engine.name]
    message: SGLang's cookbook has no recipe for M3 in this format
    fix: Use vLLM, or the BF16 or MXFP8 checkpoint.
    source: sgl-project/sglang @ 1353731
  - code: no-recipe
    severity: warning
    when: {engine: sglang, model: MiniMax-M3, serving.speculative: {not: null}}
    at: [serving.speculative]
    message: SGLang has the code for EAGLE3 with M3, but no recipe uses it
    fix: Run `m3deploy verify` before you rely on it.
    source: SGLang 1.0.1
  - code: no-recipe
    severity: warning
    when: {engine: vllm, since: 0.26.0, before: 0.28.0, accelerator: ascend-910b, model: MiniMax-M3}
    at: [engine.version, hardware.accelerator]
    message: this vllm-ascend does not list M3 for the 910B, which 0.27.1rc1 calls not sufficiently validated
    fix: Use 0.30.0 with its image, or A3 nodes.
    source: vllm-ascend 0.27.1rc1, release notes and support matrix
  - code: no-recipe
    severity: warning
    when: {engine: vllm, since: 0.28.0, before: 0.36.0, accelerator: ascend-910b, model: MiniMax-M3}
    at: [hardware.accelerator, engine.version]
    message: >-
      vllm-ascend lists M3 for the 910B, but its commands and tests are for A3, and this release's notes do not
      claim M3
    fix: Run `m3deploy verify` before you rely on it.
    source: vllm-ascend 0.30.0rc2 and 0.35.0rc1, release notes, support matrix and MiniMax-M3.md
  - code: no-recipe
    severity: warning
    when:
      {engine: vllm, platform: ascend, model: MiniMax-M3, serving.text_only: true,
       args.additional-config.enable_flashcomm1: true}
    at: [serving.text_only, args.additional-config.enable_flashcomm1]
    message: vllm-ascend advises against text_only together with enable_flashcomm1 for M3
    fix: "Use `max_images: 0` and `max_videos: 0` instead, or set enable_flashcomm1 to false."
    source: vllm-ascend 0.27.1rc1 and 0.30.0rc2, MiniMax-M3.md
  - code: cann-environment
    severity: warning
    when: {platform: ascend, runtime: process, env.ASCEND_HOME_PATH: null}
    at: [engine.runtime]
    message: a process gets none of the variables of CANN's set_env.sh, without which torch_npu is unlikely to load
    fix: Use the docker runtime, or copy what the set_env.sh of ascend-toolkit and of nnal/atb export into engine.env.
    source: vllm-ascend 0.27.1rc1, installation guide
  - code: start-downloads
    severity: note
    when: {architecture: GptOssForCausalLM, env.TIKTOKEN_ENCODINGS_BASE: null}
    at: [model.repo]
    message: the engine downloads gpt-oss's vocabulary as it starts, which fails on a node with no internet
    fix: There, mount a folder with o200k_base.tiktoken, and name it in engine.env.TIKTOKEN_ENCODINGS_BASE.
    source: vLLM 0.27.1, harmony_utils.py
  # Prefill and decode pools, each by itself. What concerns both of a pair is in orchestrator/checks/pairs.py.
  - code: connector-replaced
    severity: error
    when: {engine: vllm, role: &paired [prefill, decode], args.kv-offloading-size: {not: [null, false]}}
    at: [args.kv-offloading-size]
    message: with --kv-offloading-size, vLLM silently replaces the connector that moves the cache to the decoders
    fix: Remove it from the prefill and decode pools.
    source: vLLM 0.27.1 and 0.35.0, config/vllm.py
  - code: connector-replaced
    severity: error
    when: {engine: vllm, role: *paired, args.kv-transfer-config.kv_connector: {not: [null, NixlConnector]}}
    at: [args.kv-transfer-config.kv_connector]
    message: this would replace NixlConnector, the only connector of vLLM's that m3deploy gives ports and a router
    fix: Remove kv_connector. The other keys of kv-transfer-config are added to those that the role sets.
    source: m3deploy
  - code: connector-replaced
    severity: error
    when: {engine: vllm, role: prefill, args.kv-transfer-config.kv_role: {not: [null, kv_producer, kv_both]}}
    at: [args.kv-transfer-config.kv_role]
    message: this kv_role contradicts the role prefill, which makes it kv_producer
    fix: Remove kv_role.
    source: m3deploy
  - code: connector-replaced
    severity: error
    when: {engine: vllm, role: decode, args.kv-transfer-config.kv_role: {not: [null, kv_consumer, kv_both]}}
    at: [args.kv-transfer-config.kv_role]
    message: this kv_role contradicts the role decode, which makes it kv_consumer
    fix: Remove kv_role.
    source: m3deploy
  - code: pair-doubtful
    severity: warning
    when: {engine: vllm, role: *paired, args.kv-transfer-config.engine_id: {not: null}}
    at: [args.kv-transfer-config.engine_id]
    message: a decoder knows a prefiller by its engine_id, and would take another, or a restarted one, for the same
    fix: Remove engine_id, and each engine draws its own.
    source: vLLM 0.27.1, nixl/base_worker.py
  - code: pair-doubtful
    severity: warning
    when: {engine: vllm, role: decode, args.kv-transfer-config.kv_load_failure_policy: recompute}
    at: [args.kv-transfer-config.kv_load_failure_policy]
    message: a decoder that recomputes what it cannot fetch hides a broken fabric behind correct, slow answers
    fix: Set it to fail, or watch the alert M3deployTransfersFailing.
    source: vLLM 0.27.1, config/kv_transfer.py
  - code: pair-doubtful
    severity: warning
    when:
      {engine: vllm, role: decode, args.kv-transfer-config.kv_connector_extra_config.enforce_handshake_compat: false}
    at: [args.kv-transfer-config.kv_connector_extra_config.enforce_handshake_compat]
    message: without the handshake's check, a decoder reads a cache of another format and answers with garbage
    fix: Remove enforce_handshake_compat.
    source: vLLM 0.27.1, nixl/base_worker.py
  - code: connector-replaced
    severity: error
    when: {engine: vllm, role: *paired, env.VLLM_NIXL_SIDE_CHANNEL_HOST: {not: [null, "@{fabric_address}"]}}
    at: [engine.env.VLLM_NIXL_SIDE_CHANNEL_HOST]
    message: m3deploy gives each node's connector that node's own address, and this would give all of them one
    fix: Remove it. To choose the network, set the nodes' fabric_address or fabric_interface.
    source: m3deploy
  - code: connector-replaced
    severity: error
    when: {engine: vllm, role: *paired, env.VLLM_NIXL_SIDE_CHANNEL_PORT: {not: null}}
    at: [engine.env.VLLM_NIXL_SIDE_CHANNEL_PORT]
    message: &own-port m3deploy gives each replica a port of its own for the transfer, 200 above the one it serves on
    fix: &move-port Remove it. To move the port, change serving.port.
    source: m3deploy
  - code: connector-replaced
    severity: error
    when: {engine: sglang, role: prefill, args.disaggregation-bootstrap-port: {not: null}}
    at: [args.disaggregation-bootstrap-port]
    message: *own-port
    fix: *move-port
    source: m3deploy
  - code: connector-replaced
    severity: error
    when:
      {engine: sglang, role: *paired, args.disaggregation-transfer-backend: {not: [null, mooncake, mooncake_tcp, nixl]}}
    at: [args.disaggregation-transfer-backend]
    message: this backend moves no cache between the devices that roles are built for
    fix: Use mooncake, which is the default, mooncake_tcp or nixl.
    source: SGLang 1.0.1, srt/disaggregation
  - code: role-unsupported
    severity: error
    when:
      {engine: vllm, role: *paired, env.PYTORCH_CUDA_ALLOC_CONF: {has: "expandable_segments:True"},
       args.enable-cumem-allocator: {not: true}, args.enable-sleep-mode: {not: true}}
    at: [engine.env.PYTORCH_CUDA_ALLOC_CONF]
    message: vLLM does not start a connector with expandable segments, which can move the cache under a transfer
    fix: Remove expandable_segments, or set engine.args.enable-cumem-allocator.
    source: vLLM 0.27.1 and 0.35.0, config/vllm.py
  - code: pair-layout
    severity: error
    when: {engine: vllm, role: decode, parallel.pipeline: {not: 1}}
    at: [parallel.pipeline]
    message: vLLM's connector does not start on a decoder with pipeline stages
    fix: Give the decode pool tensor or data parallelism instead.
    source: vLLM 0.27.1 and 0.35.0, nixl/
  - code: pair-layout
    severity: error
    when: {engine: vllm, before: 0.28.0, role: prefill, parallel.pipeline: {not: 1}}
    at: [parallel.pipeline]
    message: in this vLLM a decoder reads only the first pipeline stage of a prefiller, and refuses it
    fix: Give the prefill pool tensor or data parallelism instead, or use vLLM 0.35.0 or later.
    source: vLLM 0.27.1, nixl/pull_scheduler.py
  - code: pair-doubtful
    severity: warning
    when: {engine: vllm, since: 0.28.0, before: 0.35.0, role: prefill, parallel.pipeline: {not: 1}}
    at: [parallel.pipeline]
    message: it is not known whether a decoder of this vLLM can read from a prefiller with pipeline stages
    fix: Use vLLM 0.35.0 or later.
    source: vLLM 0.27.1 and 0.35.0, nixl/pull_scheduler.py
  - code: pair-doubtful
    severity: warning
    when: {engine: sglang, model: MiniMax-M3, role: *paired, parallel.pipeline: {not: 1}}
    at: [parallel.pipeline]
    message: SGLang's recipe supports M3's prefill and decode only with one pipeline stage
    fix: Remove parallel.pipeline.
    source: sgl-project/sglang @ 1353731, MiniMax-M3.mdx
