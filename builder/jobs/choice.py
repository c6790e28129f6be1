"""Chooses the release, and the sdist of it, that a spec on the command line means."""

from collections.abc import Collection, Sequence

from packaging.requirements import Requirement

from builder.errors import MachineError, Refusal
from builder.model import Cause, Job, Release, Result, Verdict
from builder.pipeline.plan.source import job_for
from builder.resolve import releases
from builder.sandbox import Targets
from builder.store import Store, Wheel
from builder.upstream import File, PackageIndex


def job_for_spec(
    spec: Requirement,
    target: str,
    index: PackageIndex,
    targets: Targets,
    store: Store,
    hashes: Collection[frozenset[str]] = (),
    prereleases: bool | None = None,
) -> Job | Result:
    """Make the job for a spec. If there can be none, the result says why.

    The sdist must have one hash of each set in `hashes`.
    """
    name, version = spec.name, releases.pinned(spec.specifier)
    stored = []
    if version and not (hashes or index.has_own_files(name)):
        stored = store.wheels.of_release(Release(target, name, version))
    # A wheel from a local sdist may hold anything, so it does not stand for upstream's release.
    private = store.projects.is_private(name)
    upstreams = [wheel for wheel in stored if wheel.private_sdist == private]
    try:
        project = index.project(name, optional=bool(upstreams))
        chosen = releases.choose(project, spec.specifier, targets.get(target), prereleases)
        listed = project.release(chosen)
        if hashes:
            listed = _with_hashes(index, listed, hashes)
        file = releases.best_sdist(listed)
        if file is None and upstreams:
            return _job_of(upstreams)
        return job_for(index.identified(file) if file else listed[0], target)
    except (Refusal, MachineError) as error:
        # What was built earlier can do without upstream, whether that is down or has dropped it.
        usable = upstreams or (stored if error.cause == Cause.NOT_FOUND else [])
        if usable and error.cause != Cause.INTERRUPTED:
            if not any(wheel.quarantined for wheel in store.wheels.of_release(usable[0].release)):
                return _job_of(usable)
            error = releases.quarantined(name)
        return Result.without_build(name, version, target, Verdict.of(error))


def _job_of(wheels: Sequence[Wheel]) -> Job:
    wheel = max(wheels, key=lambda one: (one.yanked is None, one.last_wanted))
    return Job(
        **wheel.release._asdict(),
        upstream_sha256=wheel.sdist_sha256,
        from_private_index=wheel.private_sdist,
    )


def _with_hashes(
    index: PackageIndex, listed: Sequence[File], hashes: Collection[frozenset[str]]
) -> list[File]:
    sdists = [file for file in listed if file.is_sdist]
    found = [file for file in sdists if all(index.has_hash(file, allowed) for allowed in hashes)]
    if not found:
        raise Refusal(
            Cause.UNRESOLVABLE,
            f"No sdist of {listed[0].name} {listed[0].version} has one of the given hashes.",
            "Check where the hashes came from; to be built, a release needs its sdist's listed.",
        )
    return found
