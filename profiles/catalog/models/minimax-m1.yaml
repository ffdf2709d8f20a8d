version: 1
title: MiniMax-M1
source: MiniMax-AI/MiniMax-01's model card; public copies of M1's config.json (unattributed)
family: MiniMax-M1
config:
  dtype: bfloat16
  num_hidden_layers: 80
  hidden_size: 6144
  vocab_size: 200064
  num_attention_heads: 64
  num_key_value_heads: 8
  head_dim: 128
  rotary_dim: 64
  max_position_embeddings: 10240000
  num_local_experts: 32
  intermediate_size: 9216
  # Only every eighth layer has softmax attention.
  attn_type_list: [0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1,
                   0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1,
                   0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1]
checkpoints:
  MiniMaxAI/MiniMax-M1-80k: &checkpoint
    format: bf16
    weights_bytes: 912000000000
    size_is_derived: true
    status: ran
    source: MiniMax's vLLM deployment guide, on eight H800 or H20
  MiniMaxAI/MiniMax-M1-40k: *checkpoint
