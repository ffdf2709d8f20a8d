#!/bin/sh
# Starts guard-0 of m3-bf16-h200-sglang-pd. Rendered by m3deploy: change the profile, not this file.
# Image: caddy:2.11.2-alpine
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
M3DEPLOY_GUARD_KEY=$(cat "$M3_STATE"/deployments/m3-bf16-h200-sglang-pd/secrets/guard-key)
export M3DEPLOY_GUARD_KEY

export M3DEPLOY_FABRIC="$M3_FABRIC_ADDRESS"

exec sh -c 'cd "$0" && exec "$@"' "$M3_STATE"/deployments/m3-bf16-h200-sglang-pd/hung caddy run \
  --config "$M3_STATE"/deployments/m3-bf16-h200-sglang-pd/servers/guard-0/caddy.json
