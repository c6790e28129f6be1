"""From a release and a recipe to a lock. All of it happens on the host."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Protocol

from packaging.requirements import Requirement
from packaging.version import Version

from builder import targets
from builder.errors import Refusal, UpstreamError
from builder.model import Artifact, Job, Lock, LockedWheel, Recipe, Record, Target, Verdict, now
from builder.pipeline.inputs import Inputs
from builder.pipeline.workshop import Workshop
from builder.resolve import metadata, releases, sdist
from builder.resolve.metadata import Metadata
from builder.resolve.provider import Candidate, Need, Provider, Unresolvable
from builder.resolve.sdist import Sdist
from builder.upstream.cache import in_parallel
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


@dataclass(frozen=True)
class BuiltWheel:
    record: Record
    path: Path  # without a build tag


class Built(Protocol):
    """A read-only view of what has been built so far."""

    def lookup(
        self, target: str, name: str, version: str, sdist_sha256: str | None
    ) -> BuiltWheel | Verdict | None:
        """The wheel, or why there is none, or None if it is still to be tried."""


class Waiting(Exception):
    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs = tuple(jobs)


@dataclass(frozen=True)
class Source:
    artifact: Artifact
    contents: Sdist
    date: datetime | None  # None when the index gives no upload times


def artifact_of(file: File, digest: str) -> Artifact:
    name, version, filename = file.name, str(file.version), file.filename
    return Artifact(
        name=name, version=version, filename=filename, sha256=digest, private=file.private
    )


def job_for(file: File, target: str) -> Job:
    local = None if file.url else artifact_of(file, file.hashes["sha256"])
    return Job(name=file.name, version=str(file.version), target=target, sdist=local)


def find_source(job: Job, workshop: Workshop, inputs: Inputs, max_size: int) -> Source:
    target, upstream = inputs.target, workshop.upstream
    if job.sdist:
        artifact, contents = job.sdist, sdist.inspect(inputs.artifact(job.sdist), max_size)
        date: datetime | None = datetime.fromtimestamp(contents.epoch, UTC)
    else:
        listed = upstream.project(job.name).release(job.version)
        if not releases.best_sdist(listed):
            listed = upstream.project(job.name, fresh=True).release(job.version)
        if not listed:
            raise UpstreamError(f"Upstream does not list {job.name} {job.version} at present.")
        wheel = releases.best_wheel((file for file in listed if file.yanked is None), target)
        if wheel and job.skip_upstream_wheel and not wheel.private:
            detail = f"Upstream already has {wheel.filename}, which {target.name} can install."
            raise Refusal("upstream-wheel", detail, status="skipped")
        file = releases.best_sdist(listed)
        if file is None:
            remedy = f"Install upstream's {wheel.filename}." if wheel else "Ask for an sdist."
            detail = f"{job.name} {job.version} has no sdist to build from."
            raise Refusal("no-sdist", detail, remedy, status="unsupported")
        _check_python(job, file.requires_python, target)
        path = upstream.download(file)
        artifact, contents = artifact_of(file, path.name), sdist.inspect(path, max_size)
        date = file.uploaded if file.url else datetime.fromtimestamp(contents.epoch, UTC)
    _check_python(job, metadata.parse(contents.pkg_info).requires_python, target)
    project = contents.tables.get("project")
    if isinstance(project, dict) and isinstance(stated := project.get("requires-python"), str):
        _check_python(job, stated, target)
    return Source(artifact, contents, date)


def _check_python(job: Job, requires_python: str | None, target: Target) -> None:
    if not targets.accepts(requires_python, target.python_version):
        raise Refusal(
            "requires-python",
            f"{job.name} {job.version} requires Python {requires_python}, "
            f"and {target.name} has {target.python_version}.",
            "Choose another target or another version.",
            status="unsupported",
        )


def needs_of(lines: Sequence[str], target: Target) -> list[Need]:
    needs = []
    for line in lines:
        try:
            requirement = Requirement(re.sub(r"\s+#.*", "", line).strip())
        except (ValueError, RecursionError):
            raise Refusal(
                "bad-sdist", f"Its build requirement {line[:200]!r} is malformed."
            ) from None
        if targets.applies(requirement.marker, target):
            needs.append(Need.of(requirement))
    return needs


class Planner:
    def __init__(self, workshop: Workshop, inputs: Inputs, built: Built, job: Job) -> None:
        self.workshop, self.inputs, self.built, self.job = workshop, inputs, built, job
        self.target = inputs.target

    def plan(self, source: Source, recipe: Recipe, asked: Sequence[str]) -> Lock:
        """`asked` holds what the backend reported at run time. Raises Waiting or Refusal."""
        target = self.target
        chosen, as_of = self._resolve(source, recipe, asked)
        wheels = self._wheels([one.file for one in chosen if one.file])
        apt = {*recipe.apt, *(STAND_INS[one.name] for one in chosen if one.file is None)}
        has_cargo = any(path.rpartition("/")[2] == "Cargo.toml" for path in source.contents.paths)
        rust = recipe.rust or (has_cargo and any(one.name in RUST_BACKENDS for one in chosen))
        # Rust has a layer of its own, which every Rust project then shares.
        sets = [target.build_packages, target.rust_packages if rust else (), tuple(sorted(apt))]
        epoch = source.contents.epoch
        return Lock(
            target=target,
            sdist=source.artifact,
            epoch=epoch,
            as_of=as_of,
            layers=self.workshop.layers(target, *filter(None, sets)),
            wheels=wheels,
            crates=locked_crates(source.contents.cargo_locks) if rust else (),
            recipe=recipe.replace(apt=tuple(sorted(apt)), rust=rust),
            environment=ENVIRONMENT | {"SOURCE_DATE_EPOCH": str(epoch)} | recipe.environment,
            strip=self.workshop.settings.strip,
        )

    def _resolve(
        self, source: Source, recipe: Recipe, asked: Sequence[str], avoid: Sequence[str] = AVOID
    ) -> tuple[list[Candidate], datetime | None]:
        requires, backend, _ = source.contents.build_system()
        needs = needs_of([*requires, *recipe.requires, *asked], self.target)
        constraints = needs_of([*recipe.constraints, *avoid], self.target)
        start = source.date and max(
            source.date, datetime.combine(self.target.released, time(), UTC)
        )
        if recipe.as_of:
            start = datetime.combine(recipe.as_of, time.max, UTC)
        stand_ins = {name: self._debian_version(package) for name, package in STAND_INS.items()}
        for days in DATE_STEPS:
            as_of = start and start + timedelta(days)
            provider = Provider(
                self.workshop.upstream,
                self.target,
                self._metadata,
                constraints=constraints,
                as_of=as_of,
                stand_ins=stand_ins,
            )
            try:
                chosen = provider.resolve(needs)
                # These will ask for `wheel`; adding it now saves a container.
                old = any(c.name == "setuptools" and c.version < Version("70.1") for c in chosen)
                if old and backend.startswith("setuptools") and self.job.name != "wheel":
                    chosen = provider.resolve([*needs, *needs_of(["wheel"], self.target)])
                return chosen, as_of
            except Unresolvable as error:
                problem = error
            if as_of is None or as_of > now():
                break
        if any(need.name == problem.needs[0].name for need in needs_of(avoid, self.target)):
            return self._resolve(source, recipe, asked, ())
        raise Refusal(
            "missing-build-dependency",
            f"A build requirement cannot be had: {problem.reason}.",
            "Supply it as a private sdist, or patch the requirement out with a recipe.",
            subject=problem.needs[0].name,
        )

    def _debian_version(self, package: str) -> Callable[[], Version]:
        def version() -> Version:
            debs = self.workshop.archive(self.target).resolve([package])
            text = next(deb.version for deb in debs if deb.name == package)
            return Version(re.split(r"[^\d.]", text.rpartition(":")[2])[0].strip("."))

        return version

    def _ours(self, file: File) -> BuiltWheel | Verdict | None:
        digest = file.hashes.get("sha256")
        return self.built.lookup(self.target.name, file.name, str(file.version), digest)

    def _metadata(self, file: File) -> Metadata:
        if file.is_sdist and isinstance(ours := self._ours(file), BuiltWheel):
            return metadata.parse(metadata.wheel_metadata(ours.path))
        found = metadata.of_file(self.workshop.upstream, file)
        # Assume nothing until it is built: a guess could rule out the right answer.
        return found if found.reliable else Metadata((), found.requires_python, False)

    def _wheels(self, chosen: list[File]) -> tuple[LockedWheel, ...]:
        wheels, unbuilt = [], []
        for file in chosen:
            ours = self._ours(file) if file.is_sdist else None
            if isinstance(ours, Verdict):
                raise _blocked_by(file, ours)
            if ours:
                record = ours.record
                self.workshop.cache.add(ours.path, record.untagged_sha256)
                made = artifact_of(file, record.untagged_sha256).model_dump()
                made["filename"] = record.untagged_filename
                wheels.append(LockedWheel(**made, lock=record.lock))
            elif file.is_sdist:
                unbuilt.append(file)
        if unbuilt:
            self._look_ahead(unbuilt, {self.job.name})
            jobs = (job_for(file, self.target.name) for file in unbuilt)
            raise Waiting([job.replace(accel=self.job.accel) for job in jobs])
        ready = [file for file in chosen if not file.is_sdist]
        for file, path in zip(
            ready, in_parallel(self.workshop.upstream.download, ready), strict=True
        ):
            wheels.append(LockedWheel(**artifact_of(file, path.name).model_dump()))
        return tuple(sorted(wheels, key=lambda wheel: wheel.name))

    def _look_ahead(self, unbuilt: list[File], seen: set[str]) -> None:
        """Fail now, not after hours of building the others, if one of these never can be."""
        for file in unbuilt:
            if file.name in seen:
                continue
            seen.add(file.name)
            job = job_for(file, self.target.name)
            recipe, limits = self.workshop.recipes.for_job(job)
            try:
                source = find_source(job, self.workshop, self.inputs, limits.disk)
                chosen, _ = self._resolve(source, recipe, ())
            except Refusal as refusal:
                raise _blocked_by(file, Verdict.of(refusal)) from None
            sdists = (one.file for one in chosen if one.file and one.file.is_sdist)
            self._look_ahead([one for one in sdists if self._ours(one) is None], seen)


def _blocked_by(file: File, verdict: Verdict) -> Refusal:
    passed_on = verdict.status == "error" or verdict.cause == "dependency-cycle"
    return Refusal(
        (verdict.cause or "unknown") if passed_on else "missing-build-dependency",
        f"The build requirement {file.name} {file.version} could not be built: {verdict.detail}",
        f"See `builder explain {file.name}=={file.version}`.",
        subject=file.name,
        status="error" if verdict.status == "error" else "failed",
    )
