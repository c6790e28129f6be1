"""Chooses which releases of a watched project to build, and queues them."""

from collections.abc import Sequence

from packaging.requirements import Requirement

from builder.config import Settings, Watch
from builder.jobs.reuse import stored_wheel
from builder.model import Indexes, Job, Target, WheelTests
from builder.pipeline.plan.source import job_for
from builder.resolve import releases
from builder.resolve.lines import Line
from builder.store import Store
from builder.upstream import File, PackageIndex, Project


def baseline_of(project: Project, since: float | None) -> set[str]:
    """List the releases that count as old: all of them, or those from before `since`."""
    listed = [file for file in project.files if file.url]
    new = []
    if since is not None:
        new = [file for file in listed if file.uploaded and file.uploaded.timestamp() >= since]
        sdists = [file for file in listed if file.is_sdist]
        if sdists and not new:  # the dates do not say what changed, so take the last sdist
            new = [
                max(sdists, key=lambda f: (f.uploaded.timestamp() if f.uploaded else 0, f.version))
            ]
    return set(map(_mark, listed)) - set(map(_mark, new))


def wanted_files(
    listed: Sequence[File],
    spec: Requirement,
    target: Target,
    latest: int,
    baseline: set[str],
    prereleases: bool | None,
) -> list[File]:
    """Choose a file for each of the `latest` releases, and for each that is not in the baseline."""
    # A release with only a wheel is no job, but what it needs at run time may be.
    relevant = [file for file in listed if file.is_sdist or releases.usable(file, target)]
    every = releases.eligible(relevant, spec.specifier, None, prereleases)
    fitting = [file for file in relevant if releases.usable(file, target)]
    usable = releases.eligible(fitting, spec.specifier, None, prereleases)

    def source(release: list[File]) -> File:
        return releases.best_sdist(release) or release[0]

    new = (file for file in map(source, every) if _mark(file) not in baseline)
    return [*map(source, (usable or every)[:latest]), *new]


def enqueue(
    job: Job, file: File, line: Line, watch: Watch, store: Store, index: PackageIndex
) -> None:
    """Queue a release, unless it is queued, built, or has failed in a way that would repeat."""
    spec = line.requirement
    if line.locked:  # its lock lists all that it needs, and each of those is watched too
        job = job.replace(tests=WheelTests())
    elif watch.with_deps:
        extras = f"[{','.join(sorted(spec.extras))}]" if spec.extras else ""
        store.watch.want_dependencies(job.target, f"{file.name}{extras}=={file.version}")
    if not file.is_sdist:
        return
    job = job.replace(skip_upstream_wheel=watch.skip_upstream_wheels)
    with store.transaction():
        queued = store.queue.find(job.release)
        is_settled = (queued and queued.durable) or store.tombstones.bars(job)
        if is_settled or _has_wheel(job, store, index):
            return
        last = store.builds.latest(job.release)
        if last is None or not last.would_repeat(job):
            store.queue.add(job, uploaded=file.uploaded.timestamp() if file.uploaded else None)


def watched_job(settings: Settings, file: File, target: str, indexes: Indexes) -> Job:
    tests = WheelTests(with_deps=settings.watch.with_deps, exclude=settings.watch.exclude)
    return job_for(file, target).replace(accel=settings.accel, tests=tests, indexes=indexes)


def _has_wheel(job: Job, store: Store, index: PackageIndex) -> bool:
    if job.sdist_sha256:
        return stored_wheel(job, store, index) is not None
    # The index gives no hash, and a poll downloads nothing: all but a local sdist's wheel counts.
    return any(
        wheel.private_sdist == job.has_private_sdist or len(store.wheels.sdists_of(wheel)) > 1
        for wheel in store.wheels.of_release(job.release)
    )


def _mark(file: File) -> str:
    """Name a release for the baseline. An sdist that is added to a release of wheels is news."""
    return f"{file.version}" if file.is_sdist else f"{file.version} wheel"
