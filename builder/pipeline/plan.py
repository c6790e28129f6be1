"""From an sdist and a recipe to a lock. All of it happens on the host."""

import functools
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from packaging.requirements import Requirement
from packaging.version import Version

from builder.errors import HashMismatch, NotFound, Refusal
from builder.model.base import now
from builder.model.causes import Cause, Status
from builder.model.download import Download
from builder.model.job import Checkpoint, Job, Needs, Verdict
from builder.model.lock import Layers, Lock, LockedDownload, LockedWheel
from builder.model.procedure import CURRENT_PROCEDURE
from builder.model.recipe import Recipe
from builder.model.target import Target
from builder.pipeline.built import Built, BuiltWheel, built_from
from builder.pipeline.context import BuildContext
from builder.pipeline.inputs import Inputs
from builder.pipeline.source import Source, artifact_of, find_source, job_for
from builder.resolve import metadata
from builder.resolve.dependency import Candidate, Dependency
from builder.resolve.metadata import Metadata
from builder.resolve.provider import Provider, Unresolvable
from builder.sandbox.toolchains.rust import environment_for, resolve_cross_rust
from builder.threads import in_parallel
from builder.upstream.crates import locked_crates
from builder.upstream.pages import File

STAND_INS = {"cmake": "cmake", "ninja": "ninja-build", "patchelf": "patchelf"}
RUST_BACKENDS = {"maturin", "setuptools-rust"}
# Used only if the sdist leaves no choice: these put a random serial number in an SBOM.
AVOID = ("maturin!=1.12.*",)
DATE_STEPS = (0, 30, 90, 180, *(365 * 2**power for power in range(8)))  # days
ENVIRONMENT = {
    "HOME": "/tmp/build/home",
    "LANG": "C.UTF-8",
    "LC_ALL": "C.UTF-8",
    "PATH": "/tmp/build/bin:/env/bin:/usr/local/bin:/usr/bin:/bin",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_NO_INDEX": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "TZ": "UTC",
    "USER": "nobody",
}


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
        STAND_INS.get(wanted.name) in lock.recipe.apt
        or (
            wanted.name in versions
            and not wanted.extras
            and wanted.specifier.contains(versions[wanted.name], prereleases=True)
        )
        for wanted in dependencies_of(lines, lock.target)
    )


