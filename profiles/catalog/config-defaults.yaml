# By a language model's `model_type`: what its class assumes where config.json is silent.
version: 1
model_types:
  cohere2: {sliding_window_pattern: 4}
  gemma2: {sliding_window_pattern: 2, tie_word_embeddings: true}
  gemma3_text:
    {sliding_window_pattern: 6, sliding_window: 4096, vocab_size: 262208, max_position_embeddings: 131072,
     num_attention_heads: 8, num_key_value_heads: 4, head_dim: 256, tie_word_embeddings: true}
  llama4_text: {no_rope_layer_interval: 4, attention_chunk_size: 8192, n_shared_experts: 1}
  nemotron_h: {mamba_ssm_cache_dtype: float32, mlp_hidden_act: relu2}
  qwen3_next: {full_attention_interval: 4}
  # Encoders, whose tokens all see each other, so that nothing can be kept.
  bert: &encoder {is_causal: false, tie_word_embeddings: true}
  camembert: *encoder
  gte: *encoder
  modernbert: *encoder
  mpnet: *encoder
  new: *encoder
  nomic_bert: *encoder
  roberta: *encoder
  xlm-roberta: *encoder
