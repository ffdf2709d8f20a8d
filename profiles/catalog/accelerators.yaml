# One entry per `hardware.accelerator`. The vendor's tool shows a name with all the words of one of `names`.
# devices_per_node is the most that is usual.
# status: reported = the source printed that memory size on the part; assumed = taken from a sibling;
# unattributed = seen in tool output whose address was not recorded; unverified = no source confirmed it.
version: 1
accelerators:
  h100:
    {title: NVIDIA H100, architecture: "9.0", names: [H100], memory_mib: 81559,
     devices_per_node: 8, status: reported, source: utkuozdemir/nvidia_gpu_exporter}
  h200:
    {title: NVIDIA H200, architecture: "9.0", names: [H200], memory_mib: 143771,
     devices_per_node: 8, status: reported, source: utkuozdemir/nvidia_gpu_exporter}
  h20:
    {title: NVIDIA H20, architecture: "9.0", names: [H20], memory_mib: 97871,
     devices_per_node: 8, status: unattributed, source: none}
  a100:
    {title: NVIDIA A100 80 GB, architecture: "8.0", names: [A100], memory_mib: 81920,
     devices_per_node: 8, status: reported, source: SpareCores/sc-inspector-data}
  b200:
    {title: NVIDIA B200, architecture: "10.0", names: [B200], memory_mib: 183359,
     devices_per_node: 8, status: reported, source: SpareCores/sc-inspector-data}
  b300:
    {title: NVIDIA B300, architecture: "10.3", names: [B300], memory_mib: 275040,
     devices_per_node: 8, status: reported, source: ai-dynamo/aiconfigurator}
  gb200:
    {title: NVIDIA GB200, architecture: "10.0", names: [GB200], memory_mib: 189471,
     devices_per_node: 4, cpu_arch: aarch64, nvlink_across_nodes: true, status: reported,
     source: ai-dynamo/aiconfigurator}
  # The rack part. A DGX Station has one device of the same name with 256703 MiB.
  gb300:
    {title: NVIDIA GB300, architecture: "10.3", names: [GB300], memory_mib: 284208,
     devices_per_node: 4, cpu_arch: aarch64, nvlink_across_nodes: true, status: reported,
     source: ai-dynamo/aiconfigurator}
  h100-nvl:
    {title: NVIDIA H100 NVL, architecture: "9.0", names: [H100 NVL], memory_mib: 95830, devices_per_node: 2,
     driver_mib: 509, status: reported, source: SpareCores/sc-inspector-data}
  h800:
    {title: NVIDIA H800, architecture: "9.0", names: [H800], memory_mib: 81559, devices_per_node: 8,
     status: unattributed, source: none}
  h20-3e:
    {title: NVIDIA H20-3e, architecture: "9.0", names: [H20 3e], memory_mib: 143771, devices_per_node: 8,
     status: unattributed, source: none}
  # Its name gives the host's memory, which is separate.
  gh200:
    {title: NVIDIA GH200 96 GB, architecture: "9.0", names: [GH200], memory_mib: 97871, devices_per_node: 4,
     cpu_arch: aarch64, status: unattributed, source: none}
  gh200-144gb:
    {title: NVIDIA GH200 144 GB, architecture: "9.0", names: [GH200 144G], memory_mib: 146831,
     devices_per_node: 2, cpu_arch: aarch64, status: unverified, source: none}
  a100-40gb:
    {title: NVIDIA A100 40 GB, architecture: "8.0", names: [A100 40GB], memory_mib: 40960, devices_per_node: 8,
     driver_mib: 620, status: reported, source: SpareCores/sc-inspector-data}
  a800:
    {title: NVIDIA A800, architecture: "8.0", names: [A800], memory_mib: 81920, devices_per_node: 8,
     status: unattributed, source: none}
  a10:
    {title: NVIDIA A10, architecture: "8.6", names: [A10, A10G], memory_mib: 23028, devices_per_node: 8,
     driver_mib: 439, status: reported, source: SpareCores/sc-inspector-data}
  a40:
    {title: NVIDIA A40, architecture: "8.6", names: [A40], memory_mib: 46068, devices_per_node: 8,
     status: reported, source: guqiong96/Lvllm}
  rtx-a6000:
    {title: NVIDIA RTX A6000, architecture: "8.6", names: [RTX A6000], memory_mib: 49140, devices_per_node: 8,
     status: reported, source: HPML6998-S26-Team13/hpml-assetopsbench-smart-grid-mcp}
  rtx-3090:
    {title: NVIDIA RTX 3090, architecture: "8.6", names: [RTX 3090], memory_mib: 24576, devices_per_node: 4,
     status: reported, source: gpustack/gpustack}
  l4:
    {title: NVIDIA L4, architecture: "8.9", names: [L4], memory_mib: 23034, devices_per_node: 8,
     driver_mib: 469, status: reported, source: SpareCores/sc-inspector-data}
  # With ECC off it has 49140 MiB.
  l40s:
    {title: NVIDIA L40S, architecture: "8.9", names: [L40S], memory_mib: 46068, devices_per_node: 8,
     driver_mib: 609, status: reported, source: SpareCores/sc-inspector-data}
  l20:
    {title: NVIDIA L20, architecture: "8.9", names: [L20], memory_mib: 46068, devices_per_node: 8,
     status: unattributed, source: none}
  rtx-6000-ada:
    {title: NVIDIA RTX 6000 Ada, architecture: "8.9", names: [RTX 6000 Ada], memory_mib: 49140,
     devices_per_node: 8, status: unattributed, source: none}
  rtx-4090:
    {title: NVIDIA RTX 4090, architecture: "8.9", names: [RTX 4090], memory_mib: 24564, devices_per_node: 8,
     status: reported, source: vllm-project/vllm}
  t4:
    {title: NVIDIA T4, architecture: "7.5", names: [T4], memory_mib: 15360, devices_per_node: 8,
     driver_mib: 448, status: reported, source: SpareCores/sc-inspector-data}
  rtx-5090:
    {title: NVIDIA RTX 5090, architecture: "12.0", names: [RTX 5090], memory_mib: 32607, devices_per_node: 2,
     status: unattributed, source: none}
  rtx-pro-6000:
    {title: NVIDIA RTX PRO 6000, architecture: "12.0", names: [RTX PRO 6000], memory_mib: 97887,
     devices_per_node: 8, driver_mib: 635, status: reported, source: SpareCores/sc-inspector-data}
  # nvidia-smi gives no size. This is the smaller of the two that vLLM has seen.
  gb10:
    {title: NVIDIA GB10, architecture: "12.1", names: [GB10], memory_mib: 122501, devices_per_node: 1,
     cpu_arch: aarch64, unified_memory: true, driver_mib: 0, status: reported, source: guardkit/guardkit}
  mi300x:
    {title: AMD MI300X, architecture: gfx942, names: [MI300X], memory_mib: 196592,
     devices_per_node: 8, status: reported, source: dstackai/dstack}
  mi325x:
    {title: AMD MI325X, architecture: gfx942, names: [MI325X, MI325], memory_mib: 262128,
     devices_per_node: 8, status: unattributed, source: vLLM's kernel tables (name only)}
  mi350x:
    {title: AMD MI350X, architecture: gfx950, names: [MI350X, MI350], memory_mib: 294896,
     devices_per_node: 8, status: assumed, source: vLLM's kernel tables (name only)}
  mi355x:
    {title: AMD MI355X, architecture: gfx950, names: [MI355X, MI355], memory_mib: 294896,
     devices_per_node: 8, status: unattributed, source: vLLM's kernel tables (name only)}
  mi308x:
    {title: AMD MI308X, architecture: gfx942, names: [MI308X], memory_mib: 196592, devices_per_node: 8,
     status: assumed, source: vLLM's device table (name only)}
  # A device is one die; a card has two.
  mi250x:
    {title: AMD MI250X, architecture: gfx90a, names: [MI250X, MI250], memory_mib: 65520, devices_per_node: 8,
     status: unverified, source: none}
  mi210:
    {title: AMD MI210, architecture: gfx90a, names: [MI210], memory_mib: 65520, devices_per_node: 8,
     status: unverified, source: none}
  rx-7900-xtx:
    {title: AMD Radeon RX 7900 XTX, architecture: gfx1100, names: [7900 XTX], memory_mib: 24560,
     devices_per_node: 2, status: unattributed, source: none}
  r9700:
    {title: AMD Radeon R9700, architecture: gfx1201, names: [R9700], memory_mib: 32624, devices_per_node: 4,
     status: unverified, source: none}
  # Its share of the host's memory is set on the host, so only the profile can state it.
  strix-halo:
    {title: AMD Strix Halo, architecture: gfx1151, names: [8060S], memory_mib: null, devices_per_node: 1,
     unified_memory: true, status: unverified, source: none}
  ascend-910b:
    {title: Ascend 910B, architecture: A2,
     names: [910B, 910B1, 910B2, 910B2C, 910B3, 910B4, 910B4-1], memory_mib: 65536,
     devices_per_node: 8, status: reported, source: gpustack/gpustack}
  ascend-910b4:
    {title: Ascend 910B4, architecture: A2, names: [910B4], memory_mib: 32768, devices_per_node: 8,
     status: reported, source: vllm-project/vllm-ascend}
  ascend-310p:
    {title: Ascend 310P, architecture: "310P", names: [310P3], memory_mib: 21534, devices_per_node: 8,
     status: unattributed, source: none}
  # A device is one chip; a card has two.
  ascend-a3:
    {title: Ascend A3, architecture: A3, names: [Ascend910], memory_mib: 65536,
     devices_per_node: 16, status: reported, source: vllm-project/vllm-ascend}
  mlu370:
    {title: Cambricon MLU370-X8, architecture: MLU370, names: [MLU370], memory_mib: 23374,
     devices_per_node: 8, status: reported, source: PaddlePaddle's MLU installation guide}
  mlu590:
    {title: Cambricon MLU590, architecture: MLU590, names: [MLU590], memory_mib: 81920,
     devices_per_node: 8, status: unverified, source: none}
  # A "device" is a slot for one process. Its memory is the node's, which only the profile can state.
  cpu:
    {title: CPU, architecture: cpu, names: [], memory_mib: null,
     devices_per_node: 1, status: reported, source: this project's tests}

# Each architecture's family. A profile can describe a part of any of these.
architectures:
  {"7.5": turing, "8.0": ampere, "8.6": ampere, "8.7": ampere, "8.9": ada, "9.0": hopper, "10.0": blackwell,
   "10.3": blackwell, "12.0": blackwell-rtx, "12.1": blackwell-rtx, gfx90a: gfx90a, gfx942: gfx942, gfx950: gfx950,
   gfx1100: rdna3, gfx1101: rdna3, gfx1150: rdna3, gfx1151: rdna3, gfx1200: rdna4, gfx1201: rdna4,
   A2: ascend, A3: ascend, 310P: ascend, MLU370: mlu, MLU590: mlu, cpu: cpu}

# Checkpoint formats are native, unless a family computes them in a wider type (`slower`) or cannot run them.
families:
  turing: {platform: nvidia, slower: [fp8, mxfp8, nvfp4, quark-mxfp4], absent: [mxfp4, ascend-w8a8]}
  ampere: {platform: nvidia, slower: [fp8, mxfp8, nvfp4, mxfp4, quark-mxfp4], absent: [ascend-w8a8]}
  ada: {platform: nvidia, slower: [mxfp8, nvfp4, mxfp4, quark-mxfp4], absent: [ascend-w8a8]}
  hopper: {platform: nvidia, slower: [mxfp8, nvfp4, mxfp4, quark-mxfp4], absent: [ascend-w8a8]}
  blackwell: {platform: nvidia, slower: [quark-mxfp4], absent: [ascend-w8a8]}
  blackwell-rtx: {platform: nvidia, slower: [quark-mxfp4], absent: [ascend-w8a8]}
  gfx90a: {platform: amd, slower: [fp8, mxfp8, nvfp4, mxfp4, quark-mxfp4], absent: [ascend-w8a8]}
  gfx942: {platform: amd, slower: [mxfp8, nvfp4, mxfp4, quark-mxfp4], absent: [ascend-w8a8]}
  gfx950: {platform: amd, slower: [nvfp4], absent: [ascend-w8a8]}
  rdna3: {platform: amd, slower: [fp8, mxfp8, nvfp4, mxfp4, quark-mxfp4], absent: [ascend-w8a8]}
  rdna4: {platform: amd, slower: [mxfp8, nvfp4, mxfp4, quark-mxfp4], absent: [ascend-w8a8]}
  ascend: {platform: ascend, slower: [], absent: [fp8, mxfp8, nvfp4, mxfp4, quark-mxfp4]}
  mlu: {platform: cambricon, slower: [], absent: [mxfp8, nvfp4, quark-mxfp4, ascend-w8a8]}
  cpu: {platform: cpu, slower: [nvfp4, quark-mxfp4], absent: [ascend-w8a8]}

# The engines' own images. `tags`: words in a tag that mean another platform.
images:
  vllm/vllm-openai: {engine: vllm, platform: nvidia}
  vllm/vllm-openai-rocm: {engine: vllm, platform: amd}
  vllm/vllm-openai-cpu: {engine: vllm, platform: cpu}
  ascend/vllm-ascend: {engine: vllm, platform: ascend}
  lmsysorg/sglang: {engine: sglang, platform: nvidia, tags: {rocm: amd, cann: ascend, xeon: cpu}}
