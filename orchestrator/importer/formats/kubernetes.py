"""The containers of Kubernetes workloads: a LeaderWorkerSet, a Pod, or any kind with a pod template."""

import posixpath
import re
from collections.abc import Mapping

from orchestrator.importer.docker import DockerOption, DockerRun, DockerVolume
from orchestrator.importer.formats.yaml_part import YamlPart
from orchestrator.importer.launch import LaunchRecord, substituted
from orchestrator.importer.report import ImportReport
from orchestrator.importer.shell.values import Word, gap

_DEVICE_RESOURCE = re.compile(r".*/(gpu|npu|mlu\w*|ascend.*)", re.IGNORECASE)
_LEFT_OUT = ("initContainers", "nodeSelector", "affinity", "tolerations", "imagePullSecrets")


def read(documents: list[YamlPart], report: ImportReport, given: Mapping[str, str]) -> list[LaunchRecord]:
    objects = [each for document in documents for each in document["items"].items() or [document]]
    config_maps = {
        each["metadata"]["name"].text(): each["data"]
        for each in objects
        if each["kind"].text() == "ConfigMap"
    }
    launches = []
    for workload in objects:
        spec, group = workload["spec"], workload["spec"]["leaderWorkerTemplate"]
        template = group["leaderTemplate"] or group["workerTemplate"] or spec["template"]
        pod = spec if workload["kind"].text() == "Pod" else template["spec"]
        for container in pod["containers"].items():
            launch = LaunchRecord(ImportReport(report.file), workload["metadata"]["name"].text())
            launch.replicas, launch.nodes = spec["replicas"].count(default=1), group["size"].count(default=1)
            launch.variables = {"LWS_GROUP_SIZE": str(launch.nodes), "LWS_WORKER_INDEX": "0"} if group else {}
            env = _environment(launch, container, config_maps, given)
            _read_container(launch, container, pod, env, given)
            launches.append(launch)
    if not launches:
        kinds = ", ".join(dict.fromkeys(each["kind"].text() for each in objects))
        fix = "Import the Deployment or LeaderWorkerSet of the server, from `kubectl get -o yaml`."
        report.refuse("unknown-format", None, f"no object here has a pod template: {kinds}", fix)
    return launches


def _read_container(
    launch: LaunchRecord, container: YamlPart, pod: YamlPart, env: dict[str, Word], given: Mapping[str, str]
) -> None:
    def words(key: str) -> list[Word]:
        return [_expanded(item.word(), launch, env, given) for item in container[key].items()]

    image = container["image"].word() if container["image"] else None
    run = launch.container = DockerRun(image, words("args"), words("command"), env)
    run.volumes = [_volume(mount, pod) for mount in container["volumeMounts"].items()]
    if container["workingDir"]:
        run.options.append(DockerOption("workdir", *container["workingDir"].word()))
    if pod["hostNetwork"].is_true():
        run.options.append(DockerOption("network", "host", pod.line))
    for port in container["ports"].items():
        if port["hostPort"]:
            mapping = ":".join(port[key].text() for key in ("hostIP", "hostPort", "containerPort"))
            run.options.append(DockerOption("publish", mapping.removeprefix(":"), port.line))
    resources = container["resources"]["requests"].entries() | container["resources"]["limits"].entries()
    counts = [amount.text() for name, amount in resources.items() if _DEVICE_RESOURCE.fullmatch(name)]
    launch.devices = next((int(count) for count in counts if re.fullmatch(r"[0-9]{1,4}", count)), None)
    if keys := [key for key in _LEFT_OUT if pod[key]]:
        fix = "m3deploy downloads the weights itself. For the rest, see `nodes` or `kubernetes`."
        launch.report.left_out(pod[keys[0]].line, f"these are not read: {', '.join(keys)}", fix)


def _environment(
    launch: LaunchRecord, container: YamlPart, config_maps: dict[str, YamlPart], given: Mapping[str, str]
) -> dict[str, Word]:
    """The container's variables. A Secret is never read, not even from this file."""
    env: dict[str, Word] = {}
    for source in container["envFrom"].items():
        if data := config_maps.get(source["configMapRef"]["name"].text()):
            env |= {source["prefix"].text() + name: value.word() for name, value in data.entries().items()}
        else:
            message = "envFrom names a Secret, or a ConfigMap that is not in this file"
            launch.report.left_out(source.line, message, "Add its variables to engine.env.")
    for entry in container["env"].items():
        name, source = entry["name"].text(), entry["valueFrom"]
        data = config_maps.get(source["configMapKeyRef"]["name"].text())
        if not source:
            env[name] = _expanded(entry["value"].word(), launch, env, given)
        elif data and (value := data[source["configMapKeyRef"]["key"].text()]):
            env[name] = value.word()
        elif source["secretKeyRef"]:
            env[name], launch.secrets[f"${name}"] = Word(gap(f"${name}"), entry.line), {"env": name}
        else:
            env[name] = Word(given.get(name, gap(f"${name}")), entry.line)
    return env


def _expanded(word: Word, launch: LaunchRecord, env: dict[str, Word], given: Mapping[str, str]) -> Word:
    """Fill in $(NAME) as the kubelet does, where $$ is one $."""
    known = {**launch.variables, **{name: value.text for name, value in env.items()}, **given}

    def value(match: re.Match[str]) -> str:
        if not (name := match[1]):
            return "$"
        launch.expanded.add(name)
        # The kubelet leaves an unknown name as it is, so that a shell can run $(hostname).
        return known.get(name, gap(f"${name}") if name.isupper() else match[0])

    return Word(substituted(r"\$\$|\$\((\w+)\)", value, word.text), word.line)


def _volume(mount: YamlPart, pod: YamlPart) -> DockerVolume:
    """Only a hostPath is a folder of the node. Any other volume is left with no source."""
    volumes = [volume for volume in pod["volumes"].items() if volume["name"].text() == mount["name"].text()]
    source = volumes[0]["hostPath"]["path"].text() if volumes else ""
    if source and mount["subPath"]:
        source = posixpath.join(source, mount["subPath"].text())
    return DockerVolume(source, mount["mountPath"].text(), mount["readOnly"].is_true(), mount.line)
