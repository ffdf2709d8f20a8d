#!/bin/sh
# Starts engine-0 of deepseek-v32-mlu590. Rendered by m3deploy: change the profile, not this file.
# Image: localhost/vllm-mlu:0.11.2
# Quoted text below is meant to stay text.
# shellcheck disable=SC1003,SC1110,SC1111,SC1112,SC2016,SC2088,SC2089,SC2090
set -eu

: "${M3_STATE:=/var/lib/m3deploy}"
: "${M3_FABRIC_ADDRESS:?the node fills this in}"
: "${M3_FABRIC_INTERFACE:?the node fills this in}"
: "${M3_HEAD_ADDRESS:?the node fills this in}"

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

export CNCL_SOCKET_IFNAME="$M3_FABRIC_INTERFACE"
export GLOO_SOCKET_IFNAME="$M3_FABRIC_INTERFACE"
export HF_HUB_DISABLE_TELEMETRY=1
export HF_HUB_OFFLINE=1
export MLU_VISIBLE_DEVICES=0,1,2,3,4,5,6,7
export TORCHINDUCTOR_CACHE_DIR=/root/.cache/inductor
export TRITON_CACHE_DIR=/root/.cache/triton
export VLLM_ENGINE_READY_TIMEOUT_S=3600
export VLLM_HOST_IP="$M3_FABRIC_ADDRESS"
export VLLM_MEDIA_URL_ALLOW_REDIRECTS=0
export VLLM_NO_USAGE_STATS=1

exec python3 "$M3_STATE"/deployments/deepseek-v32-mlu590/servers/engine-0/launcher.py \
  deepseek-v32-mlu590/node-1:0/05795e6cb196c2b8 2 4 "$M3_HEAD_ADDRESS" 29519 -- \
  vllm serve "$M3_STATE"/weights/deepseek-ai--DeepSeek-V3.2-Exp/unpinned \
  --allowed-media-domains none.invalid \
  --allowed-origins '[]' \
  --distributed-executor-backend mp \
  --enable-expert-parallel \
  --no-enable-prefix-caching \
  --enforce-eager \
  --gpu-memory-utilization 0.92 \
  --headless \
  --master-addr "$M3_HEAD_ADDRESS" \
  --master-port 29500 \
  --max-model-len 40000 \
  --nnodes 4 \
  --node-rank 2 \
  --served-model-name deepseek-ai/DeepSeek-V3.2-Exp \
  --tensor-parallel-size 32 \
  --trust-remote-code
