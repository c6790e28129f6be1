"""What a person's arguments and files ask for, whichever format they are in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.errors import UsageError
from builder.model import Indexes, Target
from builder.resolve.dependency import Dependency
from builder.resolve.releases import Prereleases

MAX_REQUIREMENTS = 5000
COMMAND_LINE = "the command line"
Condition = Callable[[Target], bool]


@dataclass(frozen=True)
class Line:
    """One requirement, and where it was written."""

    requirement: Requirement
    origin: str  # the file and line, or the command line
    hashes: frozenset[str] = frozenset()
    condition: Condition | None = None  # a lock file's, in place of a marker
    locked: bool = False  # a lock file has all that it needs, so its requirements are not followed

    def applies_to(self, target: Target) -> bool:
        if self.condition:
            return self.condition(target)
        return target.applies(self.requirement.marker)

    def as_dependency(self) -> Dependency:
        asker = f"{Dependency.of(self.requirement)} ({self.origin})"
        return Dependency.of(self.requirement, (asker,), self.hashes)


@dataclass(frozen=True)
class GitRevision:
    url: str
    revision: str | None = None  # a commit, tag or branch; None for the default branch
    subdirectory: str = ""


@dataclass(frozen=True)
class OwnProject:
    """A project that has no sdist yet: a folder, or a revision of a git repository."""

    place: Path | GitRevision
    origin: str
    name: str | None = None  # if the line gives one
    extras: frozenset[str] = frozenset()
    condition: Condition = lambda target: True
    lock: "LockScope | None" = None  # the lock file that lists it
    only_if_needed: bool = False  # it is where another project says that a requirement comes from


@dataclass(frozen=True)
class Pin:
    """The only index, or the only files, that a project may come from where a condition holds."""

    name: str
    origin: str
    condition: Condition
    index: str | None = None
    links: tuple[str, ...] = ()
    locked: bool = False  # a lock file says so


@dataclass(frozen=True)
class Selection:
    """The extras and dependency groups to take from a project's files."""

    extras: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    default_groups: bool = True
    same_as_upstream: tuple[str, ...] = ()  # as in the settings

    def groups_with(self, defaults: Iterable[str]) -> frozenset[str]:
        return self.groups | (normalised(defaults) if self.default_groups else frozenset())


@dataclass(frozen=True)
class LockScope:
    """What a lock file was resolved for: its systems, and the projects that it knows of."""

    path: Path
    requires_python: str
    names: frozenset[str]
    command: str  # that locks again
    environments: tuple[Marker, ...] = ()
    lists_every_file: bool = True  # `pip lock` lists only the wheel for the machine that it ran on
    accepts: Callable[[Target, str], bool] = Target.accepts  # Poetry has a syntax of its own
    required: tuple[Requirement, ...] = ()  # by its project, if the lock itself does not state that

    def check(self, target: Target) -> None:
        """Raise UsageError if the lock leaves this target out."""
        if not self.accepts(target, self.requires_python):
            raise UsageError(
                f"{self.path} is for Python {self.requires_python}, "
                f"and {target.name} has {target.python_version}.",
                "Choose another Python with --python, or lock again for this one.",
            )
        if self.environments and not any(map(target.applies, self.environments)):
            listed = " or ".join(map(str, self.environments[:4]))
            raise UsageError(
                f"{self.path} is only for {listed}, which leaves out {target.name}.",
                f"Lock again, for Linux on {target.architecture.machine} and Python "
                f"{target.python_short} too.",
            )
        needed = (one.name for one in self.required if target.applies(one.marker))
        self.check_requirements("the project beside it", needed)

    def check_requirements(self, project: str, required: Iterable[str]) -> None:
        """Raise UsageError if one of the user's projects needs what the lock has not heard of."""
        if unknown := normalised(required) - self.names:
            raise stale(self.path, f"{project} now requires {min(unknown)}", self.command)


def stale(lock: Path, reason: str, command: str) -> UsageError:
    return UsageError(f"{lock} is out of date: {reason}.", f"Lock again with `{command}`.")


@dataclass
class Requirements:
    lines: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    sdists: list[Path] = field(default_factory=list)
    supplied_sdists: list[Path] = field(default_factory=list)  # built only if a line asks
    projects: list[OwnProject] = field(default_factory=list)
    scopes: list[LockScope] = field(default_factory=list)
    indexes: Indexes = field(default_factory=Indexes)  # for all projects; see sources.indexes_for
    pins: list[Pin] = field(default_factory=list)
    # Names that a project takes from a place of its own. Upstream's count only if a line asks.
    barred: set[str] = field(default_factory=set)
    prereleases: Prereleases = field(default_factory=Prereleases)
    # All that the files have, whether or not it was selected.
    known_extras: set[str] = field(default_factory=set)
    known_groups: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)

    def add(self, other: "Requirements", *, as_constraints: bool = False) -> None:
        """Take in what a file has. As constraints, its own projects and sdists limit nothing."""
        if as_constraints:
            self.constraints += other.lines
        else:
            self.lines += other.lines
            self.sdists += other.sdists
            self.supplied_sdists += other.supplied_sdists
            self.projects += other.projects
        self.scopes += other.scopes
        self.pins += other.pins
        self.barred |= other.barred
        if other.indexes.model_fields_set:
            self.indexes = self.indexes.merge(other.indexes)
        self.known_extras |= other.known_extras
        self.known_groups |= other.known_groups
        self.warnings += other.warnings
        if len(self.lines) + len(self.constraints) + len(self.projects) > MAX_REQUIREMENTS:
            raise UsageError(f"There are more than {MAX_REQUIREMENTS:,} requirements.")

    def check_selection(self, selection: Selection) -> None:
        """Raise UsageError for an extra or a group that no file has."""
        for kind, chosen, known in (
            ("extra", selection.extras, self.known_extras),
            ("group", selection.groups, self.known_groups),
        ):
            if unknown := chosen - known:
                remedy = f"Choose from {', '.join(sorted(known))}."
                if not known:
                    remedy = f"--{kind} is for a lock file or a pyproject.toml, given with -r."
                raise UsageError(f"No file that was read has the {kind} {min(unknown)}.", remedy)


def normalised(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(canonicalize_name, names))
