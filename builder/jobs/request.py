"""Builds that someone is waiting for. They share the queue with a daemon, if one runs."""

import functools
import logging
from collections import defaultdict
from collections.abc import Sequence

from builder.errors import BuilderError, Interrupted
from builder.jobs import reuse
from builder.jobs.local import LocalExecutor
from builder.jobs.restore import restore_from_record
from builder.jobs.services import Services
from builder.model.base import Release
from builder.model.causes import Cause, Status, Tested
from builder.model.job import Checkpoint, Job, Verdict
from builder.model.result import Result
from builder.pipeline.bundle import can_bundle
from builder.pipeline.bundled_libraries import replaced_libraries
from builder.resolve import releases
from builder.store import reports
from builder.store.built import untagged_file
from builder.store.queue import REQUESTED
from builder.store.wheels import Wheel

log = logging.getLogger("builder")


class BuildRequest:
    """The jobs of one command, and their results."""

    def __init__(self, services: Services, *, force: bool = False) -> None:
        """With `force`, wheels from before this request are built again."""
        self._services, self._context, self._store = services, services.context, services.store
        self._coordinator, self.force = services.coordinator, force
        self._executor = LocalExecutor(self._context, self._store.queue, self._coordinator)
        self._last_old_build = self._store.builds.last_id()
        self.results: dict[Release, Result] = {}
        self._answered: dict[Release, list[Job]] = defaultdict(list)

    @property
    def has_built(self) -> bool:
        """Whether any job has ended since this request began."""
        return self._store.builds.last_id() > self._last_old_build

    def reusable(self, job: Job) -> Wheel | None:
        """Find the wheel that was built earlier from this job's sdist, with its recipe."""
        if self.force and job.release not in self.results:
            return None
        plain = reuse.stored_wheel(self._context, self._store, job)
        is_fresh = job.release in self.results or job.self_contained
        if plain and not (is_fresh or reuse.follows_recipe(self._context, self._store, plain)):
            return None
        if plain and job.self_contained:
            twin = self._store.wheels.self_contained(job.release, plain.untagged_sha256)
            return None if twin and self._is_outdated(twin) else twin
        return plain

    def _is_outdated(self, twin: Wheel) -> bool:
        """Whether Debian has replaced a library that a self-contained wheel carries."""
        record, context = self._store.records.read(twin), self._context
        if problem := context.debian.refresh(record.lock.target.suite):
            log.warning("warning: %s may carry outdated libraries. %s", twin.filename, problem)
        if replaced := replaced_libraries(record, context.targets, context.debian):
            log.warning("Debian has updated %s in %s.", ", ".join(replaced), twin.filename)
        return bool(replaced)

    def has_answered(self, job: Job) -> bool:
        """Whether a job has its result, and there is nothing more to do for it."""
        result = self.results.get(job.release)
        if any(_covers(earlier, job) for earlier in self._answered[job.release]):
            return True
        if result is None or self._answered[job.release]:
            return False
        # It was built on the way, perhaps with less of a test than is now asked for.
        wheel = self.reusable(job)
        return not result.succeeded or (wheel is not None and not self._needs_test(job, wheel))

    def build(self, jobs: Sequence[Job]) -> None:
        """Return when each job has a result. Those built on the way get one too."""
        wanted: dict[Release, Job] = {}
        for job in jobs:
            if work := self._work_for(job.replace(accel=self._context.settings.accel)):
                wanted.setdefault(job.release, work)
        try:
            if wanted:
                self._run(wanted)
        finally:
            self._services.site.refresh()
        for job in jobs:
            self._answered[job.release].append(job)
            self._warn_if_too_late(job)

    def _warn_if_too_late(self, job: Job) -> None:
        """A recipe cannot take back what was published before it said `private = true`."""
        result = self.results.get(job.release)
        if (
            result
            and result.wheel
            and not result.private
            and self._context.recipes.for_job(job)[0].private
        ):
            log.warning(
                "warning: %s was published before its recipe made it private. "
                "Run `builder remove` on it, and build it again.",
                result.wheel.name,
            )

    def make_self_contained(self, jobs: Sequence[Job]) -> None:
        """Replace the result of each job that gave a compiled wheel with that of its twin."""
        twins = []
        for job in jobs:
            plain = self.reusable(job) if self.results[job.release].succeeded else None
            if plain and can_bundle(self._store.records.read(plain)):
                twins.append(job.replace(self_contained=True))
        for job in twins:
            self.results.pop(job.release, None)
        self.build(twins)

    def _work_for(self, job: Job) -> Job | None:
        """Return what is left to do for a job. If that is nothing, it has its result."""
        wheel = self.reusable(job)
        if wheel is None:
            return job
        try:
            if wheel.quarantined:
                raise releases.quarantined(wheel.name)
            if not (wheel.is_intact or self._restore(job, wheel)):
                return job  # the new wheel will take the next build tag
            if self._needs_test(job, wheel):
                return self._test_again(job, wheel)
        except Interrupted:
            raise
        except BuilderError as error:
            verdict = Verdict.of(error)
            self.results[job.release] = Result.without_build(
                job.name, job.version, job.target, verdict
            )
            return None
        self.results.setdefault(job.release, self._reused(wheel))
        return None

    def _restore(self, job: Job, wheel: Wheel) -> bool:
        with self._coordinator.reporting(job) as progress:
            return restore_from_record(self._services, wheel, progress)

    def _needs_test(self, job: Job, wheel: Wheel) -> bool:
        """Whether more of a test is asked for than the wheel's record shows."""
        tests = self._context.recipes.tests_for(job)
        if job.tests.command or not tests.may_build:
            return job.tests.command is not None
        record = self._store.records.read(wheel)
        run = record.test_run
        if run is None:  # from before requirements were installed for the test
            return tests.command is not None or record.tested == Tested.PARTIAL
        if tests.command and (run.command, run.requires) != (tests.command, tests.requires):
            return True
        since = (w for name in run.missing for w in self._store.wheels.of_project(name, job.target))
        arrived = any(other.published > run.at.timestamp() for other in since)
        return bool(run.missing) and (arrived or not run.with_deps)

    def _test_again(self, job: Job, wheel: Wheel) -> Job | None:
        """Make the job that starts from a stored wheel, and only tests it."""
        context = self._context
        if not context.recipes.tests_for(job).command and context.machine.cannot_build():
            self.results.setdefault(job.release, self._reused(wheel))  # as it was tested before
            return None
        if untagged := untagged_file(self._store, wheel):
            context.cache.add(untagged)
        return job.replace(checkpoint=Checkpoint.of_published(self._store.records.read(wheel)))

    def _reused(self, wheel: Wheel) -> Result:
        self._store.wheels.choose(wheel)
        result = reports.result(self._store, self._store.builds.that_made(wheel), wheel)
        warnings = result.warnings
        if wheel.yanked is not None:
            warnings += ("It is yanked; `builder unyank` offers it again.",)
        return result.replace(reused=True, warnings=warnings)

    def _run(self, wanted: dict[Release, Job]) -> None:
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
            self._services.site.refresh_overview()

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
        job_id = queue.requested_id(job.release)
        if job_id is None:  # again, if another command that wanted it too was interrupted
            job_id = queue.add(job, REQUESTED, uploaded=0, requester=requester)
        return queue.below(job_id)

    def _collect(self, release: Release, job: Job | None) -> bool:
        """Take a release's result, if a build that answers `job` has ended during this request."""
        build = self._store.builds.latest(release)
        if build is None or build.id <= self._last_old_build:
            return False
        if build.status == Status.SKIPPED or build.cause == Cause.INTERRUPTED:
            return False
        outcome = build.details()
        if job and not _covers(outcome.job, job):
            return False
        result = reports.result(self._store, build)
        self.results[release] = result.replace(reused=result.succeeded and not outcome.rebuilt)
        return True


def _covers(done: Job, asked: Job) -> bool:
    """Whether the result of one job answers another for the same release."""
    same_command = done.tests.command == asked.tests.command or not asked.tests.command
    as_whole = done.tests.with_deps or not asked.tests.with_deps
    same_kind = done.self_contained == asked.self_contained
    return done.has_same_sdist(asked) and same_kind and same_command and as_whole
