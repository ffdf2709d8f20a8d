x-recipe:
  status: inferred
  source: vllm-project/recipes @ 8959cf6
  note: the source's generic NIXL layout, behind another router
extends: m3-mxfp8-b200
replicas: auto
engine:
  args:
    kv-transfer-config: {kv_load_failure_policy: fail}
pools:
  prefill:
    role: prefill
    engine:
      env:
        NCCL_CUMEM_ENABLE: "1"
        NCCL_MNNVL_ENABLE: "1"
        NCCL_NVLS_ENABLE: "1"
  decode:
    role: decode
    engine:
      args:
        compilation-config: {cudagraph_mode: FULL_DECODE_ONLY}
