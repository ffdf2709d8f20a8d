attention-backend: No attention backend, or not the chosen one, suits the model, accelerator and cache type.
broken-environment: The engine's installation lacks a library or tool, or mixes versions.
chat-template: The model has no usable chat template.
checkpoint-mismatch: The checkpoint's tensors are not those that the engine expects for the model.
corrupt-download: A file of the checkpoint is damaged, cut short or missing.
device-fault: A kernel faulted on the device.
engine-hang: A worker stopped answering, and the engine's watchdog ended the server.
file-permission: The server may not read or write a file that it needs.
gated-repo: The hub wants a token of an account that was granted access.
gloo: Another rank went away, and the cause is in that rank's log.
graph-capture: Capturing the model as a device graph failed.
hccl: HCCL failed or timed out between Ascend chips.
kernel-compile: Compiling a kernel for the accelerator failed.
log-inconclusive: The log shows neither a failure nor that the server became ready.
model-path: There is no usable model in the folder or repository.
nccl: NCCL failed or timed out, and the log gives no deeper cause.
no-devices: No accelerator can be seen.
peer-to-peer: Two GPUs of one node cannot reach each other's memory.
process-limits: The server hit the limit on open files or threads.
rdma: RDMA between the nodes does not work.
remote-code: The checkpoint brings Python code that the engine has not been allowed to run.
rendezvous-timeout: The ranks of a replica never all met.
stale-mount: A network file system no longer knows a file that the server had open.
tokenizer: The tokenizer could not be loaded.
unknown-failure: The log shows a failure that no signature matches.
