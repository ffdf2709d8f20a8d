#!/bin/sh
# Starts engine-0 of m3-mxfp8-b300-sglang. Rendered by m3deploy: change the profile, not this file.
# Image: lmsysorg/sglang:v1.0.1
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
export NCCL_SOCKET_IFNAME=lo
export NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME=lo
export SGLANG_HOST_IP=127.0.0.1
export SGLANG_WARMUP_TIMEOUT=3600
export TORCHINDUCTOR_CACHE_DIR=/root/.cache/inductor
export TRITON_CACHE_DIR=/root/.cache/triton

exec python3 -m sglang.launch_server \
  --model-path "$M3_STATE"/weights/MiniMaxAI--MiniMax-M3-MXFP8/c5454eb03678d8710e54a4e0fc681b9f3b4a3dba \
  --no-allow-local-media-files \
  --allowed-media-domains none.invalid \
  --attention-backend fa4 \
  --chunked-prefill-size 8192 \
  --context-length 1048576 \
  --dist-timeout 3600 \
  --enable-metrics \
  --host 127.0.0.1 \
  --mem-fraction-static 0.75 \
  --mm-attention-backend flashinfer_cudnn \
  --moe-runner-backend deep_gemm \
  --port 8000 \
  --reasoning-parser auto \
  --served-model-name MiniMaxAI/MiniMax-M3-MXFP8 \
  --tool-call-parser auto \
  --tp-size 4 \
  --trust-remote-code
