"""What keeps a profile from being as safe in a cluster as it is under `apply`."""

import ipaddress
import re
from collections.abc import Iterator

from orchestrator import engines
from orchestrator.findings import Finding, Refusal, waived
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.pins import weights_origins, weights_pin
from orchestrator.resolve.checkpoints import pin_findings, pinned_image, weights_key
from orchestrator.spec.placeholders import FABRIC_ADDRESS

_BY_DIGEST = re.compile(r".+@sha256:[0-9a-f]{64}")


def require_safe_in_cluster(loaded: LoadedProfile) -> None:
    """Raises a Refusal with all that the manifests would drop, leave open or leave unpinned."""
    risks = waived([*_open_to_others(loaded), *_unchecked_folders(loaded)], loaded.profile.waive)
    findings = [*_dropped_settings(loaded), *_unpinned(loaded), *risks]
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise Refusal(*errors)


def _dropped_settings(loaded: LoadedProfile) -> Iterator[Finding]:
    """Report the settings that the manifests would drop. No waiver applies: the cluster would not do them."""
    profile = loaded.profile
    if profile.gateway:
        message = "the manifests have no gateway, so its TLS, address list and routes would not apply"
        fix = "Set `gateway: null`, and put the cluster's own Gateway or Ingress in front of the Service."
        yield loaded.finding("kubernetes-unsupported", "gateway", message, fix)
    bind = profile.serving.bind
    is_narrow = bind != FABRIC_ADDRESS and not ipaddress.ip_address(bind).is_unspecified
    if loaded.is_set("serving.bind") and is_narrow:
        message = f"a pod listens on every address, so serving.bind would not keep it to {bind}"
        fix = "Remove serving.bind. To limit who may call, patch the NetworkPolicy from an overlay."
        yield loaded.finding("kubernetes-unsupported", "serving.bind", message, fix)
    if profile.preflight.min_driver:
        message = "no preflight runs in a cluster, so a pod could start on an older driver"
        fix = "Remove preflight.min_driver, and choose such nodes with kubernetes.node_selector."
        yield loaded.finding("kubernetes-unsupported", "preflight.min_driver", message, fix)


def _unpinned(loaded: LoadedProfile) -> Iterator[Finding]:
    """Report what is not pinned. Each pod fetches for itself, so the replicas could differ."""
    profile = loaded.profile
    own_image = profile.kubernetes.image
    for finding in pin_findings(loaded):
        if not (own_image and finding.code == "unpinned-image"):
            yield finding._replace(severity="error")
    fix = "Write kubernetes.image as NAME:TAG@sha256:DIGEST, with the digest that its registry gives."
    if own_image and not _BY_DIGEST.fullmatch(pinned_image(loaded, own_image)):
        message = f"{own_image} is not pinned: a tag can move"
        yield loaded.finding("unpinned-image", "kubernetes.image", message, fix)
    elif not own_image and pinned_image(loaded, profile.engine.image or "").startswith("sha256:"):
        message = f"the lock pins {profile.engine.image} by its id on the nodes, which a pod cannot pull"
        yield loaded.finding("unpinned-image", "engine.image", message, fix)


def _open_to_others(loaded: LoadedProfile) -> Iterator[Finding]:
    profile = loaded.profile
    if not profile.serving.api_key:
        message = "every pod of the cluster reaches the Service, and the engine asks for no key"
        fix = "Set serving.api_key: {env: NAME}, and store the key in the deployment's Secret."
        yield loaded.finding("exposed-without-key", "serving.api_key", message, fix)
    for finding in engines.engine(profile.engine.name).limits(loaded):
        if finding.code == "key-in-log":
            message = f"{finding.message}, which all who may read the pod's log would see"
            yield finding._replace(severity="error", message=message, fix="Use SGLang 1.0.1 or later.")
    if profile.kubernetes.host_network:
        message = "a NetworkPolicy does not cover a pod on the node's network, and ranks ask for no key"
        fix = "Remove it, or keep the nodes' network private and waive host-network."
        yield loaded.finding("host-network", "kubernetes.host_network", message, fix)


def _unchecked_folders(loaded: LoadedProfile) -> Iterator[Finding]:
    for role, origin in weights_origins(loaded).items():
        if origin.path and weights_pin(loaded, role):
            message = f"the lock holds the hashes of {origin.path}, and no pod would check the folder by them"
            fix = "Use a repository, whose download is checked, or waive unchecked-weights."
            yield loaded.finding("unchecked-weights", weights_key(role), message, fix)
