"""Takes in the results of jobs. This is the one place where queue, store and index meet."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from builder.errors import BuilderError, MachineError, Refusal
from builder.index.site import Site
from builder.jobs import retries
from builder.jobs.observer import Observer
from builder.model.causes import Cause, Status
from builder.model.job import Job, Needs, Outcome, Verdict
from builder.model.record import Record
from builder.pipeline.bundle import can_bundle
from builder.pipeline.context import BuildContext
from builder.pipeline.inputs import Inputs
from builder.pipeline.job import Workspace, run_job
from builder.pipeline.log import BuildLog
from builder.store import publish
from builder.store.builds import Build, has_private_mark
from builder.store.built import BuiltSoFar
from builder.store.queue import QueuedJob
from builder.store.store import Store

MAX_ROUNDS = 50  # of one job coming back with more needs


class Coordinator:
    def __init__(self, context: BuildContext, store: Store, site: Site, observer: Observer) -> None:
        self._context, self._store, self._site, self._observer = context, store, site, observer
        self._changed = threading.Event()

    def wake(self) -> None:
        """Say that there may be something new to do."""
        self._changed.set()

    def wait(self, seconds: float) -> None:
        """Sleep until `wake` is called, or has been since the last wait."""
        self._changed.wait(seconds)
        self._changed.clear()

    def recover(self) -> None:
        """Finish or undo whatever a killed process left."""
        self._context.engine.clear_orphans()
        self._store.queue.recover(self._context.process.alive)
        self._site.refresh()

    def built_for(self, claim: QueuedJob) -> BuiltSoFar:
        return BuiltSoFar(self._store, claim.since, attended=claim.requester is not None)

    @contextlib.contextmanager
    def reporting(self, job: Job) -> Iterator[Callable[[str], None]]:
        """Yield the function through which work on a job shows its progress."""
        try:
            yield functools.partial(self._observer.progress, job)
        finally:
            self._observer.left(job)

    def run_here(self, claim: QueuedJob) -> None:
        """Run a claimed job in this thread, and settle it."""
        with self.reporting(claim.job) as progress, self._context.process.scratch() as scratch:
            workspace = Workspace(self._store.root / claim.log, scratch / "wheel", progress)
            result = run_job(claim.job, self._context, self.built_for(claim), workspace)
            self.settle(claim, result, workspace.output)

    def settle(self, claim: QueuedJob, result: Outcome | Needs, wheel: Path) -> Build | None:
        """Publish an outcome, or park a job behind its needs. Returns the build if it has ended."""
        try:
            if isinstance(result, Needs):
                return self._park(claim, result)
            if result.verdict.cause == Cause.INTERRUPTED and claim.durable:
                self._store.queue.release(claim)
                return None
            return self._publish(claim, result, wheel)
        finally:
            self.wake()

    def give_up(self, claim: QueuedJob, error: BuilderError) -> Build | None:
        """End a job on our own verdict."""
        job, verdict = claim.job.afresh(), Verdict.of(error)
        path = self._store.root / claim.log
        with contextlib.closing(BuildLog(path)) as log:
            log.result(job, verdict)
        return self._publish(claim, Outcome(job=job, verdict=verdict), path)

    def _park(self, claim: QueuedJob, needs: Needs) -> Build | None:
        if claim.rounds >= MAX_ROUNDS:
            cycle: Job | None = needs.jobs[0]
        else:
            cycle = self._store.queue.wait_for(claim, needs)
        if cycle is None:
            return None
        name = claim.job.name
        refusal = Refusal(
            Cause.DEPENDENCY_CYCLE,
            f"Building it needs {cycle.name} {cycle.version}, which in turn needs {name}.",
            "Break the cycle with `constraints` or `patches` in a recipe.",
            subject=cycle.name,
        )
        return self.give_up(claim, refusal)

    def _publish(self, claim: QueuedJob, outcome: Outcome, wheel: Path) -> Build | None:
        context, store = self._context, self._store
        job, verdict = claim.job, outcome.verdict
        private = outcome.has_private_inputs or has_private_mark(store.root / claim.log)
        if record := outcome.record:
            try:
                inputs = Inputs(context.following(job.indexes), record.lock.target)
                store.inputs.keep(inputs.to_keep(record.lock))
            except MachineError as error:
                return self.give_up(claim, error)
            address = context.settings.public_url
            address = address and context.http.public(address) + ("private/" if private else "")
            record = record.replace(index_url=address, log=Path(claim.log).name, private=private)
            outcome = outcome.replace(record=record)
        ours = verdict.status == Status.ERROR and verdict.cause != Cause.WORKER_LOST
        circumstances = retries.circumstances(context, job.release, verdict.cause)
        if record and not outcome.rebuilt:
            circumstances = retries.ONLY_TESTED
        build = publish.finish(
            store,
            claim,
            outcome,
            wheel,
            circumstances,
            private=private,
            retry=ours and claim.durable,
        )
        if build:
            if record:
                retries.unblock(store, job.name, job.target)
                self._queue_twin(claim, record)
            self._site.refresh()
            self._observer.finished(build)
        return build

    def _queue_twin(self, claim: QueuedJob, plain: Record) -> None:
        """Have a new wheel made self-contained. `builder build` asks for that by itself."""
        wanted = self._context.settings.self_contained and claim.durable and can_bundle(plain)
        if wanted and not self._store.wheels.self_contained(plain.release, plain.untagged_sha256):
            job = claim.job.afresh().replace(self_contained=True, skip_upstream_wheel=False)
            self._store.queue.add(job, claim.priority)
