attention-backend: No attention backend, or not the chosen one, suits the model, accelerator and cache type.
broken-environment: The engine's installation lacks a library or tool, or mixes versions.
chat-template: The model has no usable chat template.
checkpoint-mismatch: The checkpoint's tensors are not those that the engine expects for the model.
corrupt-download: A file of the checkpoint is damaged, cut short or missing.
device-fault: A kernel faulted on the device.
device-transport: A library that moves tensors between devices, such as NVSHMEM or DeepEP, failed.
engine-bug: The engine's own code failed on this model and these settings.
engine-hang: A worker stopped answering, and the engine's watchdog ended the server.
file-permission: The server may not read or write a file that it needs.
follower-not-headless: A node other than the replica's first started a whole engine.
gated-repo: The hub wants a token of an account that was granted access.
gloo: Another rank went away, and the cause is in that rank's log.
graph-capture: Capturing the model as a device graph failed.
hccl: HCCL failed or timed out between Ascend chips.
kernel-compile: Compiling a kernel for the accelerator failed.
kernel-head-count: The attention kernel does not take the number of heads on each device.
known-bad-kernel: A kernel of this release is reported to fault with these settings.
library-version-mismatch: Libraries of the engine's installation were not made for each other.
log-inconclusive: The log shows neither a failure nor that the server became ready.
model-path: There is no usable model in the folder or repository.
native-crash: Native code crashed a process of the server.
nccl: NCCL failed or timed out, and the log gives no deeper cause.
no-devices: No accelerator can be seen.
no-kernel: The engine has no kernel for this shape or number format on this accelerator.
peer-to-peer: Two GPUs of one node cannot reach each other's memory.
process-limits: The server hit the limit on open files or threads.
rdma: RDMA between the nodes does not work.
remote-code: The checkpoint brings Python code that the engine has not been allowed to run.
rendezvous-timeout: The ranks of a replica never all met.
stale-mount: A network file system no longer knows a file that the server had open.
state-cache-too-small: A Mamba or linear-attention model needs a cache block for each of `serving.max_sequences`, and the cache has fewer.
tokenizer: The tokenizer could not be loaded.
transfer-mismatch: A decoder refuses a prefiller's cache, since the two engines differ.
unknown-failure: The log shows a failure that matches no signature and no kind.
