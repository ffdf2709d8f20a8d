#!/bin/sh
# Starts engine-0 of m3-bf16-mi300x. Rendered by m3deploy: change the profile, not this file.
# Image: vllm/vllm-openai-rocm:v0.27.1@sha256:bb44b39aea26798cce43030a98bf48efd0322ca7147367db86e38b96bd80f0e7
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

export GLOO_SOCKET_IFNAME=lo
export HF_HUB_DISABLE_TELEMETRY=1
export HF_HUB_OFFLINE=1
export HIP_VISIBLE_DEVICES=0,1,2,3,4,5,6,7
export NCCL_SOCKET_IFNAME=lo
export TORCHINDUCTOR_CACHE_DIR=/root/.cache/inductor
export TRITON_CACHE_DIR=/root/.cache/triton
export VLLM_ENGINE_READY_TIMEOUT_S=3600
export VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS=1800
export VLLM_HOST_IP=127.0.0.1
export VLLM_MEDIA_URL_ALLOW_REDIRECTS=0
export VLLM_NO_USAGE_STATS=1
export VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS=1
export VLLM_ROCM_USE_AITER_MOE=1
export VLLM_USE_BREAKABLE_CUDAGRAPH=0

exec python3 -I "$M3_STATE"/deployments/m3-bf16-mi300x/servers/engine-0/vllm_access.py RefusePages,RefuseMediaOptions vllm serve "$M3_STATE"/weights/MiniMaxAI--MiniMax-M3/f0e1c1e04d40177e4673a22097036854f536e9c0 \
  --allowed-media-domains none.invalid \
  --allowed-origins '[]' \
  --attention-backend TRITON_ATTN \
  --block-size 128 \
  --enable-auto-tool-choice \
  --gpu-memory-utilization 0.92 \
  --host 127.0.0.1 \
  --limit-mm-per-prompt '{"video":{"num_frames":64}}' \
  --max-model-len 1048576 \
  --media-io-kwargs '{"video":{"fps":1,"num_frames":64,"video_backend":"opencv"}}' \
  --mm-encoder-attn-backend ROCM_AITER_FA \
  --mm-encoder-tp-mode data \
  --port 8000 \
  --reasoning-parser minimax_m3 \
  --served-model-name MiniMaxAI/MiniMax-M3 \
  --shutdown-timeout 25 \
  --tensor-parallel-size 8 \
  --tool-call-parser minimax_m3 \
  --trust-remote-code
