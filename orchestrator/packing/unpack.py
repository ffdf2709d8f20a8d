"""`stage --from`: send what the cluster lacks to one node each, and let staging pass it on."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from orchestrator.findings import Refusal
from orchestrator.node.staging import archives, claims, inbox, ops
from orchestrator.packing.images import ImageBlobs
from orchestrator.packing.layout import checkpoint_files
from orchestrator.packing.reading import Pack
from orchestrator.packing.upload import Upload, Uploader
from orchestrator.rollout.change import Change
from orchestrator.rollout.stage import Staged, stage
from orchestrator.spec.staging import ARCHITECTURES, NOT_AT_HAND


def stage_from(change: Change, pack: Pack, verify: bool) -> list[Staged]:
    # Before anything is written, so that no `prune` elsewhere takes it for an abandoned download.
    change.cluster.call(claims.claim_all.given(), change.hosts)
    sent = _deliver(change, pack)
    try:
        staged = stage(change, verify, offline=True)
    except Refusal as refusal:
        # A file that a node seemed to have has turned out damaged. Now the node knows that it lacks it.
        lacks_a_file = any(finding.code == NOT_AT_HAND for finding in refusal.findings)
        if not lacks_a_file or not (more := _deliver(change, pack)):
            raise
        sent += more
        staged = stage(change, verify, offline=True)
    for node in staged:
        if sent[node.host]:
            node.received["pack"] = sent[node.host]
    return staged


def _deliver(change: Change, pack: Pack) -> Counter[str]:
    """Send each host its files, and return the bytes sent to each."""
    wants = change.cluster.call(inbox.wants.given(), change.hosts)
    images = list(_images(change, pack, wants))
    uploads: dict[str, list[Upload]] = defaultdict(list)
    for host, upload in _weights(pack, wants):
        uploads[host].append(upload)
    for host, folder, blobs in images:
        uploads[host] += [
            _upload(path, f"{folder}/{path}", entry, wants[host]) for path, entry in blobs.files.items()
        ]
    unsent = {
        host: [upload for upload in files if upload.arrived != upload.size] for host, files in uploads.items()
    }
    if images or any(unsent.values()):
        # A job from before could be writing the same files, or waiting for the hub.
        change.cluster.call(ops.cancel.given(), change.hosts)
    sent = Counter({host: Uploader(change, pack, host).send(files) for host, files in unsent.items()})
    for host, folder, blobs in images:
        for name, content in blobs.archive_index().items():
            change.cluster.one(host, inbox.append.given(f"{folder}/{name}", 0, True, content))
    # Unary plus drops the hosts that were sent nothing.
    return +sent


def _weights(pack: Pack, wants: dict[str, inbox.Wants]) -> Iterator[tuple[str, Upload]]:
    """For each checkpoint, complete the node that is closest to having it."""
    for checkpoint in pack.checkpoints:
        files = checkpoint_files(checkpoint)
        path_of = {checksum: path for path, (_, checksum) in files.items()}
        uploads = {
            host: [
                _upload(path_of[checksum], target, files[path_of[checksum]], wanted)
                for checksum, target in wanted["weights"][checkpoint["folder"]].items()
            ]
            for host, wanted in wants.items()
            if checkpoint["folder"] in wanted["weights"]
        }
        if uploads:
            host = min(uploads, key=lambda host: sum(upload.rest for upload in uploads[host]))
            needed = {upload.source: files[upload.source] for upload in uploads[host]}
            pack.require_files(needed, f"{checkpoint['repo']} at {checkpoint['revision']}")
            yield from ((host, upload) for upload in uploads[host])


def _images(
    change: Change, pack: Pack, wants: dict[str, inbox.Wants]
) -> Iterator[tuple[str, str, ImageBlobs]]:
    """A host and its folder for each image that no node with the same processor can pass on."""
    stocks = change.cluster.call(archives.stock.given(), change.hosts)
    at_hand = {(image, stock["machine"]) for stock in stocks.values() for image in stock["images"]}
    for host, wanted in wants.items():
        machine = stocks[host]["machine"]
        for image, folder in wanted["images"].items():
            # An image that is pinned by its id comes from storage.image_archives, and is in no pack.
            if "@" in image and (image, machine) not in at_hand:
                at_hand.add((image, machine))
                yield host, folder, pack.image(image, ARCHITECTURES.get(machine, machine))


def _upload(source: str, target: str, entry: tuple[int, str], wanted: inbox.Wants) -> Upload:
    return Upload(source, target, *entry, arrived=wanted["arrived"].get(target))
