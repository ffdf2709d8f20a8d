#!/bin/sh
# Starts engine-44136fa355b3678a of m3-bf16-h200-sglang. Rendered by m3deploy: change the profile, not this file.
# Image: ours/engine:v1.0.1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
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

export GLOO_SOCKET_IFNAME="$M3_FABRIC_INTERFACE"
export HF_HUB_DISABLE_TELEMETRY=1
export HF_HUB_OFFLINE=1
export M3_METRICS_NEED_KEY=1
export NCCL_SOCKET_IFNAME="$M3_FABRIC_INTERFACE"
export SGLANG_DIAG_BYPASS_HEALTH_GENERATE=1
export SGLANG_HOST_IP="$M3_FABRIC_ADDRESS"
export SGLANG_WARMUP_TIMEOUT=3600
export TORCHINDUCTOR_CACHE_DIR="$M3_STATE"/deployments/m3-bf16-h200-sglang/cache/"$M3_FABRIC_ADDRESS"/inductor
export TRITON_CACHE_DIR="$M3_STATE"/deployments/m3-bf16-h200-sglang/cache/"$M3_FABRIC_ADDRESS"/triton

exec python3 -m sglang.launch_server \
  --model-path "$M3_STATE"/weights/MiniMaxAI--MiniMax-M3/f0e1c1e04d40177e4673a22097036854f536e9c0 \
  --no-allow-local-media-files \
  --allowed-media-domains none.invalid \
  --config "$M3_STATE"/deployments/m3-bf16-h200-sglang/secrets/api-key.yaml \
  --context-length 65536 \
  --dist-init-addr "$M3_HEAD_ADDRESS":"$((M3_RENDEZVOUS_PORT + 0))" \
  --dist-timeout 3600 \
  --enable-metrics \
  --host "$M3_FABRIC_ADDRESS" \
  --mem-fraction-static 0.75 \
  --nnodes 2 \
  --node-rank 0 \
  --port "$M3_PORT" \
  --pp-size 2 \
  --reasoning-parser auto \
  --served-model-name MiniMaxAI/MiniMax-M3 \
  --tool-call-parser auto \
  --tp-size 8 \
  --trust-remote-code
