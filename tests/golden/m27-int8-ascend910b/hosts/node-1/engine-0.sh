#!/bin/sh
# Starts engine-0 of m27-int8-ascend910b. Rendered by m3deploy: change the profile, not this file.
# Image: quay.io/ascend/vllm-ascend:v0.23.0.post1
# Quoted text below is meant to stay text.
# shellcheck disable=SC1003,SC1110,SC1111,SC1112,SC2016,SC2088,SC2089,SC2090
set -eu

: "${M3_STATE:=/var/lib/m3deploy}"

# After a reboot, an empty folder may lie where a mount is yet to come. Whatever runs this script tries again.
if [ -s "${0%/*}/.mounted" ]; then
  while read -r inode folder; do
    found=$(ls -di "$folder/.") || found=
    if [ "${found%% *}" != "$inode" ] && [ -z "$(ls -A "$folder")" ]; then
      echo "m3deploy: $folder is not mounted yet" >&2
      exit 1
    fi
  done <"${0%/*}/.mounted"
fi
# Docker 29 gives a container a soft limit of 1024 open files.
# shellcheck disable=SC3045
ulimit -n "$(ulimit -H -n)" || true
M3_ARCH=$(uname -m)

export ASCEND_RT_VISIBLE_DEVICES=0,1,2,3,4,5,6,7
export GLOO_SOCKET_IFNAME=lo
export HCCL_BUFFSIZE=512
export HCCL_INTRA_PCIE_ENABLE=1
export HCCL_INTRA_ROCE_ENABLE=0
export HCCL_OP_EXPANSION_MODE=AIV
export HCCL_SOCKET_IFNAME=lo
export HF_HUB_DISABLE_TELEMETRY=1
export HF_HUB_OFFLINE=1
export LD_PRELOAD=/usr/lib/"$M3_ARCH"-linux-gnu/libjemalloc.so.2
export PYTORCH_NPU_ALLOC_CONF=expandable_segments:True
export TORCHINDUCTOR_CACHE_DIR=/root/.cache/inductor
export TP_SOCKET_IFNAME=lo
export TRITON_CACHE_DIR=/root/.cache/triton
export VLLM_ENGINE_READY_TIMEOUT_S=3600
export VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS=30000
export VLLM_HOST_IP=127.0.0.1
export VLLM_MEDIA_URL_ALLOW_REDIRECTS=0
export VLLM_NO_USAGE_STATS=1

exec python3 -I "$M3_STATE"/deployments/m27-int8-ascend910b/servers/engine-0/vllm_access.py RefusePages vllm serve "$M3_STATE"/weights/vllm-ascend--MiniMax-M2.7-w8a8-QuaRot/unpinned \
  --allowed-media-domains none.invalid \
  --allowed-origins '[]' \
  --compilation-config '{"cudagraph_mode":"FULL_DECODE_ONLY"}' \
  --distributed-executor-backend mp \
  --enable-auto-tool-choice \
  --enable-expert-parallel \
  --gpu-memory-utilization 0.85 \
  --host 127.0.0.1 \
  --max-model-len 196608 \
  --max-num-seqs 32 \
  --port 8000 \
  --quantization ascend \
  --reasoning-parser minimax_m2 \
  --served-model-name vllm-ascend/MiniMax-M2.7-w8a8-QuaRot \
  --shutdown-timeout 25 \
  --tensor-parallel-size 8 \
  --tool-call-parser minimax_m2 \
  --trust-remote-code