class Planner:
    """Makes the locks of one job."""

    def __init__(
        self, context: BuildContext, target: Target, inputs: Inputs, built: Built, job: Job
    ) -> None:
        self._context, self._target, self._inputs = context, target, inputs
        self._built, self._job = built, job

    def plan(self, source: Source, recipe: Recipe, state: Checkpoint) -> Lock | Needs:
        """Lock every input of the next attempt, or name what to build first. Raises Refusal."""
        target, recipe = self._target, state.repaired(recipe)
        chosen, as_of = self._resolve(source, recipe, state.asked)
        listed = [one.file for one in chosen if one.file]
        sdists = {file: self._ours(file) for file in listed if file.is_sdist}
        for file, ours in sdists.items():
            if isinstance(ours, Verdict):
                raise _blocked_by(file, ours)
        if unbuilt := [file for file, ours in sdists.items() if ours is None]:
            self._look_ahead(unbuilt, {self._job.name})
            jobs = (job_for(file, target.name) for file in unbuilt)
            return Needs(jobs=tuple(job.replace(accel=self._job.accel) for job in jobs))
        wheels = in_parallel(lambda file: self._locked(file, sdists.get(file)), listed)

        stand_ins = [STAND_INS[one.name] for one in chosen if one.file is None]
        # With this condition, scikit-build-core builds a pure wheel unless CMake is there already.
        if "system-cmake" in (source.contents.pyproject or ""):
            stand_ins.append(STAND_INS["cmake"])
        apt = sorted({*recipe.apt, *stand_ins, *_packages_for_sources(recipe)})
        has_cargo = any(path.rpartition("/")[2] == "Cargo.toml" for path in source.contents.paths)
        rust = recipe.rust or (has_cargo and any(one.name in RUST_BACKENDS for one in chosen))
        may_cross = rust and recipe.accel and not state.only_compilers
        cross_rust = resolve_cross_rust(self._context.debian, target) if may_cross else ()
        # The target's own Rust has a layer to itself, which every project that needs it shares.
        own_rust = target.rust_packages if rust and not cross_rust else ()
        # A build imports its requirements, and one that we built does not carry its libraries.
        records = [ours.record for ours in sdists.values() if isinstance(ours, BuiltWheel)]
        libraries = [package for record in records for package in record.apt_runtime]
        package_sets = filter(None, [target.build_packages, own_rust, [*apt, *libraries]])
        epoch = source.contents.epoch
        environment = ENVIRONMENT | {"SOURCE_DATE_EPOCH": str(epoch)}
        if rust:
            environment |= environment_for(target, apt)
        # Asked first, so that whatever needs no login is fetched without one.
        logins = in_parallel(self._context.sources.needs_login, recipe.sources)
        return Lock(
            procedure=CURRENT_PROCEDURE,
            target=target,
            sdist=source.artifact,
            epoch=epoch,
            as_of=as_of,
            layers=Layers.of(self._context.targets.layers(target, *package_sets)),
            wheels=tuple(sorted(wheels, key=lambda wheel: wheel.name)),
            crates=locked_crates(source.contents.cargo_locks) if rust else (),
            sources=tuple(in_parallel(self._locked_source, recipe.sources)),
            cross_rust=cross_rust,
            recipe=recipe.replace(apt=tuple(apt), rust=rust, private=recipe.private or any(logins)),
            environment=environment | recipe.environment,
            strip=self._context.settings.strip,
        )

    def _resolve(
        self, source: Source, recipe: Recipe, asked: Sequence[str], avoid: Sequence[str] = AVOID
    ) -> tuple[list[Candidate], datetime | None]:
        """Resolve the build requirements for the earliest date that has an answer."""
        target = self._target
        requires, backend, _ = source.contents.build_system()
        wanted = dependencies_of([*requires, *recipe.requires, *asked], target)
        stand_ins = {
            name: functools.partial(self._debian_version, package)
            for name, package in STAND_INS.items()
        }
        for as_of in self._dates(source, recipe):
            provider = Provider(
                self._context.index,
                target,
                self._metadata,
                constraints=dependencies_of([*recipe.constraints, *avoid], target),
                as_of=as_of,
                stand_ins=stand_ins,
            )
            try:
                chosen = provider.resolve(wanted)
                # These will ask for `wheel`; adding it now saves a container.
                old = any(c.name == "setuptools" and c.version < Version("70.1") for c in chosen)
                if old and backend.startswith("setuptools") and self._job.name != "wheel":
                    chosen = provider.resolve([*wanted, *dependencies_of(["wheel"], target)])
                return chosen, as_of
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
            released = datetime.combine(self._target.released, datetime.min.time(), UTC)
            start = max(source.date, released)
        else:
            yield None
            return
        for days in DATE_STEPS:
            yield start + timedelta(days)
            if start + timedelta(days) > now():
                return

    def _debian_version(self, package: str) -> Version:
        debs = self._context.debian.archive(self._target.suite).resolve([package])
        text = next(deb.version for deb in debs if deb.name == package)
        return Version(re.split(r"[^\d.]", text.rpartition(":")[2])[0].strip("."))

    def _ours(self, file: File) -> BuiltWheel | Verdict | None:
        return built_from(file, self._target, self._built, self._context.index)

    def _metadata(self, file: File) -> Metadata:
        if file.is_sdist and isinstance(ours := self._ours(file), BuiltWheel):
            return ours.metadata()
        found = metadata.of_file(file, self._context.index, self._context.cache)
        # Assume nothing until it is built: a guess could rule out the right answer.
        return found if found.reliable else Metadata((), found.requires_python, False)

    def _locked(self, file: File, ours: BuiltWheel | Verdict | None) -> LockedWheel:
        """Put a build requirement in the cache, and describe it for the lock."""
        if not isinstance(ours, BuiltWheel):
            path = self._context.index.download(file)
            return LockedWheel(**artifact_of(file, path.name).model_dump())
        record = ours.record
        self._context.cache.add(ours.path, record.untagged_sha256)
        made = artifact_of(file, record.untagged_sha256).replace(filename=record.untagged_filename)
        return LockedWheel(**made.model_dump(), lock=record.lock)

    def _locked_source(self, source: Download) -> LockedDownload:
        """Put one of the recipe's sources in the cache, and describe it for the lock."""
        try:
            if source.sha256:
                locked = LockedDownload(**source.model_dump())
                self._inputs.source(locked)  # a kept copy will do
                return locked
            path = self._context.sources.fetch(source)
        except (NotFound, HashMismatch) as error:
            if source.from_sdist:
                remedy = "Allow its host in source_hosts, or list it under `sources` in a recipe."
                raise Refusal(Cause.NEEDS_NETWORK, error.message, remedy) from None
            raise Refusal(
                Cause.BAD_RECIPE, error.message, "Correct the recipe's `sources`."
            ) from None
        return LockedDownload(**source.replace(sha256=path.name).model_dump())

    def _look_ahead(self, unbuilt: list[File], seen: set[str]) -> None:
        """Fail now, not after hours of building the others, if one of these never can be."""
        context, target = self._context, self._target
        for file in unbuilt:
            if file.name in seen:
                continue
            seen.add(file.name)
            job = job_for(file, target.name)
            recipe, limits = context.recipes.for_job(job)
            try:
                source = find_source(job, target, context.index, self._inputs, limits.disk)
                chosen, _ = self._resolve(source, recipe, ())
            except Refusal as refusal:
                raise _blocked_by(file, Verdict.of(refusal)) from None
            sdists = (one.file for one in chosen if one.file and one.file.is_sdist)
            self._look_ahead([one for one in sdists if self._ours(one) is None], seen)


def _packages_for_sources(recipe: Recipe) -> Iterator[str]:
    """Name what images/sources.py and images/proxy.py need."""
    if any(source.git for source in recipe.sources):
        yield "git"
    if recipe.has_proxy:
        yield "openssl"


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
