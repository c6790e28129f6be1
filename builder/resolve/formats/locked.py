"""What the lock formats have in common."""

import functools
import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder import files
from builder.errors import UsageError
from builder.model import Target, shipped_targets
from builder.model.architecture import ARCHITECTURES
from builder.model.indexes import NOWHERE, UPSTREAM
from builder.resolve import lines, own_projects
from builder.resolve.lines import Condition, GitRevision, Line, LockScope, Requirements, Selection
from builder.resolve.options import is_piwheels
from builder.resolve.releases import parse_spec
from builder.text import redact
from builder.upstream import SDIST_SUFFIXES
from builder.upstream.package_index import is_among

_EXTRA = re.compile(r"""\bextra\s*(==|!=)\s*["']([^"']*)["']""")
_marker = functools.lru_cache(4096)(Marker)


def holds(marker: str | None, target: Target, extras: Collection[str] = ()) -> bool:
    """Evaluate a marker with several extras on at once, as lock files mean it."""

    def settled(match: re.Match[str]) -> str:
        is_true = (canonicalize_name(match[2]) in extras) == (match[1] == "==")
        return f'os_name {"==" if is_true else "!="} "posix"'

    return not marker or target.applies(_marker(_EXTRA.sub(settled, marker)))


@dataclass(frozen=True)
class ListedFile:
    """One of the files that a lock lists for a release."""

    name: str
    hashes: Sequence[str]  # as `sha256:...`
    url: str | None = None

    @property
    def may_suit(self) -> bool:
        """Whether it is an sdist, or a wheel that some target may install."""
        marks = ("-any.whl", *(f"_{machine}." for machine in ARCHITECTURES))
        return not self.name.endswith(".whl") or any(mark in self.name for mark in marks)


class LockFile:
    """Gathers what a lock file asks for, and where each package is to come from."""

    def __init__(self, path: Path, scope: LockScope, selection: Selection) -> None:
        self.path, self.same_as_upstream = path, selection.same_as_upstream
        self.scope, self.found = scope, Requirements(scopes=[scope])


class LockedPackage:
    """One package of a lock file. Each method adds it as one kind of thing."""

    def __init__(self, lock: LockFile, name: str, condition: Condition) -> None:
        self._lock, self._found, self._path = lock, lock.found, lock.path
        self._name, self._origin = canonicalize_name(name), f"{lock.path}: {name}"
        self._condition = condition

    def as_release(self, version: object, listed: Sequence[ListedFile], index: str | None) -> None:
        """Add a release of an `index`, which is None if the lock does not say which."""
        usable = [file for file in listed if file.may_suit]
        places = [index] if index else [file.url for file in listed if file.url]
        if piwheels := next(filter(is_piwheels, places), None):
            if not is_among(piwheels, self._lock.same_as_upstream):
                host = urlsplit(piwheels).netloc.rpartition("@")[2]
                return self._refuse(
                    f"{self._origin} is locked to {redact(piwheels)}, "
                    "which has only its own wheels.",
                    f"Give --same-as-upstream {host} to build that version from upstream's sdist.",
                )
            index, usable = UPSTREAM, [file for file in usable if not file.name.endswith(".whl")]
        # With no index to ask, even a file for another system shows whose project this is.
        linked = [] if index == UPSTREAM else usable or ([] if index else listed[:1])
        links = (
            f"{file.url}#{min(file.hashes, default='').replace(':', '=')}"
            for file in linked
            if file.url
        )
        self._pin(index, tuple(links))
        hashes = _known(digest for file in listed for digest in file.hashes)
        if not usable and (piwheels or not self._lock.scope.lists_every_file):
            hashes = frozenset()
        is_local = any(file.url and file.url.startswith("file:") for file in usable)
        if not (hashes or is_local) and any(map(self._condition, shipped_targets().values())):
            self._found.warnings.append(
                f"{self._path} has no hash of a file of {self._name} {version} for "
                f"{' or '.join(ARCHITECTURES)}, so that release is taken unchecked."
            )
        requirement = self._requirement(f"=={version}")
        self._found.lines.append(
            Line(requirement, self._origin, hashes, self._condition, locked=True)
        )

    def _pin(self, index: str | None, links: tuple[str, ...] = ()) -> None:
        pin = lines.Pin(self._name, str(self._path), self._condition, index, links, locked=True)
        self._found.pins.append(pin)

    def as_folder(self, text: str, extras: frozenset[str] = frozenset()) -> None:
        """The folder need not exist yet, since the package may not be wanted."""
        self._as_project((self._path.parent / text).resolve(), extras)

    def as_git(self, url: str, commit: str, subdirectory: str | None) -> None:
        self._as_project(own_projects.git_revision(url, commit, subdirectory))

    def as_file(self, version: object, text: str, hashes: Iterable[str]) -> None:
        path = self._path.parent / text
        if not (text.lower().endswith(SDIST_SUFFIXES) and path.is_file()):
            return self.as_unusable(f"{text}, which is not an sdist on this machine")
        if (known := _known(hashes)) and not files.has_hash(path, known):
            raise UsageError(f"{path} does not have the hash in {self._path}.", "Lock again.")
        self._found.supplied_sdists.append(path)
        self._bar_namesake()
        requirement = self._requirement(f"=={version}" if version else "")
        self._found.lines.append(
            Line(requirement, self._origin, condition=self._condition, locked=True)
        )

    def as_unusable(self, source: str) -> None:
        self._refuse(
            f"{self._origin} comes from {source}.",
            "Lock it from an index, a git repository, a folder or a local sdist.",
        )

    def _refuse(self, detail: str, remedy: str) -> None:
        """Refuse the package, but only for a target that wants it."""

        def refuse(target: Target) -> bool:
            if self._condition(target):
                raise UsageError(detail, remedy)
            return False

        self._found.lines.append(Line(self._requirement(), self._origin, condition=refuse))

    def _requirement(self, specifier: str = "") -> Requirement:
        try:
            return parse_spec(self._name + specifier)
        except UsageError as error:
            raise UsageError(f"{self._path}: {error.message}", "Regenerate it.") from None

    def _as_project(self, place: Path | GitRevision, extras: frozenset[str] = frozenset()) -> None:
        project = lines.OwnProject(
            place, self._origin, self._name, extras, self._condition, self._lock.scope
        )
        self._found.projects.append(project)
        self._bar_namesake()

    def _bar_namesake(self) -> None:
        """For a command that does not supply the package itself, such as the daemon."""
        self._pin(NOWHERE)


def _known(hashes: Iterable[str]) -> frozenset[str]:
    lowered = (text.lower() for text in hashes)
    return frozenset(
        text for text in lowered if text.partition(":")[0] in hashlib.algorithms_guaranteed
    )
