"""Starts the jobs of the queue. On this machine, each runs in a thread."""

import contextlib
import logging
import threading
from collections.abc import Collection
from typing import Protocol

from builder.errors import BuilderError, MachineError
from builder.jobs.coordinator import Coordinator
from builder.sandbox import Machine
from builder.store import QueuedJob

log = logging.getLogger("builder")


class Executor(Protocol):
    """What the daemon needs of whoever runs its jobs: this machine, or remote workers."""

    def fill(self, targets: Collection[str]) -> None:
        """Claim and start as many jobs as there is room for."""

    def unusable(self) -> str | None:
        """Say why nothing can be built just now, if that is so."""

    def stop(self) -> None:
        """Stop, and leave unfinished jobs to be taken up again."""


class LocalExecutor:
    def __init__(self, coordinator: Coordinator, machine: Machine, jobs: int) -> None:
        self.coordinator, self.machine, self.jobs = coordinator, machine, jobs
        self.queue, self.engine = coordinator.store.queue, coordinator.engine
        self._threads: dict[str, threading.Thread] = {}  # by token
        self.fault: Exception | None = None  # a result that could not be stored at all

    @property
    def busy(self) -> bool:
        return bool(self._threads)

    def fill(self, targets: Collection[str], only: Collection[int] | None = None) -> None:
        while len(self._threads) < self.jobs:
            claim = self.queue.claim(self.coordinator.process.id, targets, only)
            if claim is None:
                return
            thread = threading.Thread(target=self._work, args=[claim], daemon=True)
            self._threads[claim.token] = thread
            thread.start()

    def unusable(self) -> str | None:
        return self.machine.cannot_build()

    def stop(self) -> None:
        self.engine.stop()
        for thread in list(self._threads.values()):
            thread.join(30)

    def _work(self, claim: QueuedJob) -> None:
        try:
            self.coordinator.run_here(claim)
        except Exception as error:
            log.debug("storing the result of %s", claim.job, exc_info=True)
            reason = MachineError.of(error) if isinstance(error, OSError) else error
            problem = MachineError(f"Its result could not be stored. {reason}", "Check the disk.")
            self._give_up(claim, problem)
        finally:
            del self._threads[claim.token]
            self.coordinator.wake()

    def _give_up(self, claim: QueuedJob, problem: MachineError) -> None:
        try:
            self.coordinator.give_up(claim, problem)
        except (BuilderError, OSError):
            self.fault = problem
            log.error("%s: %s", claim.job, problem)
            self.engine.stopping.wait(5)
            with contextlib.suppress(BuilderError):
                self.queue.release(claim)
