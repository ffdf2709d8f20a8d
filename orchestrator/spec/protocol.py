"""How a node's Python is started, and how its replies are told from other output."""

from __future__ import annotations

# Starts every line that is meant for the laptop, since a login shell may print others.
MARK = "@m3deploy "
READY = f"{MARK}ready"
NO_PYTHON = 86

ENTRY = (
    f"import sys,json;sys.version_info<(3,8) and sys.exit({NO_PYTHON});"
    f'print("");print("{READY}");sys.stdout.flush();'
    "order=json.loads(sys.stdin.buffer.readline());"
    'order["code"]=order.get("code") or json.load(open(order["code_file"]));'
    'exec(order["code"]["node/bootstrap.py"]);run(order)'
)
PYTHON_OPTIONS = ["-IS", "-X", "utf8", "-c"]
_PYTHONS = " ".join(["python3", *(f"python3.{minor}" for minor in range(14, 7, -1))])
# On RHEL 8, `python3` is too old and a newer one stands beside it.
PYTHON_COMMAND = [
    "sh",
    "-c",
    f"for p in {_PYTHONS}; do command -v $p >/dev/null || continue; "
    f'$p {" ".join(PYTHON_OPTIONS)} "$0"; s=$?; '
    f'[ $s = {NO_PYTHON} ] || exit $s; done; echo "m3deploy needs Python 3.8 or later" >&2; exit {NO_PYTHON}',
    ENTRY,
]
