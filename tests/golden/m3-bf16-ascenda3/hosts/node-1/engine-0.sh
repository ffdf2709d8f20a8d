#!/bin/sh
# Starts engine-0 of m3-bf16-ascenda3. Rendered by m3deploy: change the profile, not this file.
# Image: quay.io/ascend/vllm-ascend:v0.27.1rc1-a3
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

export ASCEND_RT_VISIBLE_DEVICES=0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
export GLOO_SOCKET_IFNAME=lo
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

exec python3 -I "$M3_STATE"/deployments/m3-bf16-ascenda3/servers/engine-0/vllm_access.py RefusePages vllm serve "$M3_STATE"/weights/MiniMaxAI--MiniMax-M3/f0e1c1e04d40177e4673a22097036854f536e9c0 \
  --additional-config '{"ascend_compilation_config":{"fuse_norm_quant":false},"enable_cpu_binding":true,"enable_flashcomm1":true,"multistream_overlap_shared_expert":true,"weight_nz_mode":2}' \
  --allowed-media-domains none.invalid \
  --allowed-origins '[]' \
  --compilation-config '{"cudagraph_mode":"FULL_DECODE_ONLY"}' \
  --distributed-executor-backend mp \
  --enable-auto-tool-choice \
  --enable-expert-parallel \
  --gpu-memory-utilization 0.92 \
  --host 127.0.0.1 \
  --limit-mm-per-prompt '{"image":1,"video":0}' \
  --max-model-len 43008 \
  --max-num-seqs 16 \
  --port 8000 \
  --reasoning-parser minimax_m3 \
  --served-model-name MiniMaxAI/MiniMax-M3 \
  --shutdown-timeout 25 \
  --tensor-parallel-size 16 \
  --tool-call-parser minimax_m3 \
  --trust-remote-code
