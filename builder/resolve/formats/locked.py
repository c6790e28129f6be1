"""What the lock formats have in common."""

import functools
import hashlib
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder import files
from builder.errors import UsageError
from builder.model.target import Target
from builder.resolve import own_projects
from builder.resolve.lines import Condition, GitRevision, Line, OwnProject, Requirements
from builder.resolve.releases import parse_spec
from builder.upstream.pages import SDIST_SUFFIXES

_EXTRA = re.compile(r"""\bextra\s*(==|!=)\s*["']([^"']*)["']""")
_marker = functools.lru_cache(4096)(Marker)


def holds(marker: str | None, target: Target, extras: Collection[str] = ()) -> bool:
    """Evaluate a marker with several extras on at once, as lock files mean it."""

    def settled(match: re.Match[str]) -> str:
        is_true = (canonicalize_name(match[2]) in extras) == (match[1] == "==")
        return f'os_name {"==" if is_true else "!="} "posix"'

    return not marker or target.applies(_marker(_EXTRA.sub(settled, marker)))


class LockedPackage:
    """One package of a lock file. Each method adds it to `found` as one kind of thing."""

    def __init__(self, found: Requirements, path: Path, name: str, condition: Condition) -> None:
        self._found, self._path, self._condition = found, path, condition
        self._name, self._origin = canonicalize_name(name), f"{path}: {name}"

    def as_release(self, version: object, hashes: Iterable[str]) -> None:
        requirement = self._requirement(f"=={version}")
        self._found.lines.append(Line(requirement, self._origin, _known(hashes), self._condition))

    def as_folder(self, text: str, extras: frozenset[str] = frozenset()) -> None:
        """The folder need not exist yet, since the package may not be wanted."""
        self._as_project((self._path.parent / text).resolve(), extras)

    def as_git(self, url: str, commit: str, subdirectory: str | None) -> None:
        self._as_project(own_projects.git_revision(url, commit, subdirectory))

    def as_file(self, text: str, hashes: Iterable[str]) -> None:
        path = self._path.parent / text
        if not (text.lower().endswith(SDIST_SUFFIXES) and path.is_file()):
            return self.as_unusable(f"{text}, which is not an sdist on this machine")
        if (known := _known(hashes)) and not files.has_hash(path, known):
            raise UsageError(f"{path} does not have the hash in {self._path}.", "Lock again.")
        self._found.sdists.append(path)

    def as_unusable(self, source: str) -> None:
        """Refuse the package, but only for a target that wants it."""

        def refuse(target: Target) -> bool:
            if self._condition(target):
                raise UsageError(
                    f"{self._origin} comes from {source}.",
                    "Lock it from an index, a git repository, a folder or a local sdist.",
                )
            return False

        self._found.lines.append(Line(self._requirement(), self._origin, condition=refuse))

    def _requirement(self, specifier: str = "") -> Requirement:
        try:
            return parse_spec(self._name + specifier)
        except UsageError as error:
            raise UsageError(f"{self._path}: {error.message}", "Regenerate it.") from None

    def _as_project(self, place: Path | GitRevision, extras: frozenset[str] = frozenset()) -> None:
        project = OwnProject(place, self._origin, self._name, extras, self._condition)
        self._found.projects.append(project)


def _known(hashes: Iterable[str]) -> frozenset[str]:
    lowered = (text.lower() for text in hashes)
    return frozenset(
        text for text in lowered if text.partition(":")[0] in hashlib.algorithms_guaranteed
    )
