"""`report`: all that someone far from the nodes needs to understand a failure, with secrets masked."""

import json
import platform
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from importlib.metadata import version
from typing import NamedTuple

from orchestrator import __version__
from orchestrator.checks import check
from orchestrator.diagnose.evidence import masked
from orchestrator.findings import Finding, Refusal
from orchestrator.monitor import logs
from orchestrator.monitor.hardware import device_vendors
from orchestrator.monitor.members import host_names
from orchestrator.monitor.preflight import preflight
from orchestrator.monitor.site import Site
from orchestrator.monitor.status import status
from orchestrator.node.preflight import ops
from orchestrator.node.state.secrets import MIN_MASKED_LENGTH
from orchestrator.profile.load import load_profile
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.yaml_text import block
from orchestrator.remote import secrets
from orchestrator.remote.cluster import Cluster
from orchestrator.resolve.addresses import listed_nodes
from orchestrator.resolve.build import resolve
from orchestrator.resolve.checkpoints import images, pinned_image, pool_checkpoints
from orchestrator.spec.gateway import listed_keys
from orchestrator.spec.text import printable

TOOL_SECONDS = 30
ANSWER_SECONDS = 20
# Settings whose value may be a secret that was written into the profile.
_SECRET_SETTING = re.compile(
    r"(?i)(keys?|token|secret|pass|password|passwd|auth|authorization|cookie|headers)$"
)


class ReportSection(NamedTuple):
    title: str
    text: str


class Collected(NamedTuple):
    text: str
    titles: list[str]
    # Why a part is missing.
    gaps: list[Finding]


def collect(
    loaded: LoadedProfile, site: Callable[[], Site], excluded: Iterable[str], log_lines: int
) -> Collected:
    """Read all that can be read. A part that fails is noted, and stops no other."""
    sections = [*_local(loaded)]
    gaps: list[Finding] = []
    with ExitStack() as stack:
        try:
            found = site()
            cluster = stack.enter_context(found.reading(partial=True))
        except Refusal as refusal:
            gaps += refusal.findings
            cluster = stack.enter_context(_bare_cluster(loaded, excluded, gaps))
            parts = [_tools(cluster, gaps)]
        else:
            # The tools come after preflight, so that what it asked them is among their answers.
            parts = [_preflight(found, cluster), _tools(cluster, gaps), _status(cluster)]
            parts += [_logs(cluster, failed, log_lines, gaps) for failed in (False, True)]
        for part in parts:
            try:
                sections += part
            except Refusal as refusal:
                gaps += refusal.findings
        gaps = list(dict.fromkeys([*gaps, *cluster.unreachable.values()]))
    sections = list(dict.fromkeys([*sections, _findings("could not be read", gaps)]))
    text = "".join(f"===== {title} =====\n{body.rstrip()}\n\n" for title, body in sections)
    return Collected(without_secrets(text, loaded), [section.title for section in sections], gaps)


def without_secrets(text: str, loaded: LoadedProfile) -> str:
    """Mask the secrets that this machine has, and whatever looks like one. The nodes have masked theirs."""
    values = [*secrets.every_value(loaded)]
    values += [value for pool in loaded.pools for value in _written_secrets(pool.tree.plain()["engine"])]
    words = {word.strip() for value in values for word in [*value.splitlines(), *listed_keys(value)]}
    words |= {spelling(word)[1:-1] for word in words for spelling in (repr, json.dumps)}
    words |= {word.replace("'", "''") for word in words}
    for word in sorted((word for word in words if len(word) >= MIN_MASKED_LENGTH), key=len, reverse=True):
        text = text.replace(word, "***")
    return "\n".join(masked(printable(line)) for line in text.split("\n"))


def _written_secrets(setting: object, name: str = "") -> Iterator[str]:
    """The values, at any depth, whose names suggest a secret."""
    if isinstance(setting, dict):
        for key, item in setting.items():
            yield from _written_secrets(item, key)
    elif isinstance(setting, list):
        for item in setting:
            yield from _written_secrets(item, name)
    elif isinstance(setting, str) and _SECRET_SETTING.search(name):
        yield setting


def _local(loaded: LoadedProfile) -> Iterator[ReportSection]:
    versions = {"m3deploy": __version__, "python": platform.python_version(), "system": platform.platform()}
    yield ReportSection("versions", block(versions | {"ansible-core": version("ansible-core")}))
    for pool in loaded.pools:
        yield ReportSection(f"profile, pool {pool.pool}", block(pool.tree.plain()))
        pins = {each["role"]: each["revision"] for each in pool_checkpoints(pool, "", None)}
        pins |= {role: pinned_image(pool, reference) for role, reference in images(pool).items()}
        yield ReportSection(f"pins, pool {pool.pool}", block(pins))
    yield _findings("validate", check(loaded).findings)


def _findings(title: str, findings: Iterable[Finding]) -> ReportSection:
    return ReportSection(title, block({"findings": [finding.as_json() for finding in findings]}))


def _bare_cluster(loaded: LoadedProfile, excluded: Iterable[str], gaps: list[Finding]) -> Cluster:
    """Log in to the nodes of a profile that gives no deployment, as one for an unknown accelerator.

    A session needs some deployment. The vendors' tools do not read it.
    """
    cluster = Cluster(loaded, resolve(load_profile("quickstart")), excluded=host_names(excluded, "--exclude"))
    try:
        nodes = [node for pool in loaded.pools for node in listed_nodes(pool, pool.profile.nodes)]
        cluster.connect({node.name: node.address for node in nodes})
    except Refusal as refusal:
        gaps += refusal.findings
    return cluster


def _preflight(site: Site, cluster: Cluster) -> Iterator[ReportSection]:
    report = preflight(cluster, site.deployment, site.pool_hosts_among(cluster.hosts))
    yield _findings("preflight", report.findings)
    for node in report.nodes:
        yield ReportSection(f"{node.host}: devices, as m3deploy reads them", block({"devices": node.devices}))


def _tools(cluster: Cluster, gaps: list[Finding]) -> Iterator[ReportSection]:
    call = ops.capture.given(device_vendors(), TOOL_SECONDS)
    answers, faults = cluster.gather(call, timeout_seconds=4 * TOOL_SECONDS)
    gaps += faults
    for host in sorted(answers):
        yield from (ReportSection(f"{host}: {title}", text) for title, text in answers[host].items())


def _status(cluster: Cluster) -> Iterator[ReportSection]:
    found = status(cluster, ANSWER_SECONDS)
    yield ReportSection("replicas", block({replica.name: replica.state for replica in found.replicas}))
    yield _findings("status", found.findings)


def _logs(cluster: Cluster, failed: bool, lines: int, gaps: list[Finding]) -> Iterator[ReportSection]:
    """The logs of what runs, or of the starts that failed."""
    try:
        chosen = logs.choose(cluster, (), failed)
    except Refusal as refusal:
        gaps += [finding for finding in refusal.findings if finding.code != "not-deployed"]
        return
    for host, server in chosen.servers:
        title = f"{host}: log of {server}{', which failed' if chosen.failed else ''}"
        try:
            log = logs.read(cluster, chosen._replace(servers=[(host, server)]), lines)
            yield ReportSection(title, "\n".join(line for _, _, line in log))
        except Refusal as refusal:
            gaps += refusal.findings
