#!/bin/sh
# Starts watch-0 of m3-mxfp8-b200-pd. Rendered by m3deploy: change the profile, not this file.
# Image: vllm/vllm-openai:v0.27.1@sha256:0a51ea5b4ae2dc5d81890e5173f54203d2a3ae0cfffe51b8fd2afd4391bfd967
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


exec python3 -BEsS "$M3_STATE"/deployments/m3-mxfp8-b200-pd/servers/watch-0/watch.py 8000 "$M3_STATE"/deployments/m3-mxfp8-b200-pd/hung/engine-0 "$M3_STATE"/deployments/m3-mxfp8-b200-pd/hung/engine-0.statuses.log 120 vllm:generation_tokens_total vllm:prompt_tokens_total vllm:kv_cache_usage_perc
