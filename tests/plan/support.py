"""Made-up reports of nodes, and plans against them."""

from functools import cache

from orchestrator.plan.fleet import Fleet
from orchestrator.plan.live import make_plan
from orchestrator.plan.survey import SecretChanges, Survey
from orchestrator.profile.load import load_profile
from orchestrator.resolve.build import resolve
from orchestrator.spec.deployment import pool_names
from orchestrator.spec.pairing import pair_part


@cache
def deployment(nodes="gpu-[1:4]", *sets):
    return resolve(
        load_profile("m3-mxfp8-b300", ["replicas=auto", "parallel.tensor=8", *sets], nodes.split())
    )


def entry(generation, release, action="apply", outcome="applied", replaces=None):
    about = {"by": "ada", "at": "then", "summary": ""}
    return dict(
        generation=generation, release=release, action=action, outcome=outcome, replaces=replaces, **about
    )


def running(source, history=None):
    """What nodes report after `source` was applied."""
    release = source.spec["release"]
    history = history or [entry(1, release)]
    pools = pool_names(source.spec)

    def version(server):
        pool = source.spec["pools"][pools[server["replica"]]]
        part = pair_part(source.spec, pool)
        duty = {"model_name": pool["probe"]["model_name"], "part": part and part._asdict()}
        return {"release": release, "spec": server, **duty}

    healthy = {"running": True, "restarts": 0}
    sound = {"proven": True, "instance": healthy, "listening": True, "drift": [], "stale_secrets": []}
    sound |= {"has_moved_cache": False}
    sound |= {"ejected": False, "upstream": None, "health": None, "doubtful_weights": False, "obstacles": []}
    return {
        host: {
            "record": {"generation": len(history), "history": history, "release": release},
            "servers": {
                it["name"]: {**version(it), "pool": pools[it["replica"]], **sound} for it in spec["servers"]
            },
            "last_proven": {it["name"]: version(it) for it in spec["servers"]},
            "strays": {},
            "holder": None,
            "is_record_damaged": False,
            "secrets": {},
            "secret_versions": {},
            "has_authority": True,
            "kept_authorities": [],
            "routes": None,
        }
        for host, spec in source.hosts.items()
    }


def cut_short(node):
    record = node["record"]
    record["generation"] += 1
    record["history"] = [*record["history"], entry(record["generation"], "next", outcome="unfinished")]


def plan(target, observed, current=None, excluded=(), secrets=None, way_back=None):
    news = [f"the secret {name} has a new value" for name in secrets or ()]
    changes = SecretChanges(secrets or {}, news, [], None)
    survey = Survey(Fleet(observed), (current or target).spec, {}, changes, excluded, way_back or {}, ())
    return make_plan(target, survey)


def order(made):
    return [" ".join(name for swap in batch for name in swap.names) for batch in made.steps.batches]


OLD, NEW = deployment(), deployment("gpu-[1:4]", "serving.max_sequences=7")
