"""Resolves an sdist's build requirements, and locks each to one wheel: upstream's, or else ours.

They are resolved as of the later of the sdist's upload and the target's release, so that next
year's setuptools cannot break today's sdist. If nothing resolves, the date moves on.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from packaging.requirements import Requirement
from packaging.version import Version

from builder.errors import Refusal
from builder.model import Cause, Lock, LockedWheel, Needs, Recipe, Status, Target, Verdict, now
from builder.pipeline.inputs import Inputs
from builder.pipeline.plan.recipes import Recipes
from builder.pipeline.plan.shared_numpy import shared_release
from builder.pipeline.plan.source import Source, artifact_of, find_source, job_for
from builder.resolve.built_wheels import Built, BuiltWheel, built_from, known_metadata
from builder.resolve.dependency import Candidate, Dependency
from builder.resolve.provider import Provider, Unresolvable
from builder.threads import in_parallel
from builder.upstream import File, PackageIndex

# Programs that Debian supplies where upstream has no wheel that will do.
FROM_DEBIAN = {"cmake": "cmake", "ninja": "ninja-build", "patchelf": "patchelf"}
# Used only if the sdist leaves no choice: these put a random serial number in an SBOM.
AVOID = ("maturin!=1.12.*",)
DATE_STEPS = (0, 30, 90, 180, *(365 * 2**power for power in range(8)))  # days


def dependencies_of(lines: Sequence[str], target: Target) -> list[Dependency]:
    """Parse build requirements, and keep those that apply to the target."""
    found = []
    for line in lines:
        try:
            requirement = Requirement(re.sub(r"\s+#.*", "", line).strip())
        except (ValueError, RecursionError):
            detail = f"Its build requirement {line[:200]!r} is malformed."
            raise Refusal(Cause.BAD_SDIST, detail) from None
        if target.applies(requirement.marker):
            found.append(Dependency.of(requirement))
    return found


def satisfies(lock: Lock, lines: Sequence[str]) -> bool:
    """Whether a lock already holds these build requirements."""
    versions = lock.wheel_versions
    return all(
        FROM_DEBIAN.get(wanted.name) in lock.recipe.apt
        or (
            wanted.name in versions
            and not wanted.extras
            and wanted.specifier.contains(versions[wanted.name], prereleases=True)
        )
        for wanted in dependencies_of(lines, lock.target)
    )


@dataclass(frozen=True)
class LockedRequirements:
    wheels: tuple[LockedWheel, ...]
    as_of: datetime | None
    programs: list[str]  # the Debian packages that take the place of wheels
    libraries: list[str]  # those that our own wheels need, since they do not carry them


@dataclass(frozen=True)
class BuildRequirements:
    target: Target
    index: PackageIndex
    recipes: Recipes
    inputs: Inputs
    built: Built

    def lock(
        self, source: Source, recipe: Recipe, asked: Sequence[str]
    ) -> LockedRequirements | Needs:
        """Choose a wheel of each requirement, or name what to build first. Raises Refusal."""
        chosen, as_of = self._resolve(source, recipe, asked)
        listed = [one.file for one in chosen if one.file]
        sdists = {file: self._ours(file) for file in listed if file.is_sdist}
        for file, ours in sdists.items():
            if isinstance(ours, Verdict):
                raise _blocked_by(file, ours)
        if unbuilt := [file for file, ours in sdists.items() if ours is None]:
            self._look_ahead(unbuilt, {source.artifact.name})
            return Needs(jobs=tuple(job_for(file, self.target.name) for file in unbuilt))

        wheels = in_parallel(lambda file: self._locked(file, sdists.get(file)), listed)
        records = [ours.record for ours in sdists.values() if isinstance(ours, BuiltWheel)]
        return LockedRequirements(
            tuple(sorted(wheels, key=lambda wheel: wheel.name)),
            as_of,
            programs=[FROM_DEBIAN[one.name] for one in chosen if one.file is None],
            libraries=[package for record in records for package in record.apt_runtime],
        )

    def _resolve(
        self, source: Source, recipe: Recipe, asked: Sequence[str], avoid: Sequence[str] = AVOID
    ) -> tuple[list[Candidate], datetime | None]:
        """Resolve the build requirements for the earliest date that has an answer."""
        target = self.target
        requires, backend, _ = source.contents.build_system()
        wanted = dependencies_of([*requires, *recipe.requires, *asked], target)
        from_debian = {
            name: functools.partial(self._debian_version, package)
            for name, package in FROM_DEBIAN.items()
        }
        for as_of in self._dates(source, recipe):
            provider = Provider(
                self.index,
                target,
                lambda file: known_metadata(file, self._ours(file), self.index),
                constraints=dependencies_of([*recipe.constraints, *avoid], target),
                as_of=as_of,
                from_debian=from_debian,
            )
            try:
                chosen = provider.resolve(roots := wanted)
                # These will ask for `wheel`; adding it now saves a container.
                old = any(c.name == "setuptools" and c.version < Version("70.1") for c in chosen)
                if old and backend.startswith("setuptools") and source.artifact.name != "wheel":
                    roots = [*wanted, *dependencies_of(["wheel"], target)]
                    chosen = provider.resolve(roots)
                return chosen if recipe.as_of else _share_numpy(provider, roots, chosen), as_of
            except Unresolvable as error:
                problem = error
        culprit = problem.needs[0].name
        if any(one.name == culprit for one in dependencies_of(avoid, target)):
            return self._resolve(source, recipe, asked, ())
        raise Refusal(
            Cause.MISSING_BUILD_DEPENDENCY,
            f"A build requirement cannot be had: {problem.reason}.",
            "Supply it as a private sdist, or patch the requirement out with a recipe.",
            subject=culprit,
        )

    def _dates(self, source: Source, recipe: Recipe) -> Iterator[datetime | None]:
        """List the dates to resolve for: the sdist's or the target's, then ever later ones."""
        if recipe.as_of:
            start = datetime.combine(recipe.as_of, datetime.max.time(), UTC)
        elif source.date:
            released = datetime.combine(self.target.released, datetime.min.time(), UTC)
            start = max(source.date, released)
        else:
            yield None
            return
        for days in DATE_STEPS:
            yield start + timedelta(days)
            if start + timedelta(days) > now():
                return

    def _debian_version(self, package: str) -> Version:
        debs = self.inputs.debian.archive(self.target).resolve([package])
        text = next(deb.version for deb in debs if deb.name == package)
        return Version(re.split(r"[^\d.]", text.rpartition(":")[2])[0].strip("."))

    def _ours(self, file: File) -> BuiltWheel | Verdict | None:
        return built_from(file, self.target, self.built, self.index)

    def _locked(self, file: File, ours: BuiltWheel | Verdict | None) -> LockedWheel:
        """Put a build requirement in the cache, and describe it for the lock."""
        if not isinstance(ours, BuiltWheel):
            path = self.index.download(file)
            return LockedWheel(**artifact_of(file, path.name).model_dump())
        record = ours.record
        self.index.cache.add(ours.path, record.untagged_sha256)
        made = artifact_of(file, record.untagged_sha256).replace(filename=record.untagged_filename)
        return LockedWheel(**made.model_dump(), lock=record.lock)

    def _look_ahead(self, unbuilt: list[File], seen: set[str]) -> None:
        """Fail now, not after hours of building the others, if one of these never can be."""
        for file in unbuilt:
            if file.name in seen:
                continue
            seen.add(file.name)
            job = job_for(file, self.target.name)
            recipe, limits = self.recipes.for_job(job)
            try:
                source = find_source(job, self.inputs, limits.disk)
                chosen, _ = self._resolve(source, recipe, ())
            except Refusal as refusal:
                raise _blocked_by(file, Verdict.of(refusal)) from None
            sdists = (one.file for one in chosen if one.file and one.file.is_sdist)
            self._look_ahead([one for one in sdists if self._ours(one) is None], seen)


def _share_numpy(
    provider: Provider, roots: list[Dependency], chosen: list[Candidate]
) -> list[Candidate]:
    """Go back to the shared release of numpy, if one is to be built and all bounds allow."""
    own = next((one for one in chosen if one.name == "numpy"), None)
    if not (own and own.file and own.file.is_sdist):
        return chosen
    shared = shared_release(provider.files(own.name), own.version, provider.target)
    pins = [f"{one.name}=={shared if one is own else one.version}" for one in chosen if one.file]
    try:
        return provider.resolve([*roots, *dependencies_of(pins, provider.target)])
    except Unresolvable:
        return chosen


def _blocked_by(file: File, verdict: Verdict) -> Refusal:
    """Fail for want of a requirement. An error of ours, or a cycle, keeps its own cause."""
    is_error = verdict.status == Status.ERROR
    cause = Cause.MISSING_BUILD_DEPENDENCY
    if verdict.cause and (is_error or verdict.cause == Cause.DEPENDENCY_CYCLE):
        cause = verdict.cause
    return Refusal(
        cause,
        f"The build requirement {file.name} {file.version} could not be built: {verdict.detail}",
        f"See `builder explain {file.name}=={file.version}`.",
        subject=file.name,
        status=Status.ERROR if is_error else Status.FAILED,
    )
