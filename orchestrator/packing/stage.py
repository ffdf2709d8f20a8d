"""`stage`: check the nodes, and bring them the weights and images from the hub or from a pack."""

from pathlib import Path
from typing import NamedTuple

from orchestrator.findings import Refusal
from orchestrator.monitor import preflight
from orchestrator.monitor.site import Site
from orchestrator.packing.reading import Pack
from orchestrator.packing.unpack import stage_from
from orchestrator.resolve.checkpoints import require_pins
from orchestrator.rollout.apply import receive
from orchestrator.rollout.change import Reporter, locked
from orchestrator.rollout.one_pool import focused
from orchestrator.rollout.stage import Staged, stage


class StageReport(NamedTuple):
    # Those that had work.
    nodes: list[Staged]
    # All that have the release now.
    hosts: list[str]


def stage_profile(site: Site, folder: Path | None, verify: bool, reporter: Reporter) -> StageReport:
    site.require_startable()
    require_pins(site.loaded)
    pack = Pack(folder, site.loaded) if folder else None
    with site.reading(for_playbooks=True) as cluster, locked(focused(cluster), "stage", reporter) as change:
        hosts = site.pool_hosts_among(change.hosts)
        report = preflight.preflight(
            change.cluster, change.deployment, hosts, for_staging=True, offline=bool(pack)
        )
        if not report.ok:
            raise Refusal(*(finding for finding in report.findings if finding.severity == "error"))
        receive(change, offline=bool(pack))
        return StageReport(stage_from(change, pack, verify) if pack else stage(change, verify), change.hosts)
