x-recipe:
  status: inferred
  source: sgl-project/sglang @ 1353731
  note: validated on another image, text only; the tag follows 0.5.23's naming
extends: m3-mxfp8-mi355x-sglang
hardware: {accelerator: mi300x}
engine:
  image: lmsysorg/sglang:v1.0.1-rocm720-mi30x
  args: {attention-backend: aiter, moe-runner-backend: triton, skip-server-warmup: true, watchdog-timeout: 3600}
