"""Builds what watched releases need at run time."""

import logging

from packaging.requirements import Requirement

from builder.errors import Interrupted, MachineError
from builder.pipeline.plan import job_for
from builder.resolve.provider import Need
from builder.schedule.closure import Resolver
from builder.schedule.coordinator import Coordinator
from builder.schedule.watchlist import Watchlist
from builder.store.queue import NEEDED, Key, key_of
from builder.store.results import BuiltSoFar

log = logging.getLogger("builder")


class Dependencies:
    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator = coordinator
        self.memory = coordinator.private.memory
        self._awaited: dict[tuple[str, str], list[Key]] = {}

    def advance(self, watching: Watchlist) -> None:
        """A build can reveal more requirements, so each closure is resolved until it is whole."""
        queue, settings = self.coordinator.queue, self.coordinator.settings
        for closure in self.memory.open_closures() if settings.watch.with_deps else ():
            target, text = closure
            if target not in settings.targets or any(
                map(queue.row, self._awaited.get(closure, ()))
            ):
                continue
            try:
                built = BuiltSoFar(self.coordinator.store, 0, False)
                resolver = Resolver(self.coordinator.workshop, built, target)
                found = resolver.resolve([Need.of(Requirement(text), (f"watched {text}",))])
            except Interrupted:
                raise
            except MachineError as error:
                log.warning("%s: %s", text, error.message)
                return
            for problem in found.problems:
                log.warning("%s", problem.reason)
            jobs = [
                job_for(item.file, target).replace(accel=settings.accel)
                for item in found.items
                if item.action == "build" or (item.verdict and item.verdict.status == "error")
                if not watching.excludes(item.file.name, str(item.file.version))
            ]
            for job in jobs:
                if not (job.name == Requirement(text).name and queue.row(key_of(job))):
                    queue.add(job, NEEDED)
            self._awaited[closure] = [key_of(job) for job in jobs]
            if not jobs:
                self.memory.close_closure(*closure)
                del self._awaited[closure]
