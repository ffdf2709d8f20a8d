"""Make a profile's lock, keeping the pins that still hold."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from orchestrator.findings import Finding, Refusal
from orchestrator.monitor.disks import LocalAndNodeDisks
from orchestrator.pinning.listed import PinError, require_usable
from orchestrator.pinning.traits import described, describing_files
from orchestrator.profile.loaded import LoadedProfile
from orchestrator.profile.lockfile import ImagePin, Lock, WeightsOrigin, WeightsPin, lock_path
from orchestrator.profile.pins import image_pin, weights_origins, weights_pin
from orchestrator.remote import secrets
from orchestrator.resolve import checkpoints
from orchestrator.spec.addresses import image_name_and_tag
from orchestrator.spec.listing import needed
from orchestrator.spec.staging import ArchivedImage
from orchestrator.spec.text import summary

# Gives the images in an archive, by id.
ReadArchive = Callable[[str], dict[str, ArchivedImage]]


class Locker(NamedTuple):
    loaded: LoadedProfile
    disks: LocalAndNodeDisks
    # Ask no hub and no registry.
    offline: bool = False
    # Refuse a model.path that is out of reach, where otherwise it is left unpinned.
    hash_paths: bool = False
    # The earlier lock. A folder that stands in for one of its repositories must have that one's hashes.
    before: Lock | None = None
    # Pin each folder as it is now, whatever was pinned before.
    new_weights: bool = False
    say: Callable[[str], None] = lambda text: None

    def lock(self) -> Lock:
        """Pin all that the profile uses. Raises a Refusal with everything that cannot be pinned."""
        loaded, read_archive = self.loaded, cache(self._archive)
        findings = [finding for pool in loaded.pools for finding in checkpoints.name_findings(pool)]
        if findings:
            raise Refusal(*findings)
        # Refuses a login that could go to either of two registries.
        checkpoints.login_registry(loaded)
        # What several pools ask for is pinned once.
        weights: dict[WeightsOrigin, WeightsPin] = {}
        images: dict[tuple[str, str], ImagePin] = {}
        for pool in loaded.pools:
            locker = self._replace(loaded=pool)
            findings += locker._add_weights(weights, self._replaced_weights())
            findings += locker._add_images(images, read_archive)
        if findings:
            raise Refusal(*dict.fromkeys(findings))
        parents = {name: parent for pool in loaded.pools for name, parent in pool.bundled_parents.items()}
        path = lock_path(loaded.path, loaded.bundled)
        defaults = {key: release for pool in loaded.pools for key, release in pool.default_release.items()}
        return Lock(path, parents, list(weights.values()), list(images.values()), loaded.bundled, defaults)

    def _replaced_weights(self) -> list[WeightsPin]:
        """The earlier lock's pins that no pool asks for any more."""
        asked = [origin for pool in self.loaded.pools for origin in weights_origins(pool).values()]
        return [pin for pin in self.before.weights if pin.origin not in asked] if self.before else []

    def _add_weights(
        self, pins: dict[WeightsOrigin, WeightsPin], replaced: list[WeightsPin]
    ) -> list[Finding]:
        findings = []
        for role, origin in weights_origins(self.loaded).items():
            is_new = self.new_weights and not origin.repo
            kept = pins.get(origin) or (None if is_new else weights_pin(self.loaded, role))
            same = [pin for pin in self.before.weights if pin.origin == origin] if self.before else []
            earlier = same or [pin for pin in replaced if pin.origin.role == role]
            try:
                if pin := self._with_traits(kept) if kept else self._weights(origin, earlier):
                    pins[origin] = replace(pin, origin=origin)
            except PinError as error:
                section = "model" if error.key in ("token", "endpoint") else checkpoints.weights_key(role)
                findings.append(self._finding(error, f"{section}.{error.key}"))
        return findings

    def _add_images(self, pins: dict[tuple[str, str], ImagePin], read_archive: ReadArchive) -> list[Finding]:
        findings = []
        for role, reference in checkpoints.images(self.loaded).items():
            try:
                pin = pins.get((role, reference)) or self._image(role, reference, read_archive)
                pins[role, reference] = replace(pin, reference=reference, role=role)
            except PinError as error:
                findings.append(self._finding(error, checkpoints.IMAGE_KEYS[role]))
        return findings

    def _finding(self, error: PinError, key: str) -> Finding:
        return self.loaded.finding(error.code, key, str(error), error.fix)._replace(detail=error.detail)

    def _weights(self, origin: WeightsOrigin, earlier: list[WeightsPin]) -> WeightsPin | None:
        """Pin one checkpoint. `earlier` are the pins whose place this one may be taking."""
        if folder := origin.source or origin.path:
            originals = [pin for pin in earlier if pin.origin.repo or pin.copy_of]
            if originals and not self.new_weights:
                return self._copy_of_one(origin, folder, originals)
            if origin.source or self.hash_paths or self.new_weights:
                return self._folder(origin, folder)
            return self._folder_if_in_reach(origin, folder)
        commit = checkpoints.known_commit(origin.role, origin)
        if self.offline and commit:
            # A commit's hashes cannot change, and could not be had again here.
            wanted = replace(origin, revision=commit)
            return next((pin for pin in earlier if replace(pin.origin, revision=pin.commit) == wanted), None)
        if self.offline:
            key = f"{checkpoints.weights_key(origin.role)}.source"
            fix = f"Lock once without --offline, or name a folder that holds it in {key}."
            raise PinError("unpinned-revision", f"{origin.repo} cannot be pinned without asking its hub", fix)
        revision = commit or origin.revision or checkpoints.DEFAULT_BRANCHES[self.loaded.profile.model.hub]
        return from_hub(self.loaded, origin, revision)

    def _with_traits(self, pin: WeightsPin) -> WeightsPin:
        """Add the traits to a pin of m3deploy 0.1, which has none. Its commit and its hashes stay."""
        if pin.traits or (self.offline and pin.origin.repo):
            return pin
        try:
            if folder := pin.origin.source or pin.origin.path:
                now = self._described(pin, folder)
            else:
                revision = pin.commit or pin.origin.revision or "master"
                now = from_hub(self.loaded, pin.origin, revision)
        except (PinError, Refusal) as error:
            # The pin holds without them.
            why = error.findings[0].message if isinstance(error, Refusal) else error
            self.say(f"Kept the pin of {pin.key} without its chat template's facts: {why}")
            return pin
        if not now.traits or any(now.files.get(name) != pin.files[name] for name in describing_files(pin)):
            return pin
        # What was locked as a chat model stays one.
        return replace(pin, config=now.config, traits=replace(now.traits, lacks_chat_template=False))

    def _folder(self, origin: WeightsOrigin, folder: str) -> WeightsPin:
        pin = self._read(origin, folder, {})
        if pin is None:
            raise _not_found(origin, folder)
        return pin

    def _folder_if_in_reach(self, origin: WeightsOrigin, folder: str) -> WeightsPin | None:
        """Pin a folder that every node has. A lock may be made far from them, as for a closed site."""
        try:
            if pin := self._read(origin, folder, {}):
                return pin
            why = "it is neither on this machine nor on a node"
        except Refusal as refusal:
            if any(finding.code in ("model-path", "corrupt-download") for finding in refusal.findings):
                raise
            why = refusal.findings[0].message
        self.say(f"{folder} is not pinned, so nothing checks its hashes: {why}. Lock again within its reach.")
        return None

    def _copy_of_one(self, origin: WeightsOrigin, folder: str, originals: list[WeightsPin]) -> WeightsPin:
        """Pin a folder as a copy of whichever earlier pin its content matches."""
        for original in originals[:-1]:
            with suppress(PinError):
                return self._copy(origin, folder, original, must_exist=True)
        return self._copy(origin, folder, originals[-1], must_exist=len(originals) > 1)

    def _copy(self, origin: WeightsOrigin, folder: str, original: WeightsPin, must_exist: bool) -> WeightsPin:
        """Pin a folder to a hub's hashes. If it cannot be found yet, staging is the first to compare them."""
        revision = original.commit or original.origin.revision or "master"
        copy_of = original.copy_of or f"{original.origin.repo}@{revision}"
        expected = {path: original.files[path] for path in needed(original.files, origin.include)}
        pin = self._read(origin, folder, {path: checksum for path, (_, checksum) in expected.items()})
        if pin is None and must_exist:
            raise _not_found(origin, folder)
        if pin is None:
            return WeightsPin(origin, None, expected, original.config, copy_of, original.traits)
        differences = [
            f"{path} {'has another hash' if path in pin.files else 'is missing'}"
            for path in expected
            if pin.files.get(path) != expected[path]
        ]
        if differences:
            message = f"{folder} differs from {copy_of}, which the lock pins: {summary(differences)}"
            fix = "Copy those files again. If these are other weights on purpose, add --new-weights."
            raise PinError("corrupt-download", message, fix, "source" if origin.source else "path")
        return replace(pin, copy_of=copy_of)

    def _read(self, origin: WeightsOrigin, folder: str, like: dict[str, str]) -> WeightsPin | None:
        found = self.disks.folder(folder, origin.role, list(origin.include), like)
        if found is None:
            return None
        files = {path: (size, checksum) for path, (size, checksum) in found.items()}
        require_usable(files, folder)
        return self._described(WeightsPin(origin, None, files), folder)

    def _described(self, pin: WeightsPin, folder: str) -> WeightsPin:
        contents = self.disks.contents(folder, describing_files(pin))
        if contents.keys() != set(describing_files(pin)):
            raise _not_found(pin.origin, folder)
        return described(pin, contents.__getitem__)

    def _archive(self, path: str) -> dict[str, ArchivedImage]:
        found = self.disks.archive(path)
        if found is None:
            message = f"{path} is neither on this machine nor on a node"
            raise PinError("image-not-found", message, "Check storage.image_archives.")
        return found

    def _image(self, role: str, reference: str, read_archive: ReadArchive) -> ImagePin:
        storage, kept = self.loaded.profile.storage, image_pin(self.loaded, reference)
        # Offline, an archive takes the place of a registry that the nodes will not reach either.
        if kept and (kept.is_id or not self.offline):
            return kept
        held = [(path, *image) for path in storage.image_archives for image in read_archive(path).items()]
        named = [entry for entry in held if _full_name(reference) in map(_full_name, entry[2]["tags"])]
        # An image that was pulled by its digest is saved without a name.
        nameless = [entry for entry in held if not entry[2]["tags"] and role == "engine"]
        if named or len(nameless) == 1:
            path, image_id, image = (named or nameless)[0]
            return ImagePin(reference, image_id, is_id=True, archive=path, architecture=image["architecture"])
        if kept:
            return kept
        if "@" in reference:
            return ImagePin(reference, reference.partition("@")[2])
        if self.offline:
            if loaded_image := self.disks.image_id(reference):
                return ImagePin(reference, loaded_image, is_id=True)
            tags = ", ".join(tag for _, _, image in held for tag in image["tags"])
            others = f"; the archives hold {tags}" if tags else ""
            fix = "List its `docker save` file in storage.image_archives."
            raise PinError("image-not-found", f"no archive and no node has {reference}{others}", fix)
        from orchestrator.pinning.registry import digest, login_for

        login = login_for(self.loaded, reference)
        return ImagePin(reference, digest(reference, login, self.loaded.profile.network.registries))


def from_hub(loaded: LoadedProfile, origin: WeightsOrigin, revision: str) -> WeightsPin:
    if origin.hub == "modelscope":
        from orchestrator.pinning.modelscope import pin
    else:
        from orchestrator.pinning.huggingface import pin
    return pin(origin, revision, checkpoints.endpoint(loaded), secrets.value(loaded, ("model", "token")))


def _not_found(origin: WeightsOrigin, folder: str) -> PinError:
    message = f"{folder} is neither on this machine nor on a node"
    return PinError("model-path", message, "Check the path.", "source" if origin.source else "path")


def _full_name(reference: str) -> str:
    name, tag = image_name_and_tag(reference)
    return f"{name.removeprefix('docker.io/').removeprefix('library/')}:{tag or 'latest'}"
