#!/bin/sh
# Starts engine-0 of m3-mxfp8-mi355x-sglang. Rendered by m3deploy: change the profile, not this file.
# Image: lmsysorg/sglang:v1.0.1-rocm720-mi35x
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
export SGLANG_HOST_IP=127.0.0.1
export SGLANG_USE_AITER=1
export SGLANG_WARMUP_TIMEOUT=3600
export TORCHINDUCTOR_CACHE_DIR=/root/.cache/inductor
export TRITON_CACHE_DIR=/root/.cache/triton

exec python3 -m sglang.launch_server \
  --model-path "$M3_STATE"/weights/MiniMaxAI--MiniMax-M3-MXFP8/c5454eb03678d8710e54a4e0fc681b9f3b4a3dba \
  --no-allow-local-media-files \
  --allowed-media-domains none.invalid \
  --chunked-prefill-size 8192 \
  --context-length 1048576 \
  --dist-timeout 3600 \
  --dtype bfloat16 \
  --enable-metrics \
  --host 127.0.0.1 \
  --mem-fraction-static 0.8 \
  --port 8000 \
  --quantization mxfp8 \
  --reasoning-parser auto \
  --served-model-name MiniMaxAI/MiniMax-M3-MXFP8 \
  --tool-call-parser auto \
  --tp-size 8 \
  --trust-remote-code
