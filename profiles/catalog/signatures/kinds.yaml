# Kinds of failure, for an error that no signature matches. They only name an error: they never make one of a line.
# The first kind of which any rule holds is chosen. A rule holds when each of its keys does, by any one of its values:
#   type           the exception's name
#   says, about    phrases in its message
#   origin         phrases in the innermost frame that is not plumbing, in that frame's source, or in the error's own line
#   phase          one of `phases`
#   names_setting  the message names a flag or a variable of an engine

# The phase is that of the last of these before the error, be it a frame or a line of progress.
phases:
  configuring:
    ["non-default args:", in create_engine_config, in create_model_config, in from_cli_args, in prepare_server_args,
     in check_server_args, in validate_parsed_serve_args, in parse_args, in from_server_args, /server_args.py, /arg_groups/,
     vllm/config/, vllm/config.py, in check_and_update_config, in verify_and_update_config]
  connecting:
    [in init_device, in init_torch_distributed, in init_distributed_environment, in init_worker_distributed_environment,
     in initialize_model_parallel, in initialize_ray_cluster, Init torch distributed begin]
  building: [in initialize_model, in _initialize_model, in load_model, Starting to load model, Load weight begin]
  loading: [in load_weights, in _load_module, in process_weights_after_loading, "checkpoint shards:"]
  warming:
    [in profile_run, in determine_available_memory, in determine_num_available_blocks, in initialize_kv_cache,
     in initialize_from_config, in compile_or_warm_up_model, in kernel_warmup, in init_memory_pool, in init_attention_backend,
     Model loading took, Load weight end]
  capturing: [in capture_model, in capture_one_batch_size, in init_device_graphs, in init_cuda_graphs, Capturing CUDA graph, graph begin]
  serving: [in run_busy_loop, in worker_busy_loop * execute_model, in event_loop_, Application startup complete, " 200 OK", "#running-req"]

# Frames that only pass a call on.
plumbing:
  [torch/_ops.py, torch/nn/modules/, torch/utils/, torch/_tensor.py, torch/_library/, contextlib.py, functools.py, /pydantic/,
   /enum.py, <string>, <frozen, /json/, /subprocess.py, /asyncio/, /concurrent/]

# The flags that a profile sets through keys of its own. Any other flag is under engine.args.
keys:
  parallel.tensor: [tensor-parallel-size, tp-size, tp]
  parallel.pipeline: [pipeline-parallel-size, pp-size]
  parallel.data: [data-parallel-size, dp-size]
  parallel.expert: [enable-expert-parallel, ep-size, enable-dp-attention]
  serving.max_context: [max-model-len, context-length]
  serving.max_sequences: [max-num-seqs, max-running-requests]
  serving.memory_fraction: [gpu-memory-utilization, mem-fraction-static]
  serving.kv_cache_dtype: [kv-cache-dtype]
  serving.prefix_caching: [enable-prefix-caching, no-enable-prefix-caching, disable-radix-cache]
  serving.chunked_prefill: [enable-chunked-prefill, no-enable-chunked-prefill]
  serving.tool_calls: [enable-auto-tool-choice, tool-call-parser]
  serving.reasoning: [reasoning-parser]
  serving.text_only: [language-model-only]
  serving.speculative: [speculative-config, num-speculative-tokens, speculative-algorithm, speculative-draft-model-path]
  serving.adapters: [enable-lora, lora-modules, lora-paths]
  model.repo: [model-path]

