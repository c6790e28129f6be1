"""Builds that someone is waiting for. They share the queue with a daemon, if one runs."""

import functools
from collections.abc import Sequence

from packaging.requirements import Requirement

from builder.errors import MachineError, Refusal
from builder.jobs.local import LocalExecutor
from builder.jobs.services import Services
from builder.model.base import Release
from builder.model.causes import Cause, Status
from builder.model.job import Job, Verdict
from builder.model.result import Result
from builder.pipeline.source import job_for
from builder.resolve import releases
from builder.store import reports
from builder.store.queue import REQUESTED
from builder.store.wheels import Wheel


class BuildRequest:
    """The jobs of one command, and their results."""

    def __init__(self, services: Services, *, force: bool = False) -> None:
        """With `force`, wheels from before this request are built again."""
        self._context, self._store, self._site = services.context, services.store, services.site
        self._coordinator, self.force = services.coordinator, force
        self._executor = LocalExecutor(self._context, self._store.queue, self._coordinator)
        self._last_old_build = self._store.builds.last_id()
        self.results: dict[Release, Result] = {}

    def job_for_spec(self, spec: Requirement, target: str) -> Job | Result:
        """Choose the release that a spec means. If there is none, the result says why."""
        index, name, version = self._context.index, spec.name, releases.pinned(spec.specifier)
        if version and not (self.force or index.has_own_files(name)):
            wheel = self._store.wheels.best(Release(target, name, version))
            if wheel and wheel.path.exists():  # no need to ask upstream, or for it to be up
                return Job(name=name, version=wheel.version, target=target)
        try:
            project = index.project(name)
            chosen = releases.choose(project, spec.specifier, self._context.targets.get(target))
        except (Refusal, MachineError) as error:
            return Result.without_build(name, version, target, Verdict.of(error))
        listed = project.release(chosen)
        return job_for(releases.best_sdist(listed) or listed[0], target)

    def reusable(self, job: Job) -> Wheel | None:
        """Find a wheel that makes this job needless."""
        if self.force and job.release not in self.results:
            return None
        wheel = self._store.wheels.best(job.release, job.sdist_sha256)
        return wheel if wheel and wheel.path.exists() else None

    def build(self, jobs: Sequence[Job]) -> None:
        """Return when each job has a result. Those built on the way get one too."""
        wanted: dict[Release, Job] = {}
        for job in jobs:
            if wheel := self.reusable(job):
                self.results.setdefault(job.release, self._reused(wheel))
            else:
                wanted[job.release] = job.replace(accel=self._context.settings.accel)
        if not wanted:
            return
        # A daemon or a worker that takes one of these jobs has no other way to a local sdist.
        local = [job.sdist.sha256 for job in wanted.values() if job.sdist]
        cached = self._context.cache.path
        self._store.inputs.keep({digest: functools.partial(cached, digest) for digest in local})
        try:
            self._wait(wanted)
        except BaseException:
            self._executor.stop()
            raise
        finally:
            self._store.queue.withdraw(self._context.process.id)
            self._site.refresh()
            self._site.refresh_overview()

    def _reused(self, wheel: Wheel) -> Result:
        result = reports.result(self._store, self._store.builds.that_made(wheel), wheel)
        warnings = result.warnings
        if wheel.yanked is not None:
            warnings += ("It is yanked; `builder unyank` offers it again.",)
        return result.replace(reused=True, warnings=warnings)

    def _wait(self, wanted: dict[Release, Job]) -> None:
        queue, process = self._store.queue, self._context.process
        asked, targets = set(wanted), {release.target for release in wanted}
        on_the_way: dict[Release, None] = {}
        while wanted or self._executor.busy:
            with self._store.transaction():
                for release, job in list(wanted.items()):
                    if self._collect(release, job):
                        del wanted[release]
                ids = {job_id for job in wanted.values() for job_id in self._ensure_queued(job)}
                on_the_way |= dict.fromkeys(queue.releases(ids))
                queue.hurry(ids, process.id)
            if self._executor.fault:
                raise self._executor.fault
            queue.recover(process.alive)
            self._executor.fill(targets, ids)
            if wanted or self._executor.busy:
                self._coordinator.wait(0.3)
        for release in on_the_way:
            if release not in asked:
                self._collect(release, None)

    def _ensure_queued(self, job: Job) -> list[int]:
        """Queue a job, and return its id with those of all that it waits for."""
        queue, requester = self._store.queue, self._context.process.id
        queued = queue.find(job.release)
        if queued and queued.requester:
            return queue.below(queued.id)
        # This happens again if another command that wanted it too is interrupted.
        return queue.below(queue.add(job, REQUESTED, uploaded=0, requester=requester))

    def _collect(self, release: Release, job: Job | None) -> bool:
        """Take a release's result, if a build that answers `job` has ended during this request."""
        build = self._store.builds.latest(release)
        if build is None or build.id <= self._last_old_build:
            return False
        if build.status == Status.SKIPPED or build.cause == Cause.INTERRUPTED:
            return False
        if job and job.sdist and build.details().job.sdist != job.sdist:
            return False
        self.results[release] = reports.result(self._store, build)
        return True
