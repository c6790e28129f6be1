"""Queues what watched releases need at run time."""

import logging

from packaging.requirements import Requirement

from builder.errors import Interrupted, MachineError
from builder.model.base import Release
from builder.model.causes import Status
from builder.model.job import Job
from builder.pipeline.context import BuildContext
from builder.pipeline.runtime import Action, RuntimeResolver
from builder.resolve.dependency import Dependency
from builder.resolve.sources import indexes_for
from builder.schedule.wanted import watched_job
from builder.schedule.watchlist import Watchlist
from builder.store.built import BuiltSoFar
from builder.store.queue import NEEDED
from builder.store.store import Store

log = logging.getLogger("builder")


class WatchedDependencies:
    def __init__(self, context: BuildContext, store: Store) -> None:
        self._context, self._store = context, store
        self._awaited: dict[tuple[str, str], list[Release]] = {}

    def advance(self, watchlist: Watchlist) -> None:
        """Queue more of each release's dependencies, since every build can reveal further ones."""
        settings, store = self._context.settings, self._store
        if not settings.watch.with_deps:
            return
        for target, text in store.watch.wanted_dependencies():
            still_building = any(map(store.queue.find, self._awaited.get((target, text), ())))
            if target not in settings.targets or still_building:
                continue
            try:
                jobs = self._unbuilt(target, Requirement(text), watchlist)
            except Interrupted:
                raise
            except MachineError as error:
                log.warning("%s: %s", text, error.message)
                return
            for job in jobs:
                if not (job.name == Requirement(text).name and store.queue.find(job.release)):
                    store.queue.add(job, NEEDED)
            self._awaited[target, text] = [job.release for job in jobs]
            if not jobs:
                store.watch.dependencies_done(target, text)
                del self._awaited[target, text]

    def _unbuilt(self, target: str, watched: Requirement, watchlist: Watchlist) -> list[Job]:
        system = self._context.targets.get(target)
        indexes = indexes_for(watchlist.listed, self._context.index, [system])
        context = self._context.following(indexes)
        built = BuiltSoFar(self._store, since=0, attended=False)
        resolver = RuntimeResolver(
            context.index, context.cache, built, system, prereleases=watchlist.prereleases
        )
        root = Dependency.of(watched, (f"watched {watched}",))
        found = resolver.resolve([root], watchlist.limits(system))
        for problem in found.problems:
            log.warning("%s", problem.reason)
        return [
            watched_job(context.settings, one.file, target, context.index.indexes)
            for one in found.dependencies
            if one.action == Action.BUILD or (one.verdict and one.verdict.status == Status.ERROR)
            if not watchlist.excludes(one.file.name, str(one.file.version))
        ]
