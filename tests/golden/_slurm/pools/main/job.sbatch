#!/bin/sh
#SBATCH --job-name=m3deploy.m3-bf16-h200-sglang.main
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@695
#SBATCH --requeue
#SBATCH --output=%x-%j.log
#SBATCH --open-mode=append
#SBATCH --propagate=NONE
#SBATCH --gres=gpu:8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --partition=gpu
#SBATCH --account=lab
#SBATCH --time=8:00:00
#SBATCH --qos=high
# Rendered by m3deploy: change the profile, not this file.
# shellcheck disable=SC1003,SC2016
set -eu

export M3_STATE="$HOME/.local/state/m3deploy/slurm"
here=$M3_STATE/deployments/m3-bf16-h200-sglang/jobs/VERSION
[ -e "$here/staged" ] || { echo "m3deploy: this version is not staged in $here. Run stage.sh." >&2; exit 1; }
for python in python3 python3.14 python3.13 python3.12 python3.11 python3.10 python3.9 python3.8; do
  if "$python" -IS -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null; then
    exec "$python" -ISBu -X utf8 "$here/program" serve "$@"
  fi
done
echo "m3deploy needs Python 3.8 or later" >&2
exit 1
