"""Lists the files of a project's folder by git's rules, and names what cannot be taken along."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from builder import files
from builder.config import Settings
from builder.errors import UsageError
from builder.upstream.git import GitFailed, git_environment, run_git
from builder.wheelhouse.folder import MANIFEST

# A folder with one of these was made by a tool, whether or not git is told to ignore it.
_GENERATED = ("pyvenv.cfg", "CACHEDIR.TAG", MANIFEST)
_SUBMODULE = b"160000"
_LFS_POINTER, _MAX_POINTER = b"version https://git-lfs.", 1024


class Git:
    """Runs git on the user's own files."""

    def __init__(self, settings: Settings) -> None:
        self._environment = git_environment(settings)

    def __call__(self, place: Path, *arguments: str, given: bytes = b"") -> bytes:
        try:
            return run_git(["-C", str(place), *arguments], self._environment, given)
        except GitFailed as error:
            raise UsageError(f"git cannot read {place}: {error}", "Mend that.") from None

    def top_of(self, folder: Path) -> Path | None:
        """Find the root of the repository that a folder is in, if it is in one."""
        if not any((place / ".git").exists() for place in (folder, *folder.parents)):
            return None
        return Path(os.fsdecode(self(folder, "rev-parse", "--show-toplevel")[:-1]))


class ProjectFiles:
    """The files below `root` that git tracks or would add, apart from tools' output."""

    def __init__(self, root: Path, scratch: Path, settings: Settings) -> None:
        self._root, self._scratch, self._git = root, scratch, Git(settings)
        self._ours = (settings.data_dir.resolve(), settings.cache_dir.resolve())
        self._is_generated = functools.cache(self._is_generated_folder)
        self.unusable: dict[Path, str] = {}  # each with what it is, and what to do
        listed = set(self._below(root, self._options()))
        self.paths = sorted(path for path in listed if self._can_pack(path, listed))

    def _options(self) -> list[str]:
        """Say how git is to see the root, if not as a part of the repository that it is in."""
        top = self._git.top_of(self._root)
        if top and (top == self._root or self._git(self._root, "ls-files", "--", ".")):
            return []
        rules = self._rules_from_above(top) if top else []
        if rules is None:
            return []
        # An empty repository, so that git applies the folder's own .gitignore files.
        empty = self._scratch / "empty"
        self._git(self._root, "init", "--quiet", "--bare", "--template=", str(empty))
        files.write(empty / "info/exclude", "\n".join(rules))
        return [f"--git-dir={empty}", "--work-tree=."]

    def _rules_from_above(self, top: Path) -> list[str] | None:
        """List the repository's rules, but for the one that ignores the root. None if none does."""
        inner = self._root.relative_to(top)
        try:
            said = self._git(top, "check-ignore", "-z", "-v", "--stdin", given=bytes(inner) + b"\0")
        except UsageError:  # that is how it says no
            return None
        ignoring = os.fsdecode(said.split(b"\0")[2])
        if ignoring.startswith("!"):
            return None
        listings = (top / place / ".gitignore" for place in reversed(inner.parents))
        lines = (
            one for path in listings if path.is_file() for one in files.read_text(path).split("\n")
        )
        # A rule with a slash inside it is about another place.
        return [one for one in lines if one != ignoring and "/" not in one.removeprefix("**/")[:-1]]

    def _below(self, place: Path, options: Sequence[str] = ()) -> Iterator[Path]:
        """List one repository's files, and those of the submodules and clones in it."""
        for entry in self._git(place, *options, "ls-files", "-z", "--stage").split(b"\0")[:-1]:
            path = place / os.fsdecode(entry.partition(b"\t")[2])
            if not entry.startswith(_SUBMODULE):
                yield path
            elif (path / ".git").exists():
                yield from self._below(path)
            else:
                self.unusable[path] = (
                    "is a submodule that was never fetched. "
                    "Run `git submodule update --init --recursive`"
                )
        others = self._git(place, *options, "ls-files", "-z", "--others", "--exclude-standard")
        for name in others.split(b"\0")[:-1]:
            path = place / os.fsdecode(name)
            if not self._is_generated(path if path.is_dir() else path.parent):
                yield from self._below(path) if name.endswith(b"/") else [path]

    def _is_generated_folder(self, place: Path) -> bool:
        return place != self._root and (
            place.name.endswith(("__pycache__", ".egg-info"))
            or place in self._ours
            or any((place / name).exists() for name in _GENERATED)
            or self._is_generated(place.parent)
        )

    def _can_pack(self, path: Path, listed: set[Path]) -> bool:
        """Leave out what is deleted or special, and note what would be of no use in the sandbox."""
        if not path.exists():
            return path.is_symlink() and Path(os.path.realpath(path)).is_relative_to(self._root)
        if path.is_symlink():
            end = path.resolve()
            if end in listed or (end.is_dir() and end.is_relative_to(self._root)):
                return True
            self.unusable[path] = (
                "is a link to something that is ignored, or outside the project's repository. "
                "Put a copy in its place"
            )
            return False
        if not path.is_file():
            return False
        if path.stat().st_size < _MAX_POINTER and path.read_bytes().startswith(_LFS_POINTER):
            self.unusable[path] = "is a git-lfs pointer. Run `git lfs pull`"
        return True

    def is_dispensable(self, path: Path) -> bool:
        """Whether the project marks a path, or a folder above it, as no part of its releases."""
        places = [one for one in (path, *path.parents) if one.is_relative_to(self._root)][:-1]
        for place in places:
            if self._git.top_of(place.parent):
                said = self._git(
                    place.parent, "check-attr", "export-ignore", "--", f"./{place.name}"
                )
                if said.rstrip().endswith(b": set"):
                    return True
        return False
