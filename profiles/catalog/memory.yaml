# What `fit` charges besides weights and cache. docs/sizing.md says what each was checked against.
# What differs between vendors is in orchestrator/platforms/.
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
