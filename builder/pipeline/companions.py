"""Chooses the wheels that are installed beside a new wheel for its tests."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from builder.model.base import Release
from builder.model.inputs import Artifact
from builder.model.job import Verdict, WheelTests
from builder.model.record import Record
from builder.model.target import Target
from builder.pipeline.built import Built, BuiltWheel, built_from
from builder.pipeline.plan import dependencies_of
from builder.pipeline.source import artifact_of
from builder.resolve import metadata
from builder.resolve.dependency import Candidate, Dependency
from builder.resolve.exclusions import Exclusions
from builder.resolve.metadata import Metadata
from builder.resolve.provider import Provider, Unresolvable
from builder.threads import in_parallel
from builder.upstream.cache import Cache
from builder.upstream.contents import ContentsIndex
from builder.upstream.index import PackageIndex
from builder.upstream.pages import File
from builder.wheels.libraries import system_packages


@dataclass(frozen=True)
class Companions:
    """The wheels to install, all in the cache, and the requirements that they leave unmet."""

    wheels: tuple[Artifact, ...] = ()
    apt: tuple[str, ...] = ()
    missing: Mapping[str, str] = field(default_factory=dict)  # by project: why


class _Lenient(Provider):
    """Resolves around one wheel, leaving out each requirement that has no candidate."""

    def __init__(
        self,
        index: PackageIndex,
        target: Target,
        read_metadata: Callable[[File], Metadata],
        *,
        own: File,
        tests: WheelTests,
        admits: Callable[[File], bool],
    ) -> None:
        """`admits` says which sdists count as candidates."""
        constraints = dependencies_of(tests.constraints, target)
        super().__init__(index, target, read_metadata, constraints=constraints)
        self._own, self._preferred, self._admits = own, set(tests.preferred), admits
        self._is_locked = tests.locked
        self.left_out: set[str] = set()

    def _files(self, name: str) -> list[File]:
        if name == self._own.name:
            return [self._own]
        listed = super()._files(name)
        settled = {file.version for file in listed if file.filename in self._preferred}
        return [f for f in listed if f.version not in settled or f.filename in self._preferred]

    def _options(self, needs: Sequence[Dependency]) -> list[Candidate]:
        options = [
            (option.file.filename not in self._preferred, option)
            for option in super()._options(needs)
            if option.file and (not option.file.is_sdist or self._admits(option.file))
        ]
        return [option for _, option in sorted(options, key=lambda pair: pair[0])]

    def obtainable(self, needs: Iterable[Dependency]) -> list[Dependency]:
        found = {need: bool(self._options([need])) for need in needs}
        self.left_out.update(need.name for need, possible in found.items() if not possible)
        return [need for need, possible in found.items() if possible]

    def get_dependencies(self, candidate: Candidate) -> list[Dependency]:
        needs = super().get_dependencies(candidate)
        chosen = candidate.file is self._own or (
            candidate.file and candidate.file.filename in self._preferred
        )
        if self._is_locked and chosen:
            needs = [*self._as_locked(needs)]
        return self.obtainable(needs)

    def _as_locked(self, needs: Iterable[Dependency]) -> Iterator[Dependency]:
        """Take the lock's word over a wheel's, since it may exclude or override a requirement."""
        for need in needs:
            files = self._files(need.name)
            locked = [f for f in files if f is self._own or f.filename in self._preferred]
            if locked:
                pin = SpecifierSet(f"=={locked[0].version}")
                yield dataclasses.replace(need, specifier=pin, by_url=False)
            else:
                self.left_out.add(need.name)


class CompanionFinder:
    def __init__(
        self,
        index: PackageIndex,
        cache: Cache,
        contents: ContentsIndex,
        built: Built,
        target: Target,
        tests: WheelTests,
    ) -> None:
        self._index, self._cache, self._contents, self._built = index, cache, contents, built
        self._target, self._tests = target, tests

    def unbuilt(self, record: Record) -> list[File]:
        """List the sdists that must be built before the wheel has all that it requires."""
        excludes = Exclusions(self._tests.exclude).excludes
        ours = functools.cache(self._published)
        try:
            chosen, _ = self._resolve(
                record, ours, lambda file: not excludes(file.name, str(file.version))
            )
        except Unresolvable:
            return []  # `ready` will say why
        return [file for file in chosen if file.is_sdist and ours(file) is None]

    def ready(self, record: Record) -> Companions:
        """Choose among the wheels that exist, upstream's or ours. Nothing is built for this."""
        ours = functools.cache(self._made)
        try:
            chosen, left_out = self._resolve(
                record, ours, lambda file: isinstance(ours(file), BuiltWheel)
            )
        except Unresolvable as problem:
            return Companions(missing={need.name: problem.reason for need in problem.needs})
        fetched = in_parallel(lambda f: self._fetch(f, ours(f) if f.is_sdist else None), chosen)
        absent = sorted(left_out - {file.name for file in chosen})
        reason = f"no wheel exists for {record.target}"
        if self._tests.locked:
            reason += ", or the lock leaves it out"
        return Companions(
            wheels=tuple(artifact for artifact, _ in fetched),
            apt=tuple(sorted({package for _, apt in fetched for package in apt})),
            missing=dict.fromkeys(absent, reason),
        )

    def _resolve(
        self,
        record: Record,
        ours: Callable[[File], BuiltWheel | Verdict | None],
        admits: Callable[[File], bool],
    ) -> tuple[list[File], set[str]]:
        """Return the files chosen beside the wheel itself, and the projects left out."""
        tests, version = self._tests, Version(record.version)
        own = File(
            record.name, version, record.filename, "", {}, parse_wheel_filename(record.filename)[3]
        )

        def read_metadata(file: File) -> Metadata:
            if file is own:
                return BuiltWheel(record, self._cache.path(record.untagged_sha256)).metadata()
            if file.is_sdist and isinstance(wheel := ours(file), BuiltWheel):
                return wheel.metadata()
            stated = metadata.of_file(file, self._index, self._cache)
            return stated if stated.reliable else Metadata((), stated.requires_python, False)

        provider = _Lenient(
            self._index, self._target, read_metadata, own=own, tests=tests, admits=admits
        )
        itself = f"{record.name}[{','.join(tests.extras)}]=={version}"
        lines = [itself, *tests.requires] if tests.command else [itself]
        chosen = provider.resolve(provider.obtainable(dependencies_of(lines, self._target)))
        return [one.file for one in chosen if one.file and one.file is not own], provider.left_out

    def _published(self, file: File) -> BuiltWheel | Verdict | None:
        return built_from(file, self._target, self._built, self._index)

    def _made(self, file: File) -> BuiltWheel | Verdict | None:
        """Also count a wheel that awaits its own tests: in a cycle, it is waiting for this one."""
        if found := self._published(file):
            return found
        record = self._built.awaiting_tests(
            Release(self._target.name, file.name, str(file.version))
        )
        same_sdist = record and file.hashes.get("sha256") in (None, record.lock.sdist.sha256)
        path = self._cache.find(record.untagged_sha256) if record and same_sdist else None
        if record and path and record.private:
            self._index.note_private(file.name, record.private_causes)
        return BuiltWheel(record, path) if record and path else None

    def _fetch(
        self, file: File, ours: BuiltWheel | Verdict | None
    ) -> tuple[Artifact, Sequence[str]]:
        """Put a wheel in the cache, and return it with the Debian packages that it needs."""
        if not isinstance(ours, BuiltWheel):
            path = self._index.download(file)
            apt = system_packages(path, file.filename, self._contents)
            return artifact_of(file, path.name), apt
        record = ours.record
        self._cache.add(ours.path, record.untagged_sha256)
        return wheel_artifact(record), record.apt_runtime


def wheel_artifact(record: Record) -> Artifact:
    """Describe the wheel of a record, as it is before any build tag."""
    return Artifact(
        name=record.name,
        version=record.version,
        filename=record.untagged_filename,
        sha256=record.untagged_sha256,
    )
