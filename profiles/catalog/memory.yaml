# What `fit` charges besides weights and cache. docs/memory.md says what each was checked against.
# What differs between vendors is in orchestrator/platforms/.
version: 1
# An estimate of the cache is good to whichever is larger.
error_gib: 3
error_share: 0.1
# vLLM's sampler at its peak, in bytes for each logit.
sampler:
  # Sorting holds about ten copies of the FP32 logits: sorted, indexed, masked and summed.
  sorting_bytes: 38
  # A kernel for NVIDIA and AMD needs only the logits in two widths, the probabilities and the noise.
  kernel_since: 0.17.0
  kernel_bytes: 16
  # The bundled profiles have not run on their hardware, so their models keep the larger allowance.
  cautious:
    [MiniMaxM3SparseForConditionalGeneration, MiniMaxM3SparseForCausalLM, MiniMaxM3ForCausalLM, MiniMaxM2ForCausalLM]
# Where vLLM's class for an architecture departs from the rest.
vllm_models:
  # It raises the default batch to hold one whole video.
  Gemma4ForConditionalGeneration: {least_batch: 2496}
  # In 0.27.1 it does not hand the cache's settings to its layers. The releases between were not read.
  MiMoV2FlashForCausalLM: {fp8_cache_since: 0.32.0}
# What the host takes of unified memory. On a GB10, a fraction of 0.92 has failed and 0.85 has worked.
unified_host_gib: 12
# Tensors of the hidden size that a forward pass holds at once, for each token of the batch.
hidden_copies: 24
# The activations and embeddings of a vision encoder that the catalog does not describe, or of any in SGLang.
encoder_gib: 1.5
