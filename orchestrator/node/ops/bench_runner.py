"""Runs the engine's benchmark, in the engine's own Python.

Its order, with the key, comes on standard input, and it stops the benchmark when that closes. In a container
the benchmark would otherwise go on after a Ctrl-C.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path


def kill_when_input_closes(child: "subprocess.Popen[bytes]") -> None:
    os.read(0, 1)
    child.kill()


def main() -> None:
    order = json.loads(sys.stdin.readline())
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "result.json")
        env = {**os.environ, **order["env"]}
        env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + env.get("PATH", "")
        if order.get("trusted"):
            # For aiohttp, and for requests.
            env["SSL_CERT_FILE"] = env["REQUESTS_CA_BUNDLE"] = os.path.join(folder, "trusted.pem")
            Path(env["SSL_CERT_FILE"]).write_text(order["trusted"])
        argv = [path if word == order["result"] else word for word in order["argv"]]
        child = subprocess.Popen(argv, env=env, cwd=folder, stdin=subprocess.DEVNULL)
        threading.Thread(target=kill_when_input_closes, args=(child,), daemon=True).start()
        if child.wait() == 0 and os.path.exists(path):
            numbers = {k: v for k, v in json.loads(Path(path).read_text()).items() if type(v) in (int, float)}
            print("\n" + order["result"] + json.dumps(numbers))


if __name__ == "__main__":
    main()
