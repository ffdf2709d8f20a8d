"""How a node's Python is started, and how its replies are told from other output."""

from __future__ import annotations

# Starts every line that is meant for the laptop, since a login shell may print others.
MARK = "@m3deploy "
READY = f"{MARK}ready"
NO_PYTHON = 86

PYTHON_OPTIONS = ["-IS", "-X", "utf8", "-c"]
_PYTHONS = " ".join(["python3", *(f"python3.{minor}" for minor in range(14, 7, -1))])

# The program that reads an order from standard input, and runs the code in it.
ENTRY = (
    f"import sys,json;sys.version_info<(3,8) and sys.exit({NO_PYTHON});"
    f'print("");print("{READY}");sys.stdout.flush();'
    "order=json.loads(sys.stdin.buffer.readline());"
    'order["code"]=order.get("code") or json.load(open(order["code_file"]));'
    'exec(order["code"]["node/bootstrap.py"]);run(order)'
)
# 127 is a pyenv shim with no Python behind it.
_SEARCH = (
    f"for p in {_PYTHONS}; do command -v $p >/dev/null || continue; "
    f'$p {" ".join(PYTHON_OPTIONS)} "$0"; s=$?; [ $s = {NO_PYTHON} ] || [ $s = 127 ] || exit $s; done; '
    f'echo "m3deploy needs Python 3.8 or later" >&2; exit {NO_PYTHON}'
)
# Runs ENTRY with the first Python that is new enough. On RHEL 8 that stands beside `python3`.
PYTHON_COMMAND = ["sh", "-c", _SEARCH, ENTRY]
