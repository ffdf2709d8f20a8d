# The version and image of a profile that names neither, by engine, then by architecture or else by platform.
# Each is a bundled profile's. `lock` records the one in use, so a change here moves no locked profile.
version: 1
engines:
  vllm:
    nvidia:
      version: 0.27.1
      image: vllm/vllm-openai:v0.27.1@sha256:0a51ea5b4ae2dc5d81890e5173f54203d2a3ae0cfffe51b8fd2afd4391bfd967
    amd:
      version: 0.27.1
      image: vllm/vllm-openai-rocm:v0.27.1@sha256:bb44b39aea26798cce43030a98bf48efd0322ca7147367db86e38b96bd80f0e7
    cpu: {version: 0.27.1, image: "vllm/vllm-openai-cpu:v0.27.1"}
    A2: {version: 0.30.0, image: "quay.io/ascend/vllm-ascend:v0.30.0"}
    A3: {version: 0.27.1, image: "quay.io/ascend/vllm-ascend:v0.27.1rc1-a3"}
    # Cambricon publishes no image. This is the name under which `import` expects one that was built.
    cambricon: {version: 0.11.2, image: "localhost/vllm-mlu:0.11.2"}
  sglang:
    nvidia: {version: 1.0.1, image: "lmsysorg/sglang:v1.0.1"}
    gfx942: {version: 1.0.1, image: "lmsysorg/sglang:v1.0.1-rocm720-mi30x"}
    gfx950: {version: 1.0.1, image: "lmsysorg/sglang:v1.0.1-rocm720-mi35x"}
# What `init` tries, in this order, for a model that the default cannot serve. architectures.json covers each.
others:
  vllm: [0.32.0, 0.35.0, 0.23.0]
