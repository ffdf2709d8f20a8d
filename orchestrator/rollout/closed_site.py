"""The secrets that only downloads use. A site that has all it needs inside can do without them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from orchestrator.findings import Refusal
from orchestrator.plan.fleet import Fleet
from orchestrator.plan.secrets import standing
from orchestrator.resolve.deployment import Deployment
from orchestrator.rollout.keys import Secrets
from orchestrator.spec.network import is_staging_secret
from orchestrator.spec.staging import NOT_AT_HAND


def download_secrets(deployment: Deployment) -> list[str]:
    """Those that no server reads. None with the process runtime, whose packages only an index has."""
    servers = [server for _, server in deployment.servers()]
    if not all(server["container"] for server in servers):
        return []
    read = {file for server in servers for file in server["secrets"]}
    return [file for file in deployment.spec["secrets"] if is_staging_secret(file) and file not in read]


def unset_download_secrets(keys: Secrets, fleet: Fleet) -> list[str]:
    """Those that neither this machine nor a node has. While there is one, nothing outside may be asked."""
    files = download_secrets(keys.cluster.deployment)
    return [file for file in files if file not in keys.local and not standing(fleet, file).current]


@contextmanager
def naming_unset(keys: Secrets, fleet: Fleet, unset: Collection[str]) -> Iterator[None]:
    """If staging lacks something that it was not allowed to download, name the secret that kept it in."""
    try:
        yield
    except Refusal as refusal:
        if any(finding.code == NOT_AT_HAND for finding in refusal.findings):
            keys.require(fleet, unset)
        raise
