"""Finds, fetches and reads the sdist of a job."""

from dataclasses import dataclass
from datetime import datetime

from builder.errors import Refusal, UpstreamError
from builder.model import Artifact, Cause, Job, Status, Target
from builder.pipeline.inputs import Inputs
from builder.resolve import metadata, releases, sdist
from builder.resolve.sdist import Sdist
from builder.upstream import File, PackageIndex, Project


@dataclass(frozen=True)
class Source:
    artifact: Artifact
    contents: Sdist
    date: datetime | None  # None when the index gives no upload times
    project: Project | None = None  # the page that it is from, with every wheel


def artifact_of(file: File, digest: str) -> Artifact:
    name, version, filename = file.name, str(file.version), file.filename
    return Artifact(
        name=name, version=version, filename=filename, sha256=digest, private=file.private
    )


def job_for(file: File, target: str) -> Job:
    """Make the job that builds this file of an index."""
    job = Job(name=file.name, version=str(file.version), target=target)
    job = job.replace(from_private_index=file.private)
    digest = file.hashes.get("sha256", "")
    if not file.url:
        return job.replace(sdist=artifact_of(file, digest), own=(file.own or {}).get(target))
    return job.replace(upstream_sha256=digest) if file.is_sdist and len(digest) == 64 else job


def find_source(job: Job, inputs: Inputs, max_size: int) -> Source:
    """Fetch and read a job's sdist. Raises Refusal if it cannot be built for the target."""
    target, index = inputs.target, inputs.index
    if job.sdist:
        contents = sdist.inspect(inputs.artifact(job.sdist), max_size)
        source = Source(job.sdist, contents, contents.date)
    else:
        file = _listed_sdist(job, target, index)
        check_python(job.name, job.version, file.requires_python, target)
        path = index.download(file)
        contents = sdist.inspect(path, max_size)
        date = file.uploaded if file.url else contents.date
        page = index.following(index.indexes.replace(binary={})).project(job.name)
        source = Source(artifact_of(file, path.name), contents, date, page if file.url else None)
    check_python(job.name, job.version, metadata.parse(contents.pkg_info).requires_python, target)
    project = contents.tables.get("project")
    if isinstance(project, dict) and isinstance(stated := project.get("requires-python"), str):
        check_python(job.name, job.version, stated, target)
    return source


def _listed_sdist(job: Job, target: Target, index: PackageIndex) -> File:
    project = index.project(job.name)
    if not _the_sdist(job, project, index):
        project = index.project(job.name, fresh=True)
    if project.quarantined:
        raise releases.quarantined(job.name)
    listed = project.release(job.version)
    if not listed:
        raise UpstreamError(f"Upstream does not list {job.name} {job.version} at present.")
    wheel = releases.best_wheel((file for file in listed if file.yanked is None), target)
    if wheel and job.skip_upstream_wheel and not wheel.private:
        detail = f"Upstream already has {wheel.filename}, which {target.name} can install."
        raise Refusal(Cause.UPSTREAM_WHEEL, detail, status=Status.SKIPPED)
    file = _the_sdist(job, project, index)
    if file is None and releases.best_sdist(listed):
        detail = f"Upstream no longer has the sdist of {job.name} {job.version} that was chosen."
        raise Refusal(Cause.NOT_FOUND, detail, "Build it again, to take the one that it has now.")
    if file is None:
        remedy = f"Install upstream's {wheel.filename}." if wheel else "Ask for an sdist."
        detail = f"{job.name} {job.version} has no sdist to build from."
        raise Refusal(Cause.NO_SDIST, detail, remedy, status=Status.UNSUPPORTED)
    return file


def _the_sdist(job: Job, project: Project, index: PackageIndex) -> File | None:
    sdists = [file for file in project.release(job.version) if file.is_sdist]
    if job.upstream_sha256:
        sdists = [one for one in sdists if index.has_hash(one, [f"sha256:{job.upstream_sha256}"])]
    return releases.best_sdist(sdists)


def check_python(name: str, version: str, requires_python: str | None, target: Target) -> None:
    """Raise Refusal unless the target has a Python that the release accepts."""
    if not target.accepts(requires_python):
        raise Refusal(
            Cause.REQUIRES_PYTHON,
            f"{name} {version} requires Python {requires_python}, "
            f"and {target.name} has {target.python_version}.",
            "Choose another target or another version.",
            status=Status.UNSUPPORTED,
        )
