"""What keeps a profile from being as safe in a cluster as it is under `apply`."""

import ipaddress
import re
from collections.abc import Iterator

from orchestrator import catalog
from orchestrator.checks.scheduled import key_in_log, names_gateway, unchecked_folders
from orchestrator.findings import Finding, Refusal, waived
from orchestrator.profile.loaded import LoadedProfile, naming_pools
from orchestrator.profile.pins import weights_origins
from orchestrator.profile.schema.kubernetes import Volume
from orchestrator.resolve.checkpoints import pin_findings, pinned_image
from orchestrator.spec.placeholders import FABRIC_ADDRESS

_BY_DIGEST = re.compile(r".+@sha256:[0-9a-f]{64}")


def require_safe_in_cluster(loaded: LoadedProfile) -> list[Finding]:
    """Refuse what the manifests would drop, leave open or leave unpinned. Returns the warnings."""
    by_pool = {}
    for pool in loaded.pools:
        risks = [*_open_to_others(pool), *unchecked_folders(pool), *_unshared_volume(pool)]
        by_pool[pool.pool] = [
            *_dropped_routing(pool),
            *_dropped_settings(pool),
            *_other_namespace_or_secret(pool, loaded),
            *_unpinned_image(pool),
            *waived(risks, pool.profile.waive),
        ]
    findings = [*_unpinned(loaded), *naming_pools(by_pool)]
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise Refusal(*errors)
    return [finding for finding in findings if finding.severity == "warning"]


def _dropped_routing(loaded: LoadedProfile) -> Iterator[Finding]:
    """Report what only a gateway does. No waiver applies: the cluster would not do it."""
    profile = loaded.profile
    if profile.role != "serve":
        message = f"the manifests have no router that would pair a {profile.role} pod with its counterpart"
        fix = "Use `m3deploy apply`, or one pool with no role."
        yield loaded.finding("kubernetes-unsupported", "role", message, fix)
    if profile.share is not None:
        message = "a Service spreads connections evenly over its pods, so the share would not apply"
        fix = "Remove it, and let the pools' `replicas` divide the requests."
        yield loaded.finding("kubernetes-unsupported", "share", message, fix)
    if names_gateway(loaded):
        message = "the manifests have no gateway, so its TLS, keys, limits and routes would not apply"
        fix = "Set `gateway: null`, and put the cluster's own Gateway or Ingress in front of the Service."
        yield loaded.finding("kubernetes-unsupported", "gateway", message, fix)


def _dropped_settings(loaded: LoadedProfile) -> Iterator[Finding]:
    """Report the settings that the manifests would drop. No waiver applies: the cluster would not do them."""
    profile = loaded.profile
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


def _other_namespace_or_secret(pool: LoadedProfile, first: LoadedProfile) -> Iterator[Finding]:
    """Report a pool whose namespace or Secret is not the first pool's, as when it has its own `extends`."""
    for name in ("namespace", "secret"):
        own, usual = (getattr(each.profile.kubernetes, name) for each in (pool, first))
        if own != usual:
            key = f"kubernetes.{name}"
            message = f"{key} is {own or 'not set'}, but {usual or 'not set'} in the pool {first.pool}"
            fix = "Give every pool the same. One with its own `extends` does not inherit the top level's."
            yield pool.finding("kubernetes-unsupported", key, message, fix)


def _unpinned(loaded: LoadedProfile) -> Iterator[Finding]:
    """Report what the lock leaves open. Each pod fetches for itself, so the replicas could differ."""
    for finding in pin_findings(loaded):
        if finding.code != "unpinned-image":
            yield finding._replace(severity="error")


def _unpinned_image(loaded: LoadedProfile) -> Iterator[Finding]:
    own, engine = loaded.profile.kubernetes.image, loaded.profile.engine.image
    image = pinned_image(loaded, own or engine or "")
    if not image or _BY_DIGEST.fullmatch(image):
        return
    fix = "Write kubernetes.image as NAME:TAG@sha256:DIGEST, with the digest that its registry gives."
    message = f"{image} is not pinned: a tag can move"
    if not own and image.startswith("sha256:"):
        message = f"the lock pins {engine} by its id on the nodes, which a pod cannot pull"
    elif not own:
        fix = "Run `m3deploy lock`, and commit the lockfile."
    yield loaded.finding("unpinned-image", "kubernetes.image" if own else "engine.image", message, fix)


def _open_to_others(loaded: LoadedProfile) -> Iterator[Finding]:
    profile = loaded.profile
    if not profile.serving.api_key:
        message = "every pod of the cluster reaches the Service, and the engine asks for no key"
        fix = "Set serving.api_key: {env: NAME}, and store the key in the deployment's Secret."
        yield loaded.finding("exposed-without-key", "serving.api_key", message, fix)
    yield from key_in_log(loaded)
    if profile.kubernetes.host_network:
        message = "a NetworkPolicy does not cover a pod on the node's network, and ranks ask for no key"
        fix = "Remove it, or keep the nodes' network private and waive host-network."
        yield loaded.finding("host-network", "kubernetes.host_network", message, fix)


def _unshared_volume(loaded: LoadedProfile) -> Iterator[Finding]:
    """Warn of a claim that several pods share, and that is left to the cluster's default class."""
    profile = loaded.profile
    volume = profile.kubernetes.weights or Volume()
    is_chosen = volume.storage_class or volume.access_mode or volume.claim or volume.host_path
    spans_nodes = profile.parallel.devices > catalog.accelerator(loaded).devices_per_node
    downloads = any(origin.repo for origin in weights_origins(loaded).values())
    if downloads and (profile.replicas not in (1, "auto") or spans_nodes) and not is_chosen:
        message = "the pods share a ReadWriteMany claim, which stays pending if the default class is a disk"
        fix = "Name a shared file system's class in kubernetes.weights.storage_class, or use its host_path."
        yield loaded.finding("storage-class", "kubernetes.weights", message, fix, "warning")
