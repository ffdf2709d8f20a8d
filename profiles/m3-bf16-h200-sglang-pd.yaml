x-recipe:
  status: inferred
  source: sgl-project/sglang @ 1353731
  note: validated on 0.5.23 with Mooncake, behind SGLang's own router
extends: m3-bf16-h200-sglang
replicas: auto
engine:
  # The source also lists its nodes' RDMA adapters, in disaggregation-ib-device. Left alone, Mooncake looks for them.
  args:
    attention-backend: triton
    moe-runner-backend: triton
    page-size: 128
pools:
  prefill: {role: prefill}
  decode: {role: decode}
