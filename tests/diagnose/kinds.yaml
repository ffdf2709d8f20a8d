# SYNTHETIC errors that no signature matches, by kind. Each is the frames of a traceback, outermost first, and then the error.
out-of-memory:
  - ["RuntimeError: Failed to allocate a workspace of 9 GiB"]
no-devices:
  - ["torch/cuda/__init__.py _lazy_init", "RuntimeError: the runtime did not start"]
  - ["ValueError: Inconsistent GPU visibility env vars: HIP_VISIBLE_DEVICES='0' vs CUDA_VISIBLE_DEVICES='1'"]
library-version-mismatch:
  - ["vllm_ascend/worker.py init_device", "TypeError: Worker.__init__() got an unexpected keyword argument 'rank'"]
  - ["AttributeError: '_OpNamespace' '_C' object has no attribute 'rotate'"]
kernel-compile:
  - ["triton/compiler/compiler.py compile", "IndexError: map::at"]
  - ["LLVM ERROR: cannot select an instruction"]
hccl:
  - ["RuntimeError: The process exits for this inner error, and the current working operator name is HcclAllGather."]
device-transport:
  - ["deep_ep/buffer.py __init__", "RuntimeError: the buffers differ"]
device-fault:
  - ["kernels.cu:9: gather: block: [1,0,0], thread: [3,0,0] Assertion `index < size` failed."]
  - ["RuntimeError: CUDA error: something new"]
hub-unreachable:
  - ["httpx.ReadError: huggingface.co timed out"]
tokenizer:
  - ["transformers/tokenization_utils_base.py _from_pretrained", "KeyError: 'added'"]
model-path:
  - ["FileNotFoundError: [Errno 2] No such file or directory: '/m/scales.json'"]
checkpoint-mismatch:
  - ["vllm/model_executor/models/x.py load_weights", "vllm/model_executor/parameter.py assign", "AssertionError"]
  - ["sglang/srt/layers/linear.py weight_loader", "torch/_tensor.py narrow", "RuntimeError: length 9 is too long"]
graph-capture:
  - ["RuntimeError: Cannot copy to the host during CUDA graph capture"]
flag-value:
  - ["vllm/engine/arg_utils.py create_engine_config", "ValueError: these two do not go together"]
  - ["AssertionError: --enable-lora needs --disable-radix-cache"]
model-unsupported:
  - ["AttributeError: 'NewConfig' object has no attribute 'window'"]
no-kernel:
  - ["site-packages/flashinfer/decode.py plan", "RuntimeError: Invalid configuration: 7"]
  - ["RuntimeError: Unsupported head size: 72"]
rendezvous-timeout:
  - ["vllm/v1/worker/gpu_worker.py init_device", "torch/distributed/rendezvous.py _store", "ValueError: no port"]
native-crash:
  - ["free(): invalid pointer"]
  - ["  what():  vector too long"]
engine-bug:
  - ["vllm/v1/engine/core.py run_busy_loop", "vllm/v1/core/sched/scheduler.py schedule", "KeyError: 'request-7'"]
