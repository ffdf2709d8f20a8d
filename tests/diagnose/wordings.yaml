# SYNTHETIC error lines, as vLLM 0.11 and 0.27, SGLang 0.4 and 0.5, PyTorch, NCCL and CANN word them.
# The values are made up.
quant-block-divisibility:
  - "ValueError: Weight output_partition_size = 192 is not divisible by weight quantization block_n = 128."
  - "ValueError: Weight input_size_per_partition = 3696 is not divisible by min_thread_k = 128."
tp-divisibility:
  - "AssertionError: 152064 is not divisible by 5"
  - "    assert self.total_num_heads % attn_tp_size == 0\nAssertionError"
quant-hardware:
  - "Value error, The quantization method fp8 is not supported for the current GPU. Minimum capability: 80. Current capability: 75."
  - "ValueError: fp8 quantization is currently not supported in npu."
  - "ValueError: --kv-cache-dtype=nvfp4 requires Blackwell SM100 or SM120."
quant-mismatch:
  - "ValueError: Quantization method specified in the model config (fp8) does not match the quantization method specified in the `quantization` argument (awq)."
engine-too-old:
  - "ValueError: MiniMaxM3ForCausalLM has no SGlang implementation and the Transformers implementation is not compatible with SGLang."
  - "KeyError: 'invalid tool call parser: minimax_m3 (chose from { hermes,mistral })'"
  - "launch_server.py: error: argument --reasoning-parser: invalid choice: 'minimax_m3'"
kv-cache-too-small:
  - "ValueError: The model's max seq len (32768) is larger than the maximum number of tokens that can be stored in KV cache (26064)."
weights-do-not-fit:
  - "RuntimeError: Not enough memory. Please try to increase --mem-fraction-static."
  - "ValueError: No available memory for the cache blocks. Try increasing `gpu_memory_utilization` when initializing the engine."
  - "  File \"fp8.py\", line 512, in create_weights\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.12 GiB."
out-of-memory:
  - "RuntimeError: CUDA out of memory occurred when warming up sampler with 1024 dummy requests."
  - "RuntimeError: NPU out of memory. Tried to allocate 898.00 MiB (NPU 0; 60.97 GiB total capacity)"
  - "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB."
max-len-beyond-config:
  - "ValueError: Warning: User-specified context_length (65536) is greater than the derived context_length (40960)."
  - "ValueError: User-specified context_length (65536) is greater than the derived context_length (40960)."
block-size:
  - "ValueError: No common block size for 16."
removed-flag:
  - "sglang serve: error: unrecognized arguments: --enable-dp-attention"
driver-mismatch:
  - "RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain."
  - "RuntimeError: The NVIDIA driver on your system is too old (found version 12010)."
shm:
  - "RuntimeError: Insufficient space in /dev/shm: 160 MiB required, 64 MiB free."
  - "n:1:1 [0] misc/shmutils.cc:72 NCCL WARN Error: failed to extend /dev/shm/nccl-x to 9637892 bytes"
gpu-busy:
  - "dcmi model initialized failed, because the device is used. ret is -8020"
  - "ValueError: Free memory on device cuda:0 (19.77/22.05 GiB) on startup is less than desired GPU memory utilization (0.92, 20.28 GiB)."
  - "ValueError: The memory capacity is unbalanced. Some GPUs may be occupied by other processes."
network-interface:
  - "RuntimeError: [enforce fail at /pytorch/third_party/gloo/gloo/transport/tcp/device.cc:84] ifa != nullptr. Unable to find address for: eth0"
  - "n:1:1 [0] bootstrap.cc:45 NCCL WARN Bootstrap : no socket interface found"
rdma:
  - "n:1:1 [0] misc/ibvwrap.cc:187 NCCL WARN Call to ibv_modify_qp failed with error Network is unreachable"
  - "n:1:1 [0] NCCL WARN NET/IB : Got completion from peer 192.0.2.4<55921> with status=12 opcode=1 len=0 vendor err 129"
