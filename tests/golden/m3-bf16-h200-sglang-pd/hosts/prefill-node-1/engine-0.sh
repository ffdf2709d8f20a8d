#!/bin/sh
# Starts engine-0 of m3-bf16-h200-sglang-pd. Rendered by m3deploy: change the profile, not this file.
# Image: lmsysorg/sglang:v1.0.1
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
export NCCL_SOCKET_IFNAME=lo
export NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME=lo
export SGLANG_HOST_IP="$M3_FABRIC_ADDRESS"
export SGLANG_WARMUP_TIMEOUT=3600
export TORCHINDUCTOR_CACHE_DIR=/root/.cache/inductor
export TRITON_CACHE_DIR=/root/.cache/triton

exec python3 -m sglang.launch_server \
  --model-path "$M3_STATE"/weights/MiniMaxAI--MiniMax-M3/f0e1c1e04d40177e4673a22097036854f536e9c0 \
  --no-allow-local-media-files \
  --allowed-media-domains none.invalid \
  --attention-backend triton \
  --context-length 65536 \
  --disaggregation-bootstrap-port 8200 \
  --disaggregation-mode prefill \
  --disaggregation-transfer-backend mooncake \
  --dist-timeout 3600 \
  --enable-metrics \
  --host 127.0.0.1 \
  --mem-fraction-static 0.75 \
  --moe-runner-backend triton \
  --page-size 128 \
  --port 8000 \
  --reasoning-parser auto \
  --served-model-name MiniMaxAI/MiniMax-M3 \
  --tool-call-parser auto \
  --tp-size 8 \
  --trust-remote-code \
  --uvicorn-access-log-exclude-prefixes /health /metrics
