"""What SMG does with its file of workers, as far as m3deploy can see it."""

import json
from urllib.parse import urlsplit

from orchestrator.node.gateway.router import LEAVING
from orchestrator.node.system.web import TIMED_OUT, Reply
from orchestrator.spec.router import WORKERS_FILE


def workers(folder, name):
    path = folder / "gateway" / name / WORKERS_FILE
    return json.loads(path.read_text())["workers"] if path.exists() else []


def routed(folder, name):
    urls = {it["id"]: urlsplit(it["url"]) for it in workers(folder, name) if it["model_id"] != LEAVING}
    return {replica: {"address": url.hostname, "port": url.port} for replica, url in urls.items()}


def request(router, path, timeout_seconds):
    listed = [(it, _engine_at(router, it["url"])) for it in workers(router.folder, router.name)]
    if path == "/workers":
        states = [it | {"is_healthy": bool(engine), "load": 0} for it, engine in listed]
        return Reply(200, json.dumps({"workers": states}))
    if path == "/metrics":
        return Reply(200, "")
    pair = {it["worker_type"]: engine for it, engine in listed if engine and it["model_id"] != LEAVING}
    if len(pair) < 2:
        return Reply(503, "no available workers")
    if any(engine.hangs() for engine in pair.values()):
        router.world.clock.sleep(timeout_seconds)
        return Reply(0, TIMED_OUT)
    if pair["prefill"].weights != pair["decode"].weights:
        return Reply(500, "compatibility hash mismatch")
    for engine in pair.values():
        engine.transfers += all(it.bad != "NO_TRANSFER" for it in pair.values())
    return pair["decode"].request(path, {}, timeout_seconds)


def _engine_at(router, url):
    engine = router.world.behind_guard(router.deployment, urlsplit(url).hostname, urlsplit(url).port)
    return engine if engine and router.gets_through_to(engine) else None
