#!/bin/sh
# Rendered by m3deploy: change the profile, not this file.
# shellcheck disable=SC1003,SC2016
set -eu

export M3_STATE="$HOME/.local/state/m3deploy/slurm"
here=$(dirname "$0")
for python in python3 python3.14 python3.13 python3.12 python3.11 python3.10 python3.9 python3.8; do
  if "$python" -IS -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null; then
    exec "$python" -ISBu -X utf8 "$here/program" stop "$@"
  fi
done
echo "m3deploy needs Python 3.8 or later" >&2
exit 1
