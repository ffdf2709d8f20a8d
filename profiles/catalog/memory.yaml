# What `fit` charges besides weights and cache. docs/sizing.md says what each was checked against.
version: 1
# An estimate of the cache is good to whichever is larger.
error_gib: 3
error_share: 0.1
# Sampling at its peak holds about ten copies of the FP32 logits: sorted, indexed, masked and summed.
sampler_bytes_per_logit: 38
# Tensors of the hidden size that a forward pass holds at once, for each token of the batch.
hidden_copies: 24
# The activations and embeddings of a vision encoder that the catalog does not describe, or of any in SGLang.
encoder_gib: 1.5
platforms:
  # driver_mib: shown by the vendor's tool, but not to the engine.
  # context_gib: the runtime's own share of each device, taken before SGLang measures what is free.
  # collective_gib: communication buffers, for each doubling of a replica's devices up to eight.
  # graphs_gib: captured graphs, which vLLM charges to its fraction since 0.21.
  nvidia: {driver_mib: 600, context_gib: 0.5, collective_gib: 0.5, graphs_gib: 1.0}
  amd: {driver_mib: 0, context_gib: 0.5, collective_gib: 0.5, graphs_gib: 1.0}
  ascend: {driver_mib: 3400, context_gib: 0, collective_gib: 0.4, graphs_gib: 0}
  cambricon: {driver_mib: 0, context_gib: 0.5, collective_gib: 0.5, graphs_gib: 0}
  cpu: {driver_mib: 0, context_gib: 0, collective_gib: 0, graphs_gib: 0}
