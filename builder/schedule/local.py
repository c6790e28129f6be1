"""Runs jobs on this machine, a thread each."""

import contextlib
import functools
import logging
import threading
from collections.abc import Collection

from builder.errors import BuilderError, MachineError
from builder.pipeline.job import Workspace, run_job
from builder.schedule.coordinator import Coordinator
from builder.store.queue import Claim

log = logging.getLogger("builder")


class LocalExecutor:
    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator, self.workshop = coordinator, coordinator.workshop
        self.active: dict[int, threading.Thread] = {}
        self.fault: Exception | None = None  # a result that could not be stored at all

    def fill(self, targets: Collection[str], only: Collection[int] | None = None) -> None:
        while len(self.active) < self.workshop.settings.jobs:
            claim = self.coordinator.queue.claim(self.workshop.owner.id, targets, only)
            if claim is None:
                return
            thread = threading.Thread(target=self._work, args=[claim], daemon=True)
            self.active[id(claim)] = thread
            thread.start()

    def unusable(self) -> str | None:
        return self.workshop.cannot_build()

    def stop(self) -> None:
        self.workshop.stop()
        for thread in list(self.active.values()):
            thread.join(30)

    def _work(self, claim: Claim) -> None:
        coordinator, observer = self.coordinator, self.coordinator.observer
        try:
            with self.workshop.owner.scratch() as scratch:
                progress = functools.partial(observer.progress, claim.job)
                workspace = Workspace(
                    coordinator.store.root / claim.log, scratch / "wheel", progress
                )
                result = run_job(claim.job, self.workshop, coordinator.built_for(claim), workspace)
                coordinator.settle(claim, result, workspace.wheel)
        except Exception as error:
            log.debug("storing the result of %s", claim.job, exc_info=True)
            problem = MachineError(f"Its result could not be stored: {error}", "Check the disk.")
            try:
                coordinator.give_up(claim, problem)
            except (BuilderError, OSError):
                self.fault = problem
                log.error("%s: %s", claim.job, problem)
                self.workshop.upstream.http.stopping.wait(5)
                with contextlib.suppress(BuilderError):
                    coordinator.queue.release(claim)
        finally:
            observer.left(claim.job)
            del self.active[id(claim)]
            coordinator.wake.set()
