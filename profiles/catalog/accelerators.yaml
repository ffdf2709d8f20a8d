# One entry per `hardware.accelerator`. `names` are the words by which the vendor's tool shows the part.
# status: reported = the source printed that memory size on the part; assumed = taken from a sibling;
# unattributed = seen in tool output whose address was not recorded; unverified = no source confirmed it.
version: 1
accelerators:
  h100:
    {title: NVIDIA H100, family: hopper, architecture: "9.0", names: [H100], memory_mib: 81559,
     devices_per_node: 8, status: reported, source: utkuozdemir/nvidia_gpu_exporter}
  h200:
    {title: NVIDIA H200, family: hopper, architecture: "9.0", names: [H200], memory_mib: 143771,
     devices_per_node: 8, status: reported, source: utkuozdemir/nvidia_gpu_exporter}
  # The 96 GB part. For an H20-3e, set memory_mib to 143771.
  h20:
    {title: NVIDIA H20, family: hopper, architecture: "9.0", names: [H20], memory_mib: 97871,
     devices_per_node: 8, status: unverified, source: none}
  a100:
    {title: NVIDIA A100 80 GB, family: ampere, architecture: "8.0", names: [A100], memory_mib: 81920,
     devices_per_node: 8, status: unverified, source: none}
  b200:
    {title: NVIDIA B200, family: blackwell, architecture: "10.0", names: [B200], memory_mib: 183359,
     devices_per_node: 8, status: unattributed, source: ai-dynamo/aiconfigurator}
  b300:
    {title: NVIDIA B300, family: blackwell, architecture: "10.3", names: [B300], memory_mib: 275040,
     devices_per_node: 8, status: reported, source: ai-dynamo/aiconfigurator}
  gb200:
    {title: NVIDIA GB200, family: blackwell, architecture: "10.0", names: [GB200], memory_mib: 189471,
     devices_per_node: 4, cpu_arch: aarch64, nvlink_across_nodes: true, status: reported,
     source: ai-dynamo/aiconfigurator}
  # The rack part. A DGX Station has one device of the same name with 256703 MiB.
  gb300:
    {title: NVIDIA GB300, family: blackwell, architecture: "10.3", names: [GB300], memory_mib: 284208,
     devices_per_node: 4, cpu_arch: aarch64, nvlink_across_nodes: true, status: reported,
     source: ai-dynamo/aiconfigurator}
  mi300x:
    {title: AMD MI300X, family: gfx942, architecture: gfx942, names: [MI300X], memory_mib: 196592,
     devices_per_node: 8, status: reported, source: dstackai/dstack}
  mi325x:
    {title: AMD MI325X, family: gfx942, architecture: gfx942, names: [MI325X, MI325], memory_mib: 262128,
     devices_per_node: 8, status: unattributed, source: vLLM's kernel tables (name only)}
  mi350x:
    {title: AMD MI350X, family: gfx950, architecture: gfx950, names: [MI350X, MI350], memory_mib: 294896,
     devices_per_node: 8, status: assumed, source: vLLM's kernel tables (name only)}
  mi355x:
    {title: AMD MI355X, family: gfx950, architecture: gfx950, names: [MI355X, MI355], memory_mib: 294896,
     devices_per_node: 8, status: unattributed, source: vLLM's kernel tables (name only)}
  # A plain 910B4 has 32 GB: set memory_mib to 32768.
  ascend-910b:
    {title: Ascend 910B, family: ascend, architecture: A2,
     names: [910B, 910B1, 910B2, 910B2C, 910B3, 910B4, 910B4-1], memory_mib: 65536,
     devices_per_node: 8, status: reported, source: gpustack/gpustack}
  # A device is one chip; a card has two.
  ascend-a3:
    {title: Ascend A3, family: ascend, architecture: A3, names: [Ascend910], memory_mib: 65536,
     devices_per_node: 16, status: reported, source: vllm-project/vllm-ascend}
  mlu370:
    {title: Cambricon MLU370-X8, family: mlu, architecture: MLU370, names: [MLU370], memory_mib: 23374,
     devices_per_node: 8, status: reported, source: PaddlePaddle's MLU installation guide}
  mlu590:
    {title: Cambricon MLU590, family: mlu, architecture: MLU590, names: [MLU590], memory_mib: 81920,
     devices_per_node: 8, status: unverified, source: none}
  # A "device" is a slot for one process. Its memory is the node's, which only the profile can state.
  cpu:
    {title: CPU, family: cpu, architecture: cpu, names: [], memory_mib: null,
     devices_per_node: 1, status: reported, source: this project's tests}

# `lacks`: the checkpoint formats that a family has no kernels or no recipe for.
families:
  ampere: {platform: nvidia, lacks: [nvfp4, quark-mxfp4, ascend-w8a8]}
  hopper: {platform: nvidia, lacks: [nvfp4, quark-mxfp4, ascend-w8a8]}
  blackwell: {platform: nvidia, lacks: [quark-mxfp4, ascend-w8a8]}
  gfx942: {platform: amd, lacks: [nvfp4, quark-mxfp4, ascend-w8a8]}
  gfx950: {platform: amd, lacks: [nvfp4, ascend-w8a8]}
  ascend: {platform: ascend, lacks: [fp8, mxfp8, nvfp4, mxfp4, quark-mxfp4]}
  mlu: {platform: cambricon, lacks: [mxfp8, nvfp4, quark-mxfp4, ascend-w8a8]}
  cpu: {platform: cpu, lacks: [nvfp4, quark-mxfp4, ascend-w8a8]}

# The engines' own images. `tags`: words in a tag that mean another platform.
images:
  vllm/vllm-openai: {engine: vllm, platform: nvidia}
  vllm/vllm-openai-rocm: {engine: vllm, platform: amd}
  vllm/vllm-openai-cpu: {engine: vllm, platform: cpu}
  ascend/vllm-ascend: {engine: vllm, platform: ascend}
  lmsysorg/sglang: {engine: sglang, platform: nvidia, tags: {rocm: amd, cann: ascend, xeon: cpu}}
