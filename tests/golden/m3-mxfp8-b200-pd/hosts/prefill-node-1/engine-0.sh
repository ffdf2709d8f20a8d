#!/bin/sh
# Starts engine-0 of m3-mxfp8-b200-pd. Rendered by m3deploy: change the profile, not this file.
# Image: vllm/vllm-openai:v0.27.1@sha256:0a51ea5b4ae2dc5d81890e5173f54203d2a3ae0cfffe51b8fd2afd4391bfd967
# Quoted text below is meant to stay text.
# shellcheck disable=SC1003,SC1110,SC1111,SC1112,SC2016,SC2088,SC2089,SC2090
set -eu

: "${M3_STATE:=/var/lib/m3deploy}"
: "${M3_FABRIC_ADDRESS:?the node fills this in}"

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

export GLOO_SOCKET_IFNAME=lo
export HF_HUB_DISABLE_TELEMETRY=1
export HF_HUB_OFFLINE=1
export NCCL_CUMEM_ENABLE=1
export NCCL_MNNVL_ENABLE=1
export NCCL_NVLS_ENABLE=1
export NCCL_SOCKET_IFNAME=lo
export NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME=lo
export TORCHINDUCTOR_CACHE_DIR=/root/.cache/inductor
export TRITON_CACHE_DIR=/root/.cache/triton
export VLLM_ENGINE_READY_TIMEOUT_S=3600
export VLLM_FLOAT32_MATMUL_PRECISION=high
export VLLM_HOST_IP=127.0.0.1
export VLLM_MEDIA_URL_ALLOW_REDIRECTS=0
export VLLM_NIXL_SIDE_CHANNEL_HOST="$M3_FABRIC_ADDRESS"
export VLLM_NIXL_SIDE_CHANNEL_PORT=8200
export VLLM_NO_USAGE_STATS=1

exec python3 -I "$M3_STATE"/deployments/m3-mxfp8-b200-pd/servers/engine-0/vllm_access.py RefusePages,RefuseMediaOptions vllm serve "$M3_STATE"/weights/MiniMaxAI--MiniMax-M3-MXFP8/c5454eb03678d8710e54a4e0fc681b9f3b4a3dba \
  --allowed-media-domains none.invalid \
  --allowed-origins '[]' \
  --attention-config '{"backend":"FLASHINFER","indexer_kv_dtype":"fp8","use_trtllm_attention":true}' \
  --block-size 128 \
  --disable-access-log-for-endpoints /health,/metrics \
  --enable-auto-tool-choice \
  --gpu-memory-utilization 0.9 \
  --host 127.0.0.1 \
  --kv-cache-dtype fp8 \
  --kv-transfer-config '{"kv_connector":"NixlConnector","kv_load_failure_policy":"fail","kv_role":"kv_producer"}' \
  --limit-mm-per-prompt '{"video":{"num_frames":64}}' \
  --max-model-len 1048576 \
  --media-io-kwargs '{"video":{"fps":1,"num_frames":64,"video_backend":"opencv"}}' \
  --port 8000 \
  --reasoning-parser minimax_m3 \
  --served-model-name MiniMaxAI/MiniMax-M3-MXFP8 \
  --shutdown-timeout 25 \
  --tensor-parallel-size 8 \
  --tool-call-parser minimax_m3 \
  --trust-remote-code
