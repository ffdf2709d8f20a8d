#!/bin/sh
# Starts engine-0 of quickstart. Rendered by m3deploy: change the profile, not this file.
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
export PATH="${M3_VIRTUALENV:+$M3_VIRTUALENV/bin:}$M3_STATE/bin:$PATH"

export GLOO_SOCKET_IFNAME=lo
export HF_HUB_DISABLE_TELEMETRY=1
export HF_HUB_OFFLINE=1
export TORCHDYNAMO_DISABLE=1
export TORCHINDUCTOR_CACHE_DIR="$M3_STATE"/deployments/quickstart/cache/inductor
export TRITON_CACHE_DIR="$M3_STATE"/deployments/quickstart/cache/triton
export VLLM_CPU_KVCACHE_SPACE=1
export VLLM_CPU_OMP_THREADS_BIND=nobind
export VLLM_ENGINE_READY_TIMEOUT_S=3600
export VLLM_HOST_IP=127.0.0.1
export VLLM_MEDIA_URL_ALLOW_REDIRECTS=0
export VLLM_NO_USAGE_STATS=1
export XDG_CACHE_HOME="$M3_STATE"/deployments/quickstart/cache

exec python3 -I "$M3_STATE"/deployments/quickstart/servers/engine-0/vllm_access.py RefusePages vllm serve "$M3_STATE"/weights/HuggingFaceTB--SmolLM2-135M-Instruct/12fd25f77366fa6b3b4b768ec3050bf629380bac \
  --allowed-media-domains none.invalid \
  --allowed-origins '[]' \
  --dtype float32 \
  --enforce-eager \
  --gpu-memory-utilization 0.92 \
  --host 127.0.0.1 \
  --max-model-len 1024 \
  --port 8000 \
  --served-model-name HuggingFaceTB/SmolLM2-135M-Instruct \
  --shutdown-timeout 25 \
  --tensor-parallel-size 1
