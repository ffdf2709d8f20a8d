# Settings that the engine, the model or the accelerator cannot work with.
- code: quant-block-divisibility
  message: At this tensor-parallel size a layer's share is not a whole number of quantization blocks.
  fix: Lower parallel.tensor until it is, or keep each expert whole with parallel.expert set to true.
  phrases:
    - not divisible by weight quantization block
    - "Weight * per_partition * is not divisible by"
    - "moe_intermediate_size * weight_block_size"
    - "tensor-parallel partition * divisible by group_size"
    - not aligned with the quantized weight shape
    - "must be divisible by group_size * tensor-parallel"

- code: tp-divisibility
  message: The model's heads or experts cannot be shared evenly at this parallel size.
  fix: Set parallel.tensor to a divisor of the attention heads, and use other devices through parallel.pipeline or replicas.
  advice:
    "attention heads ({})": This model has {} heads.
  phrases:
    - must be divisible by tensor parallel size
    - must be divisible by tensor_parallel_size
    - must be divisible by tp_size
    - must be divisible by --tp-size
    - must be divisible by TP size
    - not divisible by TP
    - "assert * heads % * tp_size == 0"
    - "assert * tp_size % * heads == 0"
    - "assert * num_experts % * ep_size == 0"
    - "num_experts * divisible by ep_size"
    - must be divisible by number of nodes
    - must evenly divide the total world size
    - "Error: * must be divisible by ep_size"
    - "Error: * must be divisible by moe_tp_size"
    - "Error: * must be divisible by dcp_size"
    - "Error: * must be divisible by * decode_context_parallel_size"
    - "Error: * must be divisible by nnodes"
    - "Error: * divisible by the EP size"
    - "Error: * must be divisible by the number of data parallel"
    - "Error: * not divisible by tensor parallel"
    - "Error: * Tensor parallel size * is greater than the number of experts"

- code: tp-divisibility
  message: One of the model's dimensions cannot be shared evenly at this parallel size.
  fix: Set parallel.tensor to a power of two that divides the attention heads.
  phrases: ["AssertionError: * is not divisible by"]

- code: quant-hardware
  message: This accelerator has no kernel for the number format that the checkpoint or a setting asks for.
  fix: >-
    Set model.repo to a checkpoint made for this hardware (`m3deploy profiles` lists pairs that work), put
    serving.kv_cache_dtype back to auto, and remove format flags from engine.args.
  advice:
    "indexer_kv_dtype='{}'": Here the cause is indexer_kv_dtype {}, which is for Blackwell only.
    "quantization is not supported on {}": >-
      If the checkpoint is not FP4, AITER chose an FP4 kernel that {} lacks; set VLLM_ROCM_USE_AITER_FP4BMM to "0"
      under engine.env.
  phrases:
    - "indexer_kv_dtype * not supported"
    - "quantization * is not supported on"
    - quantization is currently not supported in
    - is not supported for the current GPU
    - Quantization scheme is not supported for
    - is not supported for quantization method
    - is only supported on GPUs with compute capability
    - only supported on CUDA devices with compute capability
    - "fp8e4nv * not supported"
    - "Error: * KV cache is not supported"
    - "Error: * kv_cache_dtype not supported"
    - "Error: * fp8 * requires * SM"
    - "Error: * fp4 * requires * SM"
    - "Error: * fp4 * requires Blackwell"
    - "Error: * fp8 * requires * capability"
    - "Error: * does not support NVFP4"
    - "Error: * No * MoE backend supports"
    - "Error: * Failed to find a kernel that can implement"
    - "Float8_e4m3fn has not been supported"
    - Invalid quantization method on CPU
    - "Error: No compiled * fp4 * kernel"
    - "Error: * does not support fp8 * on this device"
    - Failed to run cutlass FP4 gemm on
    - "compute capability * is not a validated target"
    - "Error: * only supported on * gfx95"
    - "Error: * requires * gfx95"
    - "Error: * FP8 * is not supported on"
    - "Error: * MXFP8 * requires"
    - "Error: * does not support float8"

- code: quant-mismatch
  message: The quantization setting does not agree with the checkpoint.
  fix: Remove quantization from engine.args, so that the checkpoint's own is used. On Ascend, only ModelSlim checkpoints take `ascend`.
  phrases:
    - does not match the quantization method specified
    - Unknown quantization method
    - ModelSlim Quantization Config Not Found
    - "Error: Cannot find the config file for"

- code: engine-too-old
  message: This release of the engine does not implement the model, or a feature asked of it.
  fix: Raise engine.version and engine.image to a release that lists the architecture, then run `m3deploy lock`.
  advice:
    "architectures ['{}']": The architecture is {}.
  phrases:
    - "Model architectures * are not supported for now"
    - "Model architecture * is not supported by ROCm"
    - Transformers does not recognize this architecture
    - has no SGlang implementation
    - has no vLLM implementation
    - "The Transformers implementation of * is not compatible with"
    - "Error: Unsupported architectures"
    - Pipeline parallelism is not supported for this model
    - Pipeline parallelism is only supported for the following
    - "Unrecognized configuration class * for this kind of AutoModel"
    - invalid tool call parser
    - invalid reasoning parser
    - "Error: * Reasoning parser * not found"
    - "Error: * Tool parser * not found"
    - "parser * has not been registered"
    - "-parser: invalid choice"
    - "Error: * Unsupported model architecture"
    - "Error: * Cannot find model module"

