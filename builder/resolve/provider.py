"""The resolvelib provider for a target, for build and runtime requirements alike."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import resolvelib
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.errors import Refusal
from builder.model.target import ARCH, Target
from builder.resolve import releases
from builder.resolve.metadata import Metadata
from builder.threads import in_parallel
from builder.upstream.index import PackageIndex
from builder.upstream.pages import File

MAX_ROUNDS = 20_000
Key = tuple[str, frozenset[str]]


@dataclass(frozen=True)
class Dependency:
    """A requirement that applies to the target, and who asks for it."""

    name: str
    specifier: SpecifierSet
    extras: frozenset[str] = frozenset()
    chain: tuple[str, ...] = ()  # who asks, starting from the user's own line
    hashes: frozenset[str] = frozenset()  # as `sha256:...`; when given, only these files count
    by_url: bool = False

    @classmethod
    def of(
        cls, requirement: Requirement, chain: tuple[str, ...] = (), hashes: Iterable[str] = ()
    ) -> "Dependency":
        return cls(
            canonicalize_name(requirement.name),
            requirement.specifier,
            frozenset(map(canonicalize_name, requirement.extras)),
            chain,
            frozenset(hashes),
            requirement.url is not None,
        )

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return f"{self.name}{extras}{self.specifier}"

    @property
    def trail(self) -> str:
        return " -> ".join([*self.chain, str(self)])


@dataclass(frozen=True)
class Candidate:
    """One version that could satisfy a dependency."""

    name: str
    version: Version
    file: File | None  # upstream's wheel, else the sdist; None where Debian's program stands in
    extras: frozenset[str] = frozenset()
    need: Dependency | None = field(default=None, compare=False)  # the nearest reason to have it


class Unresolvable(Exception):
    def __init__(self, needs: Sequence[Dependency], reason: str) -> None:
        super().__init__(reason)
        self.needs, self.reason = needs, reason


class Provider(resolvelib.AbstractProvider[Dependency, Candidate, Key]):
    def __init__(
        self,
        index: PackageIndex,
        target: Target,
        metadata: Callable[[File], Metadata],
        *,
        constraints: Iterable[Dependency] = (),
        as_of: datetime | None = None,
        stand_ins: Mapping[str, Callable[[], Version]] | None = None,
        wheels_only: bool = False,
    ) -> None:
        self.index, self.target, self.as_of = index, target, as_of
        self.constraints = list(constraints)
        self.stand_ins, self.wheels_only = stand_ins or {}, wheels_only
        self._read_metadata = metadata
        self._metadata: dict[File, Metadata | None] = {}
        self._usable: dict[str, list[File]] = {}
        self._roots: list[Dependency] = []

    def resolve(self, roots: Sequence[Dependency]) -> list[Candidate]:
        """Choose a version of each root and of all that it needs. Raises Unresolvable."""
        self._roots = list(roots)
        in_parallel(self._files, {need.name for need in roots})
        # Pages alone show what can never be had, before any file is downloaded.
        for need in roots:
            if not self._options([need]):
                raise self._unresolvable([need])
        self._prefetch(roots)
        try:
            resolver = resolvelib.Resolver(
                self, resolvelib.BaseReporter[Dependency, Candidate, Key]()
            )
            chosen = resolver.resolve(roots, max_rounds=MAX_ROUNDS).mapping.values()
        except resolvelib.ResolutionImpossible as error:
            raise self._unresolvable([cause.requirement for cause in error.causes]) from None
        except resolvelib.ResolutionTooDeep:
            reason = f"no answer within {MAX_ROUNDS:,} steps; pin some versions"
            raise Unresolvable(roots, reason) from None
        return sorted((one for one in chosen if not one.extras), key=lambda one: one.name)

    def metadata(self, file: File) -> Metadata | None:
        """Read what a file needs. None for one that cannot be used after all."""
        if file not in self._metadata:
            try:
                found = self._read_metadata(file)
                fits = self.target.accepts(found.requires_python)
                self._metadata[file] = found if fits else None
            except Refusal:
                # A bad sdist stays a candidate, so that its build says what is wrong with it.
                self._metadata[file] = Metadata() if file.is_sdist else None
        return self._metadata[file]

    def _prefetch(self, needs: Iterable[Dependency]) -> None:
        def fetch(need: Dependency) -> None:
            for option in self._options([need, *self._roots_for(need.name)])[:1]:
                if option.file and not option.file.is_sdist:
                    self.metadata(option.file)

        in_parallel(fetch, {need.name: need for need in needs}.values())

    def _roots_for(self, name: str) -> list[Dependency]:
        return [need for need in self._roots if need.name == name]

    def _files(self, name: str) -> list[File]:
        if name not in self._usable:
            listed = self.index.project(name).files
            self._usable[name] = [file for file in listed if releases.usable(file, self.target)]
        return self._usable[name]

    def _may_supply(self, need: Dependency) -> bool:
        """An address in metadata is never followed, but the user may supply that project."""
        return not need.by_url or any(file.name == need.name for file in self.index.local)

    def _options(self, needs: Sequence[Dependency]) -> list[Candidate]:
        """List the candidates, best first. The version is chosen before wheel or sdist."""
        name, extras = needs[0].name, needs[0].extras
        nearest = min(needs, key=lambda need: len(need.chain))
        if not all(map(self._may_supply, needs)):
            return []
        limits = [*needs, *(need for need in self.constraints if need.name == name)]
        specifier = SpecifierSet(",".join(str(need.specifier) for need in limits))
        files = self._files(name)
        for allowed in {need.hashes for need in limits if need.hashes}:
            matching = (f for f in files if specifier.contains(f.version, prereleases=True))
            files = [file for file in matching if self.index.has_hash(file, allowed)]
        if self.wheels_only or name in self.stand_ins:
            files = [file for file in files if not file.is_sdist]

        def candidates(as_of: datetime | None) -> list[Candidate]:
            found = releases.eligible(files, specifier, as_of)
            best = (releases.best_wheel(f, self.target) or releases.best_sdist(f) for f in found)
            return [Candidate(name, file.version, file, extras, nearest) for file in best if file]

        options = candidates(self.as_of)
        if options or name not in self.stand_ins:
            return options
        debian = Candidate(name, self.stand_ins[name](), None, extras, nearest)
        later = [] if specifier.contains(debian.version) else candidates(None)[::-1]
        return [*later, debian]

    def _unresolvable(self, needs: Sequence[Dependency]) -> Unresolvable:
        needs = list(dict.fromkeys(needs))
        lone = next((need for need in needs if not self._options([need])), None)
        if lone is None and len(needs) > 1:
            listed = "; ".join(need.trail for need in needs[:6])
            return Unresolvable(needs, f"these requirements conflict: {listed}")
        need = lone or needs[0]
        return Unresolvable([need], f"{need.trail}: {self._why_not(need)}")

    def _why_not(self, need: Dependency) -> str:
        project, target = self.index.project(need.name), self.target
        matching = [f for f in project.files if need.specifier.contains(f.version, True)]
        if not self._may_supply(need):
            return "it is asked for by URL, which is followed only if you list that URL yourself"
        if project.quarantined:
            return f"upstream has put {need.name} in quarantine"
        if not matching:
            if project.files:
                near = releases.nearest({f.version for f in project.files}, need.specifier)
                return f"no release matches (nearest: {', '.join(map(str, near))})"
            return f"there is no project named {need.name}"
        if not any(target.accepts(f.requires_python) for f in matching):
            return f"no matching release supports Python {target.python_short}"
        if not any(releases.usable(file, target) for file in matching):
            return f"it has no sdist, and no wheel for {ARCH.machine} on {target.name}"
        limits = [one for one in self.constraints if one.name == need.name]
        if any(one.hashes for one in (need, *limits)):
            return "no file that the target can use has one of the given hashes"
        if limits:
            return f"it conflicts with the constraint {'; '.join(one.trail for one in limits)}"
        return (
            f"every matching release is yanked, unreadable or not for Python {target.python_short}"
        )

    def identify(self, requirement_or_candidate: Dependency | Candidate) -> Key:
        return requirement_or_candidate.name, requirement_or_candidate.extras

    def get_preference(
        self,
        identifier: Key,
        resolutions: Mapping[Key, Candidate],
        candidates: Mapping[Key, Iterator[Candidate]],
        information: Mapping[Key, Iterator[Any]],
        backtrack_causes: Sequence[Any],
    ) -> Any:
        """Order the projects roughly as pip does, so that the same versions come out."""
        name, extras = identifier
        needs: list[Dependency] = [item.requirement for item in information[identifier]]
        operators = {one.operator for need in needs for one in need.specifier}
        roots = [need.name for need in self._roots]
        return (
            all(cause.requirement.name != name for cause in backtrack_causes),
            not any(releases.is_pin(need.specifier) for need in needs),
            operators.isdisjoint({"<", "<=", "~=", "=="}),
            roots.index(name) if name in roots else len(roots),
            not operators,
            name,
            sorted(extras),
        )

    def find_matches(
        self,
        identifier: Key,
        requirements: Mapping[Key, Iterator[Dependency]],
        incompatibilities: Mapping[Key, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        name, extras = identifier
        needs = list(requirements[identifier])
        if extras and (name, frozenset()) in requirements:
            needs += requirements[name, frozenset()]
        rejected = set(incompatibilities[identifier])
        hashed = (need for need in self._roots_for(name) if need.hashes)
        options = self._options([*needs, *hashed])
        return lambda: (
            one
            for one in options
            if one not in rejected and (one.file is None or self.metadata(one.file))
        )

    def is_satisfied_by(self, requirement: Dependency, candidate: Candidate) -> bool:
        fits = requirement.specifier.contains(candidate.version, prereleases=True)
        return (fits or candidate.file is None) and self._may_supply(requirement)

    def get_dependencies(self, candidate: Candidate) -> list[Dependency]:
        metadata = self.metadata(candidate.file) if candidate.file else None
        if metadata is None:
            return []
        asker = candidate.need.chain if candidate.need else ()
        chain = (*asker, f"{candidate.name} {candidate.version}")
        needs = [
            Dependency.of(requirement, chain)
            for requirement in metadata.requires
            if any(
                self.target.applies(requirement.marker, extra)
                for extra in itertools.chain([""], candidate.extras)
            )
        ]
        self._prefetch(need for need in needs if need.name not in self._usable)
        if candidate.extras:
            needs.insert(
                0, Dependency(candidate.name, SpecifierSet(f"=={candidate.version}"), chain=asker)
            )
        return needs
