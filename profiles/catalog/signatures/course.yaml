# How to tell where in its life a server is, and which alarming lines mean nothing.
# Phrases here and in the other files ignore case. " * " stands for any stretch of one line.
markers:
  starting:
    - "non-default args:"
    - "args: Namespace("
    - "server_args=ServerArgs("
    - "server_args={"
  ready:
    - Application startup complete
    - The server is fired up and ready to roll
  # A step of the start begins, so an exception before it was caught.
  step:
    - "Initializing a V1 LLM engine"
    - Starting to load model
    - Init torch distributed begin
    - Load weight begin
  # A step of the start is done, so an error before it was not the end.
  progress:
    - Model loading took
    - Loading model weights took
    - Load weight end
    - Graph capturing finished
    - "Capture * graph end"
    - "init engine * took"
  # The engine produced tokens. One that hangs still passes its health check and logs its throughput.
  answering:
    - "completions HTTP/1.1\" 200"
    - "completions HTTP/1.1\\\" 200"
    - "Decode batch * #running-req"
  serving:
    - " 200 OK"
    - " 400 Bad Request"
    - " 422 Unprocessable"
    - "Avg prompt throughput:"
    - "Prefill batch * #new-seq"
  stopping:
    - SIGTERM received. signum
    - Gracefully exiting
    - Shutting down FastAPI HTTP server
    - "[shutdown] * signal"
    - "[shutdown] API server: shutdown triggered"
    - "[shutdown] API server: stopping"
    - KeyboardInterrupt
  # Errors whose type does not end in Error or Exception, and those of native code that a process can outlive.
  exception:
    - "torch._dynamo.exc. * : "
    - "torch._inductor.exc. * : "
    - "triton.runtime.errors. * : "
    - "subprocess.TimeoutExpired: "
    - "  Value error, "
    - "  Assertion failed, "
    - "Check failed: "
    - "Assertion ` * failed."
    - "Assertion failed: "
    - "Failed: Cuda error "
    - "Cuda error * .cu:"
    - "CUDA error ( * .h:"
    - "[AITER] * fail to call"
    - "rocBLAS error: "
    - "HSA_STATUS_ERROR_ * :"
    - "DeepEP * timeout * rank"
    - "DeepEP * timeout, "
  # Native code, or the parser of flags, ends the process and says why.
  abort:
    - "what():  "
    - "LLVM ERROR: "
    - "panicked at "
    - "Fatal Python error: Floating"
    - Segmentation fault
    - Segfault encountered
    - "*** SIGSEGV received"
    - "Caught signal 11 "
    - Floating point exception (core dumped)
    - "free(): invalid "
    - "free(): double free"
    - double free or corruption
    - "malloc(): * corrupt"
    - corrupted size vs. prev_size
    - corrupted double-linked list
    - "munmap_chunk(): invalid pointer"
    - stack smashing detected
    - "aborting with error * HSA_STATUS"
    - "Fatal glibc error: "
    - "symbol lookup error: "
    - "vllm * : error: "
    - "sglang * : error: "
    - ".py: error: "
  # The exception above was caught, and the one below was raised in its place.
  chained:
    - During handling of the above exception
    - The above exception was the direct cause
  # The error that follows ends the server.
  dying:
    - EngineCore failed to start
    - EngineCore encountered a fatal error
    - EngineCore hit an exception
    - WorkerProc failed to start
    - WorkerProc hit an exception
    - Scheduler hit an exception
    - TpModelWorkerClient hit an exception
    - Manager hit an exception
    - Controller hit an exception
    - Error executing method
    - Exception in worker
    - terminate called after throwing
    - "exceptions.RayTaskError"
  # The server is gone, and the line does not say why.
  dead:
    - Engine core initialization failed
    - Engine process failed to start
    - EngineCore encountered an issue
    - EngineDeadError
    - WorkerProc initialization failed
    - died unexpectedly
    - died with exit code
    - died during initialization
    - crashed with exit code
    - Background loop has errored already
    - ActorDiedError
    - RayActorError
    - ActorHandleNotFoundError
    - Received sigquit from a child process
    - SIGQUIT received
    - scheduler is dead
    - Initialization failed. Please see the error messages above
    - Initialization failed. warmup error
    - Application startup failed
    - ChildFailedError
    - Error response from daemon
    - terminate called without an active exception
    - "*** SIGABRT received"
    - ERR99999 UNKNOWN
    - "Worker * died, exit code"
    - (core dumped)
    - "Main process exited, code=exited, status=1"
    - "Main process exited, code=exited, status=2"
    - Main process exited, code=dumped
    - Failed with result 'exit-code'
    - exited with code 1
    - "Fatal Python error:"

# After a death, these exceptions are only its result.
aftermath:
  - EOFError
  - BrokenPipeError
  - ConnectionResetError
  - ProcessLookupError
  - "RuntimeError: cancelled"
  - "RuntimeError: Executor failed"
  - "RuntimeError: Event loop is closed"
  - "ZMQError: * closed"
  - "ZMQError: Socket operation on non-socket"
  - "FileNotFoundError: * /psm_"
  - "KeyError: '/psm_"
  - "KeyError: '/mp-"

# Where a server dies with no exception, the last lines before that with one of these are the reason.
complaints:
  [error, fail, fatal, abort, cannot, can't, could not, unable to, invalid, unsupported, not support, not found, not match,
   mismatch, no such, timed out, denied, non-zero status, out of memory, assert, must be]

# What follows these on a line is a user's text or a dump of settings.
echoes:
  - "Received request "
  - "Request * details: prompt"
  - "Generated response "
  - "Receive: obj="
  - "Finish: obj="
  - "non-default args:"
  - "args: Namespace("
  - server_args=
  - "with config: model="
  - "raise * Error("
  - "raise Exception("

# A line with one of these is never a failure of the server.
harmless:
  - Ignore import error
  - trying port
  - Retrying with a new port
  - ", retrying * of"
  - "; retrying"
  - Falling back to
  - "Failed to import * with"
  - Failed to import DeepGemm
  - Failed to import Triton kernels
  - Decode out of memory happened
  - Retract requests
  - is disabled because
  - CancelledError
  - SystemExit
  - ClientDisconnect
  - Request is disconnected from the client side
  - This model's maximum context length is
  - is longer than the model's context length
  - is longer than the maximum model length
  - Requested token count exceeds the model's maximum context length
  - VLLMValidationError
  - RequestValidationError
  - "NCCL WARN * Could not find: libnccl"
  - "NCCL WARN * Got async event"
  - "NCCL WARN * Missing \"iommu=pt\""
  - "NCCL WARN * NUMA auto balancing enabled"
  - Unable to register cu
  - Cannot use FA version
  - fix will not be applied
  - Error retrieving safetensors
  - Error retrieving file list
  - Error in preprocessing prompt inputs
  - Failed to connect to usage
  - "Failed to establish connection to * metrics exporter"
  - Cannot import flashinfer