- code: engine-too-new
  message: This release of the engine has dropped the model's architecture.
  fix: Lower engine.version and engine.image to the release that the log names.
  phrases:
    - "was supported in vLLM until"
    - is not supported in-tree anymore

- code: kv-cache-too-small
  message: The cache that is left after the weights cannot hold one request of the full context length.
  fix: Lower serving.max_context, raise serving.memory_fraction, or set serving.kv_cache_dtype to fp8. `m3deploy fit` shows what fits.
  advice:
    "estimated maximum model length is {}": The engine has room for {} tokens.
    "stored in KV cache ({})": The engine has room for {} tokens.
  phrases:
    - larger than the available KV cache memory
    - "To serve at least one request with the model"
    - larger than the maximum number of tokens that can be stored in KV cache
    - cannot fit ONE worst-case request
    - state cache is too small to serve any requests
    - cannot hold even one request

- code: weights-do-not-fit
  message: The weights leave no room for a cache in the share of device memory that the engine may use.
  fix: Raise serving.memory_fraction or parallel.tensor, or choose a smaller checkpoint. `m3deploy fit` shows what fits.
  advice:
    "Raise --mem-fraction-static above {}": The fraction must be above {}.
  phrases:
    - Loaded weights leave no GPU memory
    - No available memory for the cache blocks
    - "Not enough memory. Please try to increase --mem-fraction-static"
    - Failed to load model - not enough GPU memory
    - Not enough GPU memory for hybrid
    - no room for the full KV pool

- code: weights-do-not-fit
  message: The device ran out of memory while the weights were being loaded.
  fix: Raise parallel.tensor or parallel.pipeline, or choose a smaller checkpoint. `m3deploy fit` shows what fits.
  near: [in create_weights, in load_weights, in _initialize_model, in initialize_model, in process_weights_after_loading]
  phrases:
    - CUDA out of memory
    - HIP out of memory
    - NPU out of memory
    - MLU out of memory

- code: out-of-memory
  message: The device ran out of memory outside the weights and the cache.
  fix: >-
    Lower serving.memory_fraction or serving.max_sequences, or the tokens in a batch under engine.args (vLLM:
    max-num-batched-tokens, SGLang: chunked-prefill-size). If the weights had not finished loading, see `m3deploy fit`.
  phrases:
    - CUDA out of memory
    - HIP out of memory
    - NPU out of memory
    - MLU out of memory
    - "torch.OutOfMemoryError"
    - "torch.cuda.OutOfMemoryError"
    - "CUDA error: out of memory"
    - "HIP error: out of memory"
    - "Cuda failure * out of memory"
    - "Triton Error * out of memory"
    - "Capture cuda graph failed: * out of memory"
    - NCCL WARN Failed to CUDA calloc
    - CUBLAS_STATUS_ALLOC_FAILED
    - HSA_STATUS_ERROR_OUT_OF_RESOURCES
    - "Error: Prefill out of memory"
    - "Error: Decode out of memory"
    - "Error: Out of memory. Try to lower"
    - alloc_req_slots runs out of memory
    - "EL0004 * Failed to allocate memory"
    - "Memory_Allocation_Failure(EL0004)"
    - "Error: * error code is 207001"
    - hipErrorOutOfMemory
    - cudaErrorMemoryAllocation
    - CUDA_ERROR_OUT_OF_MEMORY

- code: max-len-beyond-config
  message: The context length is more than the model's config.json allows.
  fix: Lower serving.max_context. Going beyond the config takes rope scaling under engine.args, and the override that the log names under engine.env.
  advice:
    "derived max_model_len ( * ={}": The config allows {}.
    "derived context_length ({})": The config allows {}.
  phrases:
    - is greater than the derived max_model_len
    - "Error: * is greater than the derived context_length"
    - "greater than the derived context_length * To allow overriding"

- code: block-size
  message: The attention backend does not accept the cache's block size.
  fix: Remove block-size (SGLang, page-size) from engine.args, or set what the model needs. MiniMax-M3 needs 128.
  phrases:
    - Block size must be a multiple of
    - Unsupported block size
    - "Error: Invalid block size"
    - "Error: * block_size not supported"
    - "Error: * only supports block size"
    - "Error: * requires * block_size to be"
    - "Error: * only supports page_size"
    - "Error: * requires page_size"
    - "Error: * page_size must be"
    - "Error: * page size must be"
    - "--block-size: invalid choice"
    - "Error: * does not support block size"
    - "Error: * block size * is not supported"
    - "Error: * no supported KV cache block size"
    - "Error: * block_size must be"
    - "Error: * block size must be"
    - "Error: * kernel blocks * --block-size"