kinds:
  - code: out-of-memory
    message: The device had too little memory for something.
    fix: Lower serving.memory_fraction, serving.max_sequences or serving.max_context. `m3deploy fit` shows what fits.
    rules:
      - says: [out of memory, OutOfMemory, not enough GPU memory, not enough memory, insufficient memory, OUT_OF_DEVICE_MEMORY,
               failed to allocate, failed to apply for memory, memory allocation fail, "error code is 207018"]

  - code: no-devices
    message: The engine could not find or open the devices that it was given.
    fix: >-
      Run `m3deploy preflight`. Check that hardware.accelerator and engine.image are for the same vendor, and remove any
      *_VISIBLE_DEVICES from engine.env.
    rules:
      - says: [_VISIBLE_DEVICES, not compiled with CUDA, Device string must not be empty, "has no * available. current_node",
               CUDA driver initialization failed, CUDA unknown error, "error: initialization error", cudaGetDeviceCount,
               hipGetDeviceCount, 0 active drivers, NVMLError, AmdSmi, /dev/kfd, /dev/davinci, hipErrorNoDevice, Unsupported device type,
               "device < num_gpus", "error code is 107001", "error code is 207004", "error code is 507008", "error code is 507033",
               SetDevice, drvErr, Get GPU arch from rocminfo, nvidia-smi, rocm-smi, npu-smi]
      - origin: [in _lazy_init, in set_device, in get_device_properties, in get_device_capability, in device_count, pynvml, amdsmi,
                 in device_id_to_physical_device_id, _memory_capacity]
      - {origin: [ray_utils.py], says: [placement group, resources, available]}
      - says: [Not enough resources to allocate, Error computing device indices]

  - code: library-version-mismatch
    message: Two libraries of the engine's installation, or one and the checkpoint's own code, were not made for each other.
    fix: >-
      Use the engine's own image as engine.image, with nothing installed or mounted over it. A plugin such as vllm-ascend must be
      of the engine's release, and a checkpoint's own code may need another engine.version.
    rules:
      - about: [" version", _version]
        says: [mismatch, not match, incompatible, not compatible, too old, is required, "requires * but", please upgrade, or higher,
               or later, or newer, at least, "' not found", compiled with, different]
      - says: [undefined symbol, symbol lookup error, binary incompatibility, compiled using NumPy, _OpNamespace, "operator * does not exist",
               is already used by a Transformers config, incompatible function arguments, "expected at most * argument(s) but received",
               is missing value for argument, Descriptors cannot * be created, "not in libopapi.so", Tried to register an operator,
               Mismatched number of arguments, "is installed with version", PackageNotFoundError, Duplicate dispatch rule]
      - {type: [AttributeError], says: ["module ' * has no attribute", "type object ' * has no attribute"]}
      - {type: [TypeError], says: [unexpected keyword argument, "required positional argument", "required keyword-only argument",
                                   "positional argument * given", multiple values for argument, abstract class]}
      - {type: [AttributeError, TypeError, KeyError], origin: [transformers_modules/]}
      - origin: ["in <module>"]
        type: [AttributeError, TypeError, NameError, SyntaxError, OSError, RuntimeError, ValueError]

  - code: kernel-compile
    message: Compiling a kernel or the model's graph failed.
    fix: >-
      Use the engine's own image for this hardware as engine.image. Meanwhile enforce-eager under engine.args (SGLang: another
      attention-backend) avoids most compilation.
    rules:
      - says: [torch._dynamo.exc, torch._inductor.exc, LLVM ERROR, ptxas, nvcc, nvrtc, hipcc, bisheng, SetCompileopt, ninja, "/gcc", "g++", CompilationError,
               CompileError, compilation failed, failed to compile, error building extension, "build [ * failed", CUDA_HOME, ConstraintViolation]
      - origin: [triton/compiler/, triton/backends/, triton/runtime/build.py, torch/_inductor/compile, torch/_inductor/codecache,
                 torch/_dynamo/symbolic, torch/_dynamo/exc, cpp_extension.py, jit/cpp_ext.py, jit/compiler.hpp, cutlass/base_dsl/]

  - code: hccl
    message: HCCL failed between the chips.
    fix: Read the other nodes' logs, then run `m3deploy preflight` for each chip's address, link and health.
    rules:
      - says: [operator name is Hccl, ProcessGroupHCCL, "call hccl", HcclCommInit, HcclGetRootInfo]

  - code: device-transport
    message: A library that moves tensors between devices, such as NVSHMEM, DeepEP, Mooncake, NIXL or a custom all-reduce, failed.
    fix: >-
      Read the other nodes' logs, and run `m3deploy preflight` for the links. To do without the library, remove its backend from
      engine.args (all2all-backend, moe-a2a-backend), or set disable-custom-all-reduce there.
    rules:
      - says: [nvshmem, ibgda, DeepEP error, "DeepEP * timeout", deep_ep.cpp, internode_ll.cu, mooncake, nixlBackendError, NIXL_ERR, "UCX  ERROR",
               KVTransferError, transfer engine, custom_all_reduce.cuh, SymmetricMemory, SymmDeviceMemory, symm_mem, IpcGetMemHandle, IpcOpenMemHandle]
        type: ["", RuntimeError, Exception, nixlBackendError, KVTransferError, AcceleratorError, TimeoutError]
      - type: [RuntimeError, Exception, TimeoutError]
        origin: [deep_ep/, /mooncake, /nixl, /mori/, custom_all_reduce, quick_all_reduce, _symmetric_memory, flashinfer/comm/,
                 device_communicators/, /kv_connector/, /disaggregation/]

  - code: no-kernel
    message: A kernel needs more of the device than this accelerator has.
    fix: Choose another attention-backend or moe-backend under engine.args, or use an accelerator that the model's recipe names.
    rules:
      - says: [OutOfResources, too many resources requested, "shared memory * exceed", invalid configuration argument, CUBLAS_STATUS_NOT_SUPPORTED,
               CUBLAS_STATUS_ARCH_MISMATCH, HIPBLAS_STATUS_NOT_SUPPORTED]

  - code: device-fault
    message: The device reported a fault while it ran a kernel, through a bug in the engine or failing hardware.
    fix: >-
      If it is always the same device, check `dmesg` and leave that node out with --exclude. If not, try another engine.version, or
      enforce-eager under engine.args to see the real operation.
    rules:
      - says: [illegal memory access, illegal instruction, illegal address, ILLEGAL_ADDRESS, misaligned address, "block: [ * thread: [", launch fail,
               LAUNCH_FAILED, HSA_STATUS_ERROR, GPU Hang, GPU core dump, "NVRM: Xid", "error code is 507", "error code:507", aicore, aivec, aicpu, vector core,
               "MTE instruction", DEVICE_LOST, CUBLAS_STATUS_INTERNAL_ERROR, CUBLAS_STATUS_NOT_INITIALIZED, CUDNN_STATUS_EXECUTION_FAILED]

  - code: hub-unreachable
    message: A request to a model hub failed.
    fix: Name every model that the engine needs, the draft too, in the profile so that it is staged first. For a mirror, set model.endpoint.
    rules:
      - says: [huggingface.co, hf-mirror, modelscope.cn, xethub, CAS service error]
        about: [connect, timed out, timeout, resolve, SSL, Server Error, retries, request failed]

  - code: tokenizer
    message: The tokenizer or the processor could not be loaded.
    fix: Run `m3deploy stage` to check that its files are whole. If they are, it needs another engine.version.
    rules:
      - origin: [/tokenization_, /tokenizers/, /tiktoken/, /sentencepiece/, mistral_common/, convert_slow_tokenizer, processing_auto.py]
      - says: ["Can't load * processor for", "Can't load feature extractor", Unrecognized processing class, Unrecognized image processor]

  - code: model-path
    message: A file that the model needs is not where the engine looked.
    fix: Check model.path, or model.repo and model.revision, and run `m3deploy stage`. Any other file must come along in engine.files.
    rules:
      - type: [FileNotFoundError, NotADirectoryError, IsADirectoryError, OSError, EntryNotFoundError]
        says: [.json, .safetensors, .gguf, ".bin'", ".model'"]
      - says: [Weight files referenced in index but missing, No model weights found, Could not find checkpoint files]

  - code: checkpoint-mismatch
    message: The checkpoint's tensors do not have the names, shapes or types that the engine's loader expects.
    fix: >-
      Use a model.repo that was made for this engine, or a later engine.version that knows its format. Remove quantization and
      load-format from engine.args. If the shapes differ by a factor, try another parallel.tensor.
    rules:
      - origin: [in load_weights, weight_loader, in _load_module, in _load_param, in _load_w13, in _load_w2, "in load_ * _weight", "in _load_ * _weight",
                 in do_load_weights, in post_load_weights, _weights_iterator, in load_state_dict, loaded_weight, params_dict]
      - says: [loaded_weight, "in loading state_dict", "size mismatch for ", missing key, unexpected key, unexpected weight, "not found in params_dict",
               "not initialized from", "shards of * are quantized", Unable to find matching target]
      - {type: [KeyError], says: [.weight, .bias, _proj, _scale, qweight, .experts., layers.]}
      - phase: [loading]
        type: [KeyError, AssertionError, IndexError, AttributeError]
      - type: [ValueError, KeyError, AssertionError]
        origin: [model_loader/, layers/quantization/]
        says: [checkpoint, quantization config, quant_config, QuantConfig]
      - phase: [loading]
        says: [shape, size of tensor, exceeds dimension size, dimension]

  - code: graph-capture
    message: Capturing the model as a device graph failed.
    fix: Set enforce-eager under engine.args (SGLang, disable-cuda-graph), which is slower, or try another engine.version.
    rules:
      - says: [stream is capturing, StreamCapture, "during * graph capture", during capture, capture_begin, capture_end, captured stream, captures_underway]

  - code: flag-value
    message: The engine rejects a setting, or two of them together.
    fix: Change or remove the setting that the error names. `m3deploy validate` checks flags against engine.version, which must be the image's.
    rules:
      - says: [": error: argument", "vllm * : error: ", "sglang * : error: ", ".py: error: "]
      - {phase: [configuring], type: &refusals [ValueError, AssertionError, NotImplementedError, ValidationError, ArgumentError, ArgumentTypeError],
         names_setting: true}
      - {type: *refusals, says: [" --", "`--", "'--"], names_setting: true}

  - code: model-unsupported
    message: This release of the engine does not understand the model's config.json, or lacks the code for a part of the model.
    fix: Set engine.version and engine.image to a release that the model's card names, and remove hf-overrides from engine.args.
    rules:
      - {type: [AttributeError], says: ["Config' object has no attribute"]}
      - {type: [KeyError, AttributeError, TypeError], phase: [configuring, building], origin: [config, /models/]}
      - origin: [transformers/configuration_utils, configuration_auto.py, modeling_rope_utils, in get_rope, models/registry.py]
      - says: [rope_scaling, RoPE scaling type, rope_type, Unsupported activation, unsupported model, unknown model, "model type * not support",
               "architecture * is not supported yet", "ForCausalLM * not support", "ForConditionalGeneration * not support", model does not support]

  - code: no-kernel
    message: The engine has no kernel for this shape or number format on this accelerator.
    fix: >-
      Choose another attention-backend or moe-backend under engine.args, put serving.kv_cache_dtype back to auto, or change
      parallel.tensor, which sets each device's shapes. If none helps, it takes a later engine.version or another accelerator.
    rules:
      - says: [no kernel, "kernel * not found", "no * kernel * found", "no * kernel * available", no suitable, no compiled, "kernel not", "not implemented for '",
               "Could not run ' * backend", "device_gemm", operator name is aclnn, "call aclnn * failed", "operator name is * Operation", EZ1001,
               "error code is 161", "error code is 561", tiling fail, No operator found for, cutlass, "GEMM * fail", cannot get heuristic kernel]
      - about: &kernel_matters
          [head_dim, head dim, head_size, head size, headdim, heads, dtype, data type, scalar type, compute capability, " arch", sm_, sm7, sm8, sm9, sm10, sm12, gfx,
           hopper, blackwell, ampere, kernel, marlin, gemm, fp8, fp4, float8, float16, bf16, int8, shape, group_size, group size, size_k, size_n, " tile", flash, " GPU", " NPU", ROCm, platform]
        says: &unsupported [unsupported, not yet support, incompatible, not support, n't support, only support, supports only, not implemented, only available, not available, requires, divisible, multiple of]
      - origin: &kernel_libraries
          [/flashinfer/, /aiter/, aiter_meta, /deep_gemm, deepgemm, flash_attn, flash_mla, flashmla, sgl_kernel/, _custom_ops.py, csrc/, /xformers/, torch_npu/, /tilelang/]
        type: ["", RuntimeError, ValueError, AssertionError, NotImplementedError, InternalError, Error]
        says: [unsupported, not support, n't support, only support, not implemented, invalid, must, expect, assert, check failed, requires]
      - origin: [attention/backends/, attention/ops/, layers/attention/, layers/quantization/, /fused_moe, layers/moe/, /kernels/]
        type: [NotImplementedError]
      - origin: [attention/backends/, attention/ops/, layers/attention/, layers/quantization/, /fused_moe, layers/moe/, /kernels/]
        says: *unsupported

  - code: flag-value
    message: The engine rejects a setting, or two of them together.
    fix: Change or remove the setting that the error names. `m3deploy validate` checks flags against engine.version, which must be the image's.
    rules:
      - {phase: [configuring], type: *refusals}
      - {type: *refusals, names_setting: true}
      - {says: *unsupported, names_setting: true}
      - says: ["validation error * for * Config"]
      - about: [speculative, lora, prefix caching, chunked prefill, parallel, async scheduling, sleep mode, cudagraph, cuda graph, quantization, eplb, " V1"]
        says: [unsupported, not support, n't support, only support, incompatible, not compatible, cannot be used, requires, must be]

  - code: model-unsupported
    message: The engine's code for this model refuses something in its config.json, or a feature that was asked of it.
    fix: Set engine.version and engine.image to a release that the model's card names, and remove hf-overrides from engine.args.
    rules:
      - {origin: [/models/, layers/quantization/], type: *refusals, phase: [building]}
      - {origin: [/models/], says: *unsupported}

  - code: rendezvous-timeout
    message: The replica's ranks could not set up their connections.
    fix: Read the other nodes' logs. Check each node's fabric_address and fabric_interface with `m3deploy preflight`.
    rules:
      - origin: [distributed_c10d.py, distributed/rendezvous.py, TCPStore, gloo/transport, ray/_private/]
        phase: [connecting]

  - code: device-fault
    message: The device's runtime reported an error, through a bug in the engine or failing hardware.
    fix: >-
      If it is always the same device, check `dmesg` and leave that node out with --exclude. If not, try another engine.version, or
      enforce-eager under engine.args to see the real operation.
    rules:
      - says: [CUDA error, CUDART error, CUDA driver error, CUDA runtime error, CUDA_ERROR_, Cuda failure, HIP error, hipError, "Triton Error [", CUBLAS_STATUS_, HIPBLAS_STATUS_, rocBLAS error,
               CUDNN_STATUS_, NPU function error, ACL stream synchronize failed, call acl api failed, AcceleratorError]

  - code: native-crash
    message: Native code crashed a process of the server.
    fix: >-
      The frames or the last line of progress name the library. Use the engine's own image as engine.image with nothing mounted over
      it, then try another engine.version. If only one node crashes, check its `dmesg`.
    rules:
      - says: [Segmentation fault, Segfault, SIGSEGV, SIGABRT, signal 11, "Fatal Python error", core dumped, "what():", terminate called, "free():", "malloc():",
               double free, corrupted size, corrupted double-linked, munmap_chunk, stack smashing, glibc, panicked at, "Assertion `", "Check failed:",
               "code: -11", "code -11", "code: -6", "code -6", code=dumped]

  - code: engine-bug
    message: The engine's own code failed on this model and these settings, which is likely a bug of that release.
    fix: >-
      Try another engine.version. To find the feature that sets it off, remove serving.speculative, serving.kv_cache_dtype and
      engine.args one at a time. Search the engine's issues for the line shown.
    rules:
      - type: [AssertionError, AttributeError, IndexError, KeyError, TypeError, UnboundLocalError, NameError, ZeroDivisionError, RecursionError, OverflowError,
               NotImplementedError, RuntimeError]
        origin: [vllm/, sglang/srt/, vllm_, /torch/, /triton/, /transformers/, /flashinfer/, /aiter/, /deep_gemm/]
        phase: [building, warming, capturing, serving]
      - type: [AssertionError, AttributeError, IndexError, KeyError, TypeError, UnboundLocalError, NameError, ZeroDivisionError]
        origin: [vllm/, sglang/srt/, vllm_]
      - says: [must have shape, size of tensor, is invalid for input of size, shapes cannot be multiplied, Sizes of tensors must match, shape mismatch,
               same dtype, expected scalar type, on the same device, must be contiguous, "'NoneType' object", out of range, out of bounds]
