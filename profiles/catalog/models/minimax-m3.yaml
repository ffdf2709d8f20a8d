# status: ran = the source ran this checkpoint; documented = it gives a command; unattributed = seen where
# no address was recorded. No value was read from a hub: each comes from a repository that recorded it.
version: 1
title: MiniMax-M3
source: ai-dynamo/aiconfigurator's copy of config.json; vllm-project/recipes @ 8959cf6
family: MiniMax-M3
licence: >-
  under the MiniMax Community License, commercial use needs attribution and a notice to MiniMax,
  or written permission above US$20M of yearly revenue
config:
  text_config:
    dtype: bfloat16
    num_hidden_layers: 60
    hidden_size: 6144
    vocab_size: 200064
    num_attention_heads: 64
    num_key_value_heads: 4
    head_dim: 128
    rotary_dim: 64
    max_position_embeddings: 1048576
    num_local_experts: 128
    intermediate_size: 3072
    shared_intermediate_size: 3072
    dense_intermediate_size: 12288
    moe_layer_freq: &sparse [0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                             1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
    sparse_attention_config: {sparse_index_dim: 128, sparse_attention_freq: *sparse}
  vision_config: {num_hidden_layers: 32, hidden_size: 1280, intermediate_size: 5120}
checkpoints:
  MiniMaxAI/MiniMax-M3:
    format: bf16
    aliases: [MiniMax/MiniMax-M3]
    revision: f0e1c1e04d40177e4673a22097036854f536e9c0
    weights_bytes: 854176398808
    status: ran
    source: vllm-project/recipes; revision and size from catid/dgx_station_benchmarks
  MiniMaxAI/MiniMax-M3-MXFP8:
    format: mxfp8
    aliases: [MiniMax/MiniMax-M3-MXFP8]
    revision: c5454eb03678d8710e54a4e0fc681b9f3b4a3dba
    weights_bytes: 443749077256
    status: ran
    source: SemiAnalysisAI/InferenceX; revision from MiniMax's local deployment guide
  nvidia/MiniMax-M3-NVFP4:
    format: nvfp4
    revision: "901464083161bf8612a29ff7ad29914cd4ab4a85"
    weights_bytes: 250103762320
    status: ran
    source: catid/dgx_station_benchmarks
  amd/MiniMax-M3-MXFP4:
    format: quark-mxfp4
    revision: b83d14e3d64bf373a207f3c2a7e9f0b0f1e7fc3a
    weights_bytes: 242666026728
    status: ran
    source: andyluo7/agentx-minimax-m3-opt
  Eco-Tech/MiniMax-M3-w8a8-0626:
    format: ascend-w8a8
    hub: modelscope
    # No listing was found. This is the upper bound: only the routed experts in INT8.
    weights_bytes: 441000000000
    size_is_derived: true
    status: documented
    source: vllm-project/vllm-ascend @ 182b75e
drafts:
  Inferact/MiniMax-M3-EAGLE3-GQA:
    revision: 96692486b5fd38ebf8fd2a5f6bb53427d30819a8
    kv_heads: 4
    weights_bytes: 6149993396
    status: ran
    source: catid/dgx_station_benchmarks
  Inferact/MiniMax-M3-EAGLE3:
    revision: 44cafa5ace418d8b22e2958df0c6aa1f2476842c
    kv_heads: 64
    # The GQA draft, plus 60 more K and V heads of 128 over an input of 12288 in BF16.
    weights_bytes: 6527480756
    size_is_derived: true
    status: unattributed
    source: vllm-project/recipes; the revision was seen once
