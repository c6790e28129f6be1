"""Resolves what some requirements need at run time, and where each piece would come from."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from packaging.specifiers import SpecifierSet

from builder.model import Target, Verdict
from builder.resolve import metadata
from builder.resolve.built_wheels import Built, BuiltWheel, built_from, known_metadata
from builder.resolve.dependency import Candidate, Dependency
from builder.resolve.metadata import Metadata
from builder.resolve.provider import Provider, Unresolvable
from builder.resolve.releases import Prereleases
from builder.upstream import File, PackageIndex


class Action(StrEnum):
    DOWNLOAD = "download"  # upstream has a wheel
    REUSE = "reuse"
    BUILD = "build"
    IMPOSSIBLE = "impossible"


@dataclass(frozen=True)
class RuntimeDependency:
    file: File
    chain: tuple[str, ...]  # who asks for it, starting from the user's own line
    action: Action
    verdict: Verdict | None = None  # why its build failed
    known: bool = True  # whether its own requirements are


@dataclass(frozen=True)
class Resolution:
    dependencies: Sequence[RuntimeDependency] = ()
    problems: Sequence[Unresolvable] = ()
    unmet_elsewhere: str | None = None  # what a 64-bit kernel's markers need and cannot have


@dataclass(frozen=True)
class RuntimeResolver:
    index: PackageIndex
    built: Built
    target: Target
    prereleases: Prereleases | None = None
    with_deps: bool = True
    locked: Collection[str] = ()  # whose requirements are not followed: their lock is the answer
    # Supplies the metadata that an unbuilt sdist does not state reliably.
    ask_sandbox: Callable[[File], Metadata | None] = lambda file: None

    def resolve(
        self, roots: Sequence[Dependency], constraints: Sequence[Dependency] = ()
    ) -> Resolution:
        """Resolve the roots. Any that cannot be satisfied is set aside, so that the rest can be."""
        provider = self._provider(constraints)
        remaining, problems = list(roots), list[Unresolvable]()
        while True:
            try:
                chosen = provider.resolve(remaining)
                return Resolution([self._describe(provider, one) for one in chosen], problems)
            except Unresolvable as problem:
                problems.append(problem)
                origins = {need.chain[0] for need in problem.needs if need.chain}
                others = [need for need in remaining if need.chain[0] not in origins]
                remaining = others if len(others) < len(remaining) else []

    def for_other_kernels(
        self, found: Resolution, roots: Sequence[Dependency], constraints: Sequence[Dependency]
    ) -> Resolution:
        """Add what pip asks for where a 64-bit kernel changes the markers, if all of it can be had.

        No version that has been chosen changes.
        """
        chosen = {one.file.name: one.file.version for one in found.dependencies}
        pins = [Dependency(name, SpecifierSet(f"=={version}")) for name, version in chosen.items()]
        limits = [*pins, *(one for one in constraints if one.name not in chosen)]
        provider = self._provider(limits, self.target.on_other_kernels)
        try:
            candidates = provider.resolve(roots)
        except Unresolvable as problem:
            return dataclasses.replace(found, unmet_elsewhere=problem.reason)
        more = [self._describe(provider, one) for one in candidates if one.name not in chosen]
        if failed := [one.file.name for one in more if one.action == Action.IMPOSSIBLE]:
            return dataclasses.replace(found, unmet_elsewhere=f"{failed[0]} could not be built")
        return Resolution([*found.dependencies, *more])

    def _provider(
        self, constraints: Sequence[Dependency], others: Sequence[Target] = ()
    ) -> Provider:
        return Provider(
            self.index,
            self.target,
            self._metadata,
            constraints=constraints,
            prereleases=self.prereleases,
            other_systems=others,
        )

    def _ours(self, file: File) -> BuiltWheel | Verdict | None:
        return built_from(file, self.target, self.built, self.index)

    def _metadata(self, file: File) -> Metadata:
        if not self.with_deps or file.name in self.locked:
            return Metadata()
        if isinstance(ours := self._ours(file), Verdict):  # its word is all there will be
            return metadata.of_file(file, self.index)
        known = known_metadata(file, ours, self.index)
        return known if known.reliable else self.ask_sandbox(file) or known

    def _describe(self, provider: Provider, candidate: Candidate) -> RuntimeDependency:
        assert candidate.file and candidate.need  # only build requirements come from Debian
        file, chain = candidate.file, candidate.need.chain
        if not file.is_sdist:
            return RuntimeDependency(file, chain, Action.DOWNLOAD)
        ours = self._ours(file)
        if isinstance(ours, Verdict):
            return RuntimeDependency(file, chain, Action.IMPOSSIBLE, ours)
        if ours:
            return RuntimeDependency(file, chain, Action.REUSE)
        found = provider.metadata(file)
        return RuntimeDependency(file, chain, Action.BUILD, known=bool(found and found.reliable))
