"""The one place where queue, store and index meet: it hands out jobs and takes in results."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Protocol

from builder.config import Settings
from builder.errors import MachineError, Refusal
from builder.index.site import Site
from builder.model import Job, Needs, Outcome, Verdict
from builder.pipeline.inputs import Inputs
from builder.pipeline.log import BuildLog
from builder.pipeline.workshop import Workshop
from builder.schedule import retries
from builder.schedule.private import PrivateSources
from builder.store.queue import Claim
from builder.store.results import BuiltSoFar, Store
from builder.store.rows import Build

MAX_ROUNDS = 50  # of one job coming back with more needs
log = logging.getLogger("builder")


class Executor(Protocol):
    def fill(self, targets: Collection[str], only: Collection[int] | None = None) -> None:
        """Claim and start as many jobs as there is room for."""

    def unusable(self) -> str | None:
        """Why nothing can be built just now."""

    def stop(self) -> None:
        """Leave unfinished jobs to be taken up again."""


class Observer:
    """Hears of jobs as they go. The command line overrides these."""

    def progress(self, job: Job, text: str) -> None:
        log.debug("%s: %s", job, text)

    def left(self, job: Job) -> None:
        """The job no longer runs here, whether or not it has a result."""

    def finished(self, build: Build) -> None:
        outcome = f"{build.status}/{build.cause}: {build.detail}" if build.cause else build.status
        log.info("%s %s (%s): %s", build.name, build.version, build.target, outcome)


class Coordinator:
    def __init__(self, workshop: Workshop, observer: Observer | None = None) -> None:
        self.workshop, self.settings = workshop, workshop.settings
        self.observer = observer or Observer()
        self.store = Store(self.settings.data_dir)
        self.queue = self.store.queue
        self.site = Site(self.store, self.settings)
        self.private = PrivateSources(self.store, workshop.upstream)
        self.wake = threading.Event()  # set when there may be something new to do

    @classmethod
    @contextlib.contextmanager
    def open(cls, settings: Settings, observer: Observer | None = None) -> Iterator["Coordinator"]:
        with Workshop(settings) as workshop:
            coordinator = cls(workshop, observer)
            coordinator.recover()
            if coordinator.store.stale("root") and not workshop.owner.others_alive():
                coordinator.site.refresh_overview()
            yield coordinator

    def recover(self) -> None:
        """Finish or undo whatever a killed process left."""
        self.workshop.clear_orphans()
        self.queue.recover(self.workshop.owner.alive)
        self.site.refresh()

    def built_for(self, claim: Claim) -> BuiltSoFar:
        return BuiltSoFar(self.store, claim.since, claim.attended)

    def settle(self, claim: Claim, result: Outcome | Needs, wheel: Path) -> Build | None:
        try:
            if isinstance(result, Needs):
                return self._park(claim, result)
            if result.verdict.cause == "interrupted" and claim.durable:
                self.queue.release(claim)
                return None
            return self._publish(claim, result, wheel)
        finally:
            self.wake.set()

    def give_up(self, claim: Claim, error: Refusal | MachineError) -> Build | None:
        """End a job on our own verdict."""
        job, verdict = claim.job, Verdict.of(error)
        path = self.store.root / claim.log
        with contextlib.closing(BuildLog(path, lambda text: None)) as build_log:
            build_log.result(job, verdict)
        return self._publish(claim, Outcome(job=job, verdict=verdict), path)

    def _park(self, claim: Claim, needs: Needs) -> Build | None:
        job = claim.job
        cycle = (
            needs.jobs[0] if claim.rounds >= MAX_ROUNDS else self.queue.wait_for(claim, needs.jobs)
        )
        if cycle is None:
            return None
        detail = f"Building it needs {cycle.name} {cycle.version}, which in turn needs {job.name}."
        remedy = "Break the cycle with `constraints` or `patches` in a recipe."
        return self.give_up(claim, Refusal("dependency-cycle", detail, remedy, subject=cycle.name))

    def _publish(self, claim: Claim, outcome: Outcome, wheel: Path) -> Build | None:
        job, verdict = claim.job, outcome.verdict
        if record := outcome.record:
            try:
                self.store.keep(Inputs(self.workshop, record.lock.target).to_keep(record.lock))
            except MachineError as error:
                return self.give_up(claim, error)
            address = self.settings.public_url and self.workshop.cache.http.public(
                self.settings.public_url
            )
            outcome = outcome.replace(record=record.replace(index_url=address))
        retry = verdict.status == "error" and claim.durable and verdict.cause != "worker-lost"
        circumstances = retries.circumstances(self.workshop, job, verdict.cause)
        build = self.store.finish(claim, outcome, wheel, circumstances, retry=retry)
        if build:
            if record:
                retries.unblock(self.store, job.name, job.target)
            self.site.refresh()
            self.observer.finished(build)
        return build

    def drive(
        self,
        executor: Executor,
        targets: Collection[str],
        until: Callable[[], bool],
    ) -> None:
        """The unattended loop: keep the executor busy, and pause while it cannot work."""
        checked = recovered = 0.0
        paused = None
        while not until():
            self.wake.clear()
            try:
                if time.monotonic() - checked > 2:
                    before, paused = paused, self.workshop.low_disk() or executor.unusable()
                    checked = time.monotonic()
                    if paused != before:
                        log.warning(
                            "building is paused: %s" if paused else "building resumes%s",
                            paused or "",
                        )
                    self.store.db.set("paused", paused)
                if time.monotonic() - recovered > 10:
                    self.recover()
                    recovered = time.monotonic()
                if not paused:
                    executor.fill(targets)
                self.site.refresh_overview(batched=True)
            except (MachineError, OSError) as error:
                log.warning("%s", error)
                time.sleep(2)
            self.wake.wait(0.25)