peer-to-peer:
  - "n:1:1 [0] transport/shm.cc:590 NCCL WARN Cuda failure 217 'peer access is not supported between these two devices'"
nccl:
  - "RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)"
  - "[rank3]:[E1225 10:00:00.1 ProcessGroupNCCL.cpp:632] [Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)"
gloo:
  - "RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.4]:1234"
hccl:
  - "RuntimeError: create_config:HCCLUtils.cpp:140 HCCL function error: hcclCommInitRootInfoConfig(numRanks), error code is 1"
  - "EI0006: [PID: 1] Getting socket times out. Reason: the remote rank did not answer"
rendezvous-timeout:
  - "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined."
port-in-use:
  - "OSError: [Errno 98] Address already in use"
  - "ERROR:    [Errno 98] error while attempting to bind on address ('0.0.0.0', 30000): address already in use"
  - "ValueError: rpc_port at 30234 is not available in 30 seconds."
startup-timeout:
  - "TimeoutError: Timed out waiting for engine core processes to start. This is often caused by slow weight loading for large models."
  - "TimeoutError: Timed out waiting for engines to sendinitial message on input socket."
tokenizer:
  - "Exception: data did not match any variant of untagged enum ModelWrapper at line 757443 column 3"
  - "ValueError: Tokenizer class TokenizersBackend does not exist or is not currently imported."
  - "RuntimeError: Failed to load the tokenizer. If the tokenizer is a custom tokenizer not yet available in the HuggingFace transformers library, consider setting `trust_remote_code=True` in LLM."
model-path:
  - "Value error, Invalid repository ID or local directory specified: '/models/m3'."
  - "RuntimeError: Cannot find any model weights with `/models/m3`"
gated-repo:
  - "OSError: You are trying to access a gated repo."
disk-full:
  - "OSError: [Errno 28] No space left on device"
no-devices:
  - "RuntimeError: Failed to infer device type, please set the environment variable `VLLM_LOGGING_LEVEL=DEBUG`"
device-count:
  - "Value error, World size (16) is larger than the number of available GPUs (8) in this node."
imex:
  - "node:7:7 [0] mnnvl.cc:67 NCCL WARN MNNVL (cliqueSize 8) is available but not working on this system. Check the IMEX configuration (nvidia-imex-ctl -N).\nRuntimeError: NCCL error: unhandled system error"
cpu-architecture:
  - "exec /bin/sh: exec format error"
ram:
  - "[2026-12-25 10:00:00] Rank 0 scheduler is dead. Please check if there are relevant logs.\n[2026-12-25 10:00:00] Exit code: -9\nEOFError"
broken-environment:
  - "ImportError: libatb.so: cannot open shared object file: No such file or directory"
fabric-manager:
  - "cuda/__init__.py:174: UserWarning: CUDA initialization: Error 802: system not yet initialized\nRuntimeError: No accelerator is available."
firewall:
  - "RuntimeError: Gloo connectFullMesh failed with [pair.cc:144] connect [192.0.2.4]:4: No route to host"
kernel-compile:
  - "ERROR 12-25 10:00:00 [core.py:710] RuntimeError: PassManager::run failed"
kernel-head-count:
  - "AssertionError: Aiter MLA requires that num_heads be multiples or divisors of 16, but provided 12 number of heads."
state-cache-too-small:
  - "ValueError: max_num_seqs (256) exceeds available Mamba cache blocks (99). Each decode sequence requires one block."
follower-not-headless:
  - "RuntimeError: Remote engine 1 must use --headless unless in external or hybrid dp lb mode"
library-version-mismatch:
  - "NVSHMEM device library version does not match with NVSHMEM host library version"
stale-mount:
  - "OSError: [Errno 116] Stale file handle"
transfer-mismatch:
  - "RuntimeError: NIXL compatibility hash mismatch. Local: 0a1b, Remote: 2c3d. Prefill and decode instances have incompatible configurations."
