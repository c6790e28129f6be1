"""The resolvelib provider for a target, for build and runtime requirements alike."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import resolvelib
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from builder.errors import Refusal
from builder.model import Target
from builder.resolve import releases
from builder.resolve.dependency import Candidate, Dependency
from builder.resolve.metadata import Metadata
from builder.threads import in_parallel
from builder.upstream import File, PackageIndex

MAX_ROUNDS = 20_000
Key = tuple[str, frozenset[str]]
Adjust = Callable[["Provider", Candidate, list[Dependency]], list[Dependency]]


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
        prereleases: releases.Prereleases | None = None,
        other_systems: Sequence[Target] = (),
        from_debian: Mapping[str, Callable[[], Version]] | None = None,
        given: File | None = None,
        preferred: Collection[str] = (),
        admits_sdist: Callable[[File], bool] = lambda file: True,
        adjust: Adjust = lambda provider, candidate, needs: needs,
    ) -> None:
        """A requirement counts if its marker holds for the target or any of `other_systems`.

        `from_debian` gives the version of each program that Debian supplies where no wheel does.
        `given` is the only file of its project, and the `preferred` file names come before others.
        `adjust` may change what a candidate requires.
        """
        self.index, self.target, self.as_of = index, target, as_of
        self.constraints = _by_name(constraints)
        self.prereleases = prereleases or releases.Prereleases()
        self._systems, self._from_debian = [target, *other_systems], from_debian or {}
        self._preferred, self._admits_sdist, self._adjust = set(preferred), admits_sdist, adjust
        self._read_metadata = metadata
        self._metadata: dict[File, Metadata | None] = {}
        self._usable: dict[str, list[File]] = {given.name: [given]} if given else {}
        self._roots: dict[str, list[Dependency]] = {}
        self._ranks: dict[str, int] = {}  # the order in which the roots were given

    def resolve(self, roots: Sequence[Dependency]) -> list[Candidate]:
        """Choose a version of each root and of all that it needs. Raises Unresolvable."""
        self._roots = _by_name(roots)
        self._ranks = {name: rank for rank, name in enumerate(self._roots)}
        in_parallel(self.files, {need.name for need in roots})
        # Pages alone show what can never be had, before any file is downloaded.
        for need in roots:
            if not self.options([need]):
                raise self._unresolvable([need])
        self._prefetch(roots)
        settled, still_open = self._settle_pins()
        try:
            resolver = resolvelib.Resolver(self, resolvelib.BaseReporter[Any, Any, Key]())
            chosen = resolver.resolve(still_open, max_rounds=MAX_ROUNDS).mapping.values()
        except resolvelib.ResolutionImpossible as error:
            raise self._unresolvable([cause.requirement for cause in error.causes]) from None
        except resolvelib.ResolutionTooDeep:
            reason = f"no answer within {MAX_ROUNDS:,} steps; pin some versions"
            raise Unresolvable(roots, reason) from None
        found = {one.name: one for one in chosen if not one.extras} | settled
        return [found[name] for name in sorted(found)]

    def _settle_pins(self) -> tuple[dict[str, Candidate], list[Dependency]]:
        """Choose each root that has no choice, since the resolver's time grows with their square.

        Returns those, and the needs that are still open.
        """
        settled = {}
        for name, needs in self._roots.items():
            is_pinned = any(releases.is_pin(need.specifier) for need in needs)
            viable = list(filter(self._is_usable, self.options(needs))) if is_pinned else []
            if len(viable) == 1:
                settled[name] = viable[0].with_extras(frozenset(), viable[0].need)
        pending = [need for needs in self._roots.values() for need in needs]
        still_open, expanded = [], set()
        for need in pending:  # which grows, nearest needs first
            chosen = settled.get(need.name)
            if chosen is None:
                still_open.append(need)
            elif not self.is_satisfied_by(need, chosen):
                raise self._unresolvable([*self._roots[need.name], need])
            elif (need.name, need.extras) not in expanded:
                expanded.add((need.name, need.extras))
                pending += self.get_dependencies(chosen.with_extras(need.extras, need))
        return settled, still_open

    def _is_usable(self, candidate: Candidate) -> bool:
        return candidate.file is None or self.metadata(candidate.file) is not None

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
            for option in self.options([need, *self._roots.get(need.name, ())])[:1]:
                if option.file and not option.file.is_sdist:
                    self.metadata(option.file)

        in_parallel(fetch, {need.name: need for need in needs}.values())

    def files(self, name: str) -> list[File]:
        """List the files that the target can use. Of a release with a preferred one, just that."""
        if name not in self._usable:
            listed = [f for f in self.index.project(name).files if releases.usable(f, self.target)]
            settled = {file.version for file in listed if file.filename in self._preferred}
            self._usable[name] = [
                f for f in listed if f.version not in settled or f.filename in self._preferred
            ]
        return self._usable[name]

    def _may_supply(self, need: Dependency) -> bool:
        """An address in metadata is never followed, but the user may supply that project."""
        return not need.by_url or any(file.name == need.name for file in self.index.local)

    def options(self, needs: Sequence[Dependency]) -> list[Candidate]:
        """List the candidates, best first. The version is chosen before wheel or sdist."""
        name, extras = needs[0].name, needs[0].extras
        nearest = min(needs, key=lambda need: len(need.chain))
        if not all(map(self._may_supply, needs)):
            return []
        limits = [*needs, *self.constraints.get(name, ())]
        specifier = SpecifierSet(",".join(str(need.specifier) for need in limits))
        files = self.files(name)
        for allowed in {need.hashes for need in limits if need.hashes}:
            matching = (f for f in files if specifier.contains(f.version, prereleases=True))
            files = [file for file in matching if self.index.has_hash(file, allowed)]
        if name in self._from_debian:
            files = [file for file in files if not file.is_sdist]

        def candidates(as_of: datetime | None) -> list[Candidate]:
            found = releases.eligible(files, specifier, as_of, self.prereleases.of(name))
            best = (releases.best_wheel(f, self.target) or releases.best_sdist(f) for f in found)
            taken = [f for f in best if f and (not f.is_sdist or self._admits_sdist(f))]
            taken.sort(key=lambda file: file.filename not in self._preferred)
            return [Candidate(name, file.version, file, extras, nearest) for file in taken]

        options = candidates(self.as_of)
        if options or name not in self._from_debian:
            return options
        debian = Candidate(name, self._from_debian[name](), None, extras, nearest)
        later = [] if specifier.contains(debian.version) else candidates(None)[::-1]
        return [*later, debian]

    def _unresolvable(self, needs: Sequence[Dependency]) -> Unresolvable:
        needs = list(dict.fromkeys(needs))
        # The resolver has not heard of the roots that were settled beforehand.
        for name in dict.fromkeys(need.name for need in needs):
            needs += [root for root in self._roots.get(name, ()) if root not in needs]
        lone = next((need for need in needs if not self.options([need])), None)
        if lone is None and len(needs) > 1:
            listed = "; ".join(need.trail for need in needs[:6])
            return Unresolvable(needs, f"these requirements conflict: {listed}")
        need = lone or needs[0]
        aside = f" ({remark})" if (remark := self.index.project(need.name).remark) else ""
        return Unresolvable([need], f"{need.trail}: {self._why_not(need)}{aside}")

    def _why_not(self, need: Dependency) -> str:
        project, target = self.index.project(need.name), self.target
        python = target.python_short
        matching = [f for f in project.files if need.specifier.contains(f.version, True)]
        if not self._may_supply(need):
            return "it is asked for by URL, which is followed only if you list that URL yourself"
        if project.quarantined:
            return f"upstream has put {need.name} in quarantine"
        if not matching:
            if project.files:
                near = releases.nearest({f.version for f in project.files}, need.specifier)
                return f"no release matches (nearest: {', '.join(map(str, near))})"
            if project.remark:
                return f"no file of {need.name} is found"
            return f"there is no project named {need.name}"
        if not any(target.accepts(f.requires_python) for f in matching):
            return f"no matching release supports Python {python}"
        if not any(releases.usable(file, target) for file in matching):
            machine = target.architecture.machine
            return f"it has no sdist, and no wheel for {machine} on {target.name}"
        has_final = any(not file.version.is_prerelease for file in matching)
        if self.prereleases.of(need.name) is False and not has_final:
            return "only pre-releases match, and --only-final rules those out"
        limits = self.constraints.get(need.name, ())
        if any(one.hashes for one in (need, *limits)):
            return "no file that the target can use has one of the given hashes"
        if limits:
            return f"it conflicts with the constraint {'; '.join(one.trail for one in limits)}"
        return f"every matching release is yanked, unreadable or not for Python {python}"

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
        return (
            all(cause.requirement.name != name for cause in backtrack_causes),
            not any(releases.is_pin(need.specifier) for need in needs),
            operators.isdisjoint({"<", "<=", "~=", "=="}),
            self._ranks.get(name, len(self._ranks)),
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
        # A pinned root is settled beforehand, so the resolver does not pass it in.
        options = self.options([*needs, *self._roots.get(name, ())])
        return lambda: (one for one in options if one not in rejected and self._is_usable(one))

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
                system.applies(requirement.marker, extra)
                for system, extra in itertools.product(self._systems, ["", *candidate.extras])
            )
        ]
        self._prefetch(need for need in needs if need.name not in self._usable)
        if candidate.extras:
            needs.insert(
                0, Dependency(candidate.name, SpecifierSet(f"=={candidate.version}"), chain=asker)
            )
        return self._adjust(self, candidate, needs)


def _by_name(needs: Iterable[Dependency]) -> dict[str, list[Dependency]]:
    found = defaultdict(list)
    for need in needs:
        found[need.name].append(need)
    return dict(found)
