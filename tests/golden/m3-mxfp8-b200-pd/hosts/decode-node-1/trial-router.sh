#!/bin/sh
# Starts trial-router of m3-mxfp8-b200-pd. Rendered by m3deploy: change the profile, not this file.
# Image: lightseekorg/smg:1.13.0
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
M3DEPLOY_GUARD_KEY=$(cat "$M3_STATE"/deployments/m3-mxfp8-b200-pd/secrets/guard-key)
export M3DEPLOY_GUARD_KEY

export NO_PROXY='*'
export no_proxy='*'

exec python3 -I "$M3_STATE"/deployments/m3-mxfp8-b200-pd/servers/trial-router/run_router.py M3DEPLOY_GUARD_KEY \
  --port=10082 \
  --prometheus-port=10083 \
  --discovery-file="$M3_STATE"/deployments/m3-mxfp8-b200-pd/gateway/trial-router/workers.json \
  --shutdown-grace-period-secs=600 \
  --host=127.0.0.1 \
  --prometheus-host=127.0.0.1 \
  --pd-disaggregation \
  --discovery-provider=file \
  --discovery-check-interval-secs=1 \
  --prefill-policy=cache_aware \
  --balance-abs-threshold=2 \
  --balance-rel-threshold=1.25 \
  --decode-policy=power_of_two \
  --power-of-two-load-metric=requests \
  --disable-retries \
  --disable-circuit-breaker \
  --disable-worker-overload-protection \
  --no-remove-unhealthy-workers \
  --max-payload-size=2147483648 \
  --request-timeout-secs=604800 \
  --health-check-interval-secs=1 \
  --health-check-timeout-secs=30 \
  --health-success-threshold=1 \
  --health-failure-threshold=1 \
  --worker-startup-check-interval=1 \
  --disable-tokenizer-autoload \
  --history-backend=none \
  --log-level=warn \
  --log-json
