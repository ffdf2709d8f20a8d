"""What a kubelet would make of a rendered container, for tests that run it as a process."""

import re

import yaml

POD_IP = "192.0.2.7"
LEADER = "demo-0.demo.default"


def documents(files):
    """The objects that the top folder applies."""
    texts = [text for path, text in files.items() if "/" not in path and path != "kustomization.yaml"]
    return [document for text in texts for document in yaml.load_all(text, yaml.CSafeLoader)]


def objects(files):
    """By kind, for one pool. Under "files" are all that its first pod sees, by name."""
    found = {document["kind"]: document for document in documents(files)}
    return found | {"files": found["ConfigMap"]["data"] | carried(template(found))}


def carried(template):
    """The files that the downward API makes of a pod's annotations."""
    items = [item for v in template["spec"]["volumes"] for item in v.get("downwardAPI", {}).get("items", [])]
    annotations = template["metadata"]["annotations"]
    return {item["path"]: annotations[item["fieldRef"]["fieldPath"].split("'")[1]] for item in items}


def template(found, rank=0):
    if "Deployment" in found:
        return found["Deployment"]["spec"]["template"]
    group = found["LeaderWorkerSet"]["spec"]["leaderWorkerTemplate"]
    return group["workerTemplate" if rank else "leaderTemplate"]


def pod(found, rank=0):
    return template(found, rank)["spec"]


def expanded(text, variables):
    """As k8s.io/api documents it for `args` and `env`: $$ is $, and an unknown $(NAME) stays."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else variables.get(m[1], m[0]), text)


def process(container, rank=0):
    """The argv and the environment."""
    env = {"LWS_LEADER_ADDRESS": LEADER, "LWS_WORKER_INDEX": str(rank)}
    for entry in container.get("env", []):
        if "value" in entry:
            env[entry["name"]] = expanded(entry["value"], env)
        else:
            env[entry["name"]] = POD_IP if "fieldRef" in entry["valueFrom"] else "from-a-secret"
    return [expanded(word, env) for word in [*container.get("command", []), *container.get("args", [])]], env
