"""Files as they were at a commit."""

import os
import subprocess
from pathlib import Path

from orchestrator.findings import Finding, Refusal
from orchestrator.profile.layers import read_disk


class Commit:
    def __init__(self, ref: str, near: Path) -> None:
        """`near` is a folder of the repository."""
        # The folder may have been deleted since.
        self.root = next(folder for folder in (near, *near.absolute().parents) if folder.is_dir())
        top = self._git("rev-parse", "--show-toplevel")
        if top.returncode:
            fix = "Run this in a checkout, or compare two files: `m3deploy diff OLD NEW`."
            raise _refusal(f"git cannot read {near.resolve()}", fix, top)
        self.root = Path(os.fsdecode(top.stdout.removesuffix(b"\n")))
        found = self._git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        if found.returncode:
            fix = (
                "Check the name. In a pipeline, a shallow clone lacks it: set fetch-depth or GIT_DEPTH to 0."
            )
            raise _refusal(f"{ref} is not a commit of this repository", fix, found)
        self.id = found.stdout.decode().strip()

    def read(self, path: Path) -> bytes:
        """Read a file as of the revision. One outside the repository is read as it is now."""
        inside = self.relative(path)
        if inside is None:
            return read_disk(path)
        request = os.fsencode(f"{self.id}:{inside}\n")
        answer = self._git("cat-file", "--batch=%(objecttype)", "--follow-symlinks", text=request)
        kind, _, content = answer.stdout.partition(b"\n")
        if kind == b"blob":
            return content[:-1]
        if kind.startswith(b"symlink "):
            return read_disk(self.root / os.fsdecode(content[:-1]))
        if answer.returncode:
            raise _refusal(f"git cannot read {path}", "Fetch that commit in full.", answer)
        raise FileNotFoundError(2, f"commit {self.id[:12]} has no such file")

    def relative(self, path: Path) -> str | None:
        """A path within the repository. Links inside it are left for git to follow, as they were then."""
        absolute = Path(os.path.abspath(path))
        for folder in reversed(absolute.parents):
            if folder.resolve().is_relative_to(self.root):
                return (folder.resolve() / absolute.relative_to(folder)).relative_to(self.root).as_posix()
        return None

    def is_edited(self) -> bool:
        return self._git("diff", "--quiet", "--no-ext-diff", self.id, "--").returncode != 0

    def renames(self) -> dict[Path, Path]:
        """Each file that has another name now, with that name."""
        listing = self._git("diff", "-z", "--name-status", "--find-renames", "--diff-filter=R", self.id, "--")
        words = os.fsdecode(listing.stdout).split("\0")
        return {self.root / then: self.root / now for then, now in zip(words[1::3], words[2::3], strict=True)}

    def export(self, paths: list[Path], folder: Path) -> None:
        """Write these files and folders under `folder`, each at its place in the repository."""
        names = [name for path in paths if (name := self.relative(path))]
        listing = self._git("--literal-pathspecs", "ls-tree", "-rz", "--name-only", self.id, "--", *names)
        for name in map(os.fsdecode, filter(None, listing.stdout.split(b"\0"))):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(self.read(self.root / name))

    def _git(self, *arguments: str, text: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        try:
            return subprocess.run(["git", "-C", self.root, *arguments], input=text, capture_output=True)
        except OSError as error:
            fix = "Install git, or compare two files: `m3deploy diff OLD NEW`."
            raise Refusal(Finding("git", f"cannot run git: {error.strerror}", fix)) from None


def checked_out(path: Path) -> str | None:
    """The commit that a file's checkout is at, with "-dirty" after edits. None if git does not track it."""
    try:
        commit = Commit("HEAD", path.parent)
        commit.read(path)
    except (Refusal, OSError):
        return None
    return None if commit.relative(path) is None else commit.id + ("-dirty" if commit.is_edited() else "")


def _refusal(message: str, fix: str, done: "subprocess.CompletedProcess[bytes]") -> Refusal:
    return Refusal(Finding("git", message, fix, detail=done.stderr.decode(errors="replace").strip() or None))
