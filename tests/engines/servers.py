"""A real engine on this machine's loopback, started from the command that a profile renders."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

from orchestrator import engines, platforms
from orchestrator.engines.base import Launch
from orchestrator.node.system import web
from orchestrator.platforms.base import Share
from orchestrator.spec.addresses import host_port
from tests.engines.support import load_text
from tests.lab import real
from tests.lab.lab import merged

KEY = "marker-key-5d2c7e1f09ab"


def free_port(address):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.create_server((address, 0), family=family) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(name, folder, model, serving, args=None):
    """Gives the server's URL. It serves `model` as "small", and logs to `folder / "log"`."""
    document = {
        "model": {"path": "/m"},
        "hardware": {"accelerator": "cpu"},
        "engine": merged(real.cpu_settings(name), {"args": args or {}}),
        "serving": {"max_context": 512, **serving},
    }
    loaded, engine = load_text(json.dumps(document)), engines.engine(name)
    bind = loaded.profile.serving.bind
    port, files = free_port(bind), folder / "engine-0"
    launch = Launch(
        model_folder=str(model),
        draft_folder=None,
        model_name="small",
        bind=bind,
        port=port,
        rank=0,
        nodes=1,
        devices_here=1,
        head_address="",
        rendezvous_port=29500,
        secret_folder=str(folder),
        files_folder=str(files),
        with_key="api_key" in serving,
    )
    command = engine.command(loaded, launch)
    (folder / engine.KEY_SECRET).write_text(json.dumps({engine.KEY_IN_CONFIG: KEY}))
    files.mkdir()
    for file, text in command.files.items():
        (files / file).write_text(text)
    env = {"PATH": f"{real.vllm_python().parent}:/usr/bin:/bin", "HOME": str(folder)}
    env |= {"PYTHONPATH": str(real.sglang_site())} if name == "sglang" else {}
    env |= platforms.platform("cpu").env(loaded, Share([0], spans_nodes=False, in_container=False))
    env |= command.env | loaded.profile.engine.env | dict.fromkeys(command.secret_env, KEY)
    assert KEY not in " ".join(command.argv)
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(command.argv, env=env, stdout=log, stderr=log, start_new_session=True)
    url = f"http://{host_port(bind, port)}"
    try:
        while web.request(f"{url}/health").status != 200:
            assert server.poll() is None, (folder / "log").read_text()[-4000:]
            time.sleep(1)
        yield url
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
