"""Runs jobs on this machine, a thread each."""

import contextlib
import logging
import threading
from collections.abc import Collection
from dataclasses import dataclass

from builder.errors import BuilderError, MachineError
from builder.jobs.coordinator import Coordinator
from builder.sandbox.engine import Engine
from builder.sandbox.machine import Machine
from builder.store.queue import Queue, QueuedJob

log = logging.getLogger("builder")


@dataclass
class LocalExecutor:
    queue: Queue
    coordinator: Coordinator
    engine: Engine
    machine: Machine
    jobs: int  # at a time
    owner: str  # this process's id

    def __post_init__(self) -> None:
        self._threads: dict[str, threading.Thread] = {}  # by token
        self.fault: Exception | None = None  # a result that could not be stored at all

    @property
    def busy(self) -> bool:
        return bool(self._threads)

    def fill(self, targets: Collection[str], only: Collection[int] | None = None) -> None:
        while len(self._threads) < self.jobs:
            claim = self.queue.claim(self.owner, targets, only)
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
