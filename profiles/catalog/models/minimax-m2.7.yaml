version: 1
title: MiniMax-M2.7
source: ai-dynamo/aiconfigurator's copy of config.json; vllm-project/recipes @ 8959cf6
family: MiniMax-M2
licence: its licence is reported to be non-commercial (unverified)
config:
  dtype: bfloat16
  num_hidden_layers: 62
  hidden_size: 3072
  vocab_size: 200064
  num_attention_heads: 48
  num_key_value_heads: 8
  head_dim: 128
  rotary_dim: 64
  max_position_embeddings: 204800
  num_local_experts: 256
  intermediate_size: 1536
checkpoints:
  MiniMaxAI/MiniMax-M2.7:
    format: fp8
    block: 128
    aliases: [MiniMax/MiniMax-M2.7]
    revision: d494266a4affc0d2995ba1fa35c8481cbd84294b
    since: {vllm: 0.20.0}
    weights_bytes: 230000000000
    size_is_derived: true
    status: ran
    source: vllm-project/recipes; the revision is unattributed
  vllm-ascend/MiniMax-M2.7-w8a8-QuaRot:
    format: ascend-w8a8
    hub: modelscope
    weights_bytes: 230000000000
    size_is_derived: true
    status: documented
    source: vllm-project/vllm-ascend @ 182b75e
