x-recipe: {status: validated, source: vllm-project/recipes @ 8959cf6}
model:
  repo: MiniMaxAI/MiniMax-M3
  revision: f0e1c1e04d40177e4673a22097036854f536e9c0
hardware: {accelerator: h200}
engine:
  name: vllm
  version: 0.27.1
  image: vllm/vllm-openai:v0.27.1@sha256:0a51ea5b4ae2dc5d81890e5173f54203d2a3ae0cfffe51b8fd2afd4391bfd967
  args:
    block-size: 128
parallel: {tensor: 8}
serving:
  max_context: 131072
  memory_fraction: 0.92
  # Not in the source. With no limit, vLLM sets aside 15 GiB or more of each device for the longest video.
  max_video_frames: 64
  tool_calls: minimax_m3
  reasoning: minimax_m3
