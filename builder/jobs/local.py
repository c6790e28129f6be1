"""Runs jobs on this machine, a thread each."""

import contextlib
import logging
import threading
from collections.abc import Collection

from builder.errors import BuilderError, MachineError
from builder.jobs.coordinator import Coordinator
from builder.pipeline.context import BuildContext
from builder.store.queue import Queue, QueuedJob

log = logging.getLogger("builder")


class LocalExecutor:
    def __init__(self, context: BuildContext, queue: Queue, coordinator: Coordinator) -> None:
        self._context, self._queue, self._coordinator = context, queue, coordinator
        self._threads: dict[str, threading.Thread] = {}  # by token
        self.fault: Exception | None = None  # a result that could not be stored at all

    @property
    def busy(self) -> bool:
        return bool(self._threads)

    def fill(self, targets: Collection[str], only: Collection[int] | None = None) -> None:
        while len(self._threads) < self._context.settings.jobs:
            claim = self._queue.claim(self._context.process.id, targets, only)
            if claim is None:
                return
            thread = threading.Thread(target=self._work, args=[claim], daemon=True)
            self._threads[claim.token] = thread
            thread.start()

    def unusable(self) -> str | None:
        return self._context.machine.cannot_build()

    def stop(self) -> None:
        self._context.engine.stop()
        for thread in list(self._threads.values()):
            thread.join(30)

    def _work(self, claim: QueuedJob) -> None:
        try:
            self._coordinator.run_here(claim)
        except Exception as error:
            log.debug("storing the result of %s", claim.job, exc_info=True)
            reason = MachineError.of(error) if isinstance(error, OSError) else error
            problem = MachineError(f"Its result could not be stored. {reason}", "Check the disk.")
            self._give_up(claim, problem)
        finally:
            del self._threads[claim.token]
            self._coordinator.wake()

    def _give_up(self, claim: QueuedJob, problem: MachineError) -> None:
        try:
            self._coordinator.give_up(claim, problem)
        except (BuilderError, OSError):
            self.fault = problem
            log.error("%s: %s", claim.job, problem)
            self._context.stopping.wait(5)
            with contextlib.suppress(BuilderError):
                self._queue.release(claim)