- code: block-size
  message: The model's attention backends have no block size in common with the cache.
  fix: >-
    Set block-size under engine.args to what the model needs: 128 for MiniMax-M3. If that fails too, this build lacks the
    model's own attention code, so set engine.version and engine.image to a release that lists the architecture.
  phrases: [No common block size]

- code: kernel-head-count
  message: The attention kernel does not take the number of heads that this parallel size leaves on each device.
  fix: >-
    Change parallel.tensor, raise engine.version, or choose another attention-backend under engine.args. On AMD,
    VLLM_ROCM_USE_AITER_MLA set to "0" under engine.env avoids AITER's kernel.
  advice:
    "provided {} number of heads": Each device has {} heads.
  phrases:
    - "Error: * MLA * supports * number of heads"
    - "Error: * MLA * supports * num_heads"
    - "Error: * MLA requires * num_heads"
    - "Error: * Unsupported h_q"

- code: state-cache-too-small
  message: This model needs a block of the cache for each sequence's state, and the cache has fewer blocks than sequences.
  fix: Lower serving.max_sequences, or raise serving.memory_fraction.
  advice:
    "available Mamba cache blocks ({})": The engine has room for {} sequences.
  phrases:
    - exceeds available Mamba cache blocks

- code: follower-not-headless
  message: A node other than the replica's first started a whole engine, in place of only its workers.
  fix: >-
    Start it with `vllm serve --headless`, as m3deploy does for a replica that spans nodes. The module
    vllm.entrypoints.openai.api_server accepts that flag and ignores it.
  phrases:
    - should not be called on follower node
    - "Remote engine * must use --headless"

- code: removed-flag
  message: This release of the engine does not know a flag that it was given.
  fix: Remove the flag from engine.args. `m3deploy validate` checks flags against engine.version, which must be the image's.
  advice:
    "unrecognized arguments: {}": The first unknown one is {}.
  phrases:
    - "error: unrecognized arguments:"
    - "error: ambiguous option:"
    - "error: * -- * is deprecated"
    - "error: * -- * has been removed"
    - "error: * -- * was removed"
    - "error: * -- * is no longer supported"
    - "Args.__init__() got an unexpected keyword argument"

- code: flag-value
  message: The engine refuses the value of a flag, or the flags together.
  fix: Correct the flag that the log names under engine.args.
  phrases:
    - "error: argument -"
    - "error: the following arguments are required"
    - --enable-auto-tool-choice requires --tool-call-parser
    - "max_num_batched_tokens * is smaller than max_model_len"
    - "max_num_batched_tokens * must be greater than or equal to max_num_seqs"

- code: attention-backend
  message: No attention backend, or not the chosen one, works with this model, accelerator and cache type.
  fix: Remove attention-backend and attention-config from engine.args, and put serving.kv_cache_dtype back to auto.
  phrases:
    - No valid attention backend found
    - "Selected backend * is not valid for this configuration"
    - "Error: Invalid attention backend"
    - "Attention backend * has been removed"
    - FlashAttention only supports Ampere GPUs or newer

- code: remote-code
  message: The checkpoint brings Python code of its own, which the engine may not run.
  fix: Read that code at the pinned revision, then set trust-remote-code to true under engine.args.
  phrases:
    - contains custom code which must be executed
    - "requires you to execute the * file in that repo"
    - "Error: * consider setting `trust_remote_code=True`"

- code: graph-capture
  message: Capturing the model as a device graph failed.
  fix: >-
    Lower serving.max_sequences or serving.memory_fraction, or capture fewer sizes (vLLM: cudagraph_capture_sizes in
    compilation-config under engine.args).
  rank: symptom
  phrases:
    - Capture cuda graph failed
    - ACLgraph sizes capture fail
    - ACLgraph has insufficient available streams
    - operation not permitted when stream is capturing
    - operation failed due to a previous error during capture

- code: startup-timeout
  message: The engine gave up waiting for its own workers to load the model.
  fix: >-
    If the load was making progress, raise VLLM_ENGINE_READY_TIMEOUT_S under engine.env and health.start_timeout_seconds,
    or put storage.weights on a faster disk. If it was not, read the other nodes' logs.
  rank: symptom
  phrases:
    - Timed out waiting for engines to send
    - Timed out waiting for engine core processes to start
    - Timed out waiting for new engine
    - Did not receive response from front-end process within
    - "Timed out after * waiting for API server"
    - failed to report ZMQ addresses within timeout
    - can finish the model loading, but there are other ranks
    - Server failed to start within the timeout period

- code: engine-hang
  message: A worker stopped answering, and the engine's watchdog ended the server.
  fix: >-
    Read the other nodes' logs and `dmesg` for the rank that stalled. If a first request was compiling kernels, raise
    VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS under engine.env (SGLang: watchdog-timeout under engine.args).
  rank: symptom
  phrases:
    - "RPC call to * timed out"
    - "watchdog timeout (self.watchdog_timeout"
    - Engine iteration timed out
    - RayChannelTimeoutError
    - "Health check failed. Server couldn't get a response from detokenizer"
