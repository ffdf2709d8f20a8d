#!/bin/sh
# Runs HAProxy in the gateway's folder, which is the one argument, and lets its requests finish when told to stop.
set -eu
export METER_FILES="${0%/*}" PATH="$PATH:/usr/local/sbin:/usr/sbin"
cd "$1"

# That folder is closed to other accounts. What a container's root makes in it must stay open to its owner.
umask 0
mkdir -p usage

# A kernel without IPv6 cannot listen on "::".
if [ "$METER_BIND" = :: ] && [ ! -e /proc/net/if_inet6 ]; then
  METER_BIND=0.0.0.0
fi

# SIGTERM would cut the running answers, so HAProxy ignores it and gets SIGUSR1, its signal to finish them.
trap '' TERM
haproxy -db -f "$METER_FILES/haproxy.cfg" &
haproxy=$!
trap 'kill -USR1 $haproxy || true' TERM USR1
until wait $haproxy; do
  status=$?
  kill -0 $haproxy 2>/dev/null || exit $status
done
