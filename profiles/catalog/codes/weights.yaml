unpinned-revision: The weights are named by a branch, a tag or a folder, and no lock pins their content.
unpinned-image: An image is named by a tag or comes from an archive, and no lock pins it.
stale-lock: The profile asks for other weights, another image or another parent than its lock pins.
not-promoted: The lock that `--from` names pins other weights or another image than the profile asks for.
lock-damaged: The lockfile is cut short, holds a merge conflict, or is not a lockfile.
lock-unwritable: The lockfile cannot be written, or another file is in its place.
model-not-found: The hub has no such repository, revision or file, or the repository is private.
bad-listing: The hub's list of files holds no usable weights, or a name or hash that cannot be trusted.
hub-client: The engine's image or virtual environment cannot run the hub's client.
transfer-stalled: A download or an image pull brought nothing for longer than storage.stall_seconds allows.
storage-unusable: The account cannot write where the weights or m3deploy's state are kept.
staging-failed: A node's staging job was killed, cancelled or crashed.
staging-continues: Staging failed on one node, and goes on in the background on this one.
registry-auth: The registry refuses the image to this login, or the stored login cannot be read.
registry-unreachable: The registry gives no usable answer.
bad-pack: A pack lacks a file, holds a damaged one, or was made for another lock.
cannot-pack: The profile needs something that a pack cannot hold.
not-at-hand: While staging from a pack, a node cannot get a file or an image from its peers.
image-not-found: No registry, archive or node has the image.
image-pull: Docker or Podman cannot pull or load the image.
bad-archive: An image archive is cut short, or was not made by `docker save`.
untrusted-certificate: No trusted authority has signed a server's TLS certificate, or it is expired or for another name.
hub-unreachable: The hub, its CDN or a mirror cannot be reached, or keeps answering with an error.
