"""Queues what watched releases need at run time."""

import logging
from dataclasses import dataclass, field

from packaging.requirements import Requirement

from builder.config import Settings
from builder.errors import Interrupted, MachineError
from builder.model import Job, Release, Status
from builder.resolve.dependency import Dependency
from builder.resolve.named_indexes import indexes_for
from builder.resolve.runtime_resolver import Action, RuntimeResolver
from builder.sandbox import Targets
from builder.schedule.wanted import watched_job
from builder.schedule.watchlist import Watchlist
from builder.store import BuiltSoFar, Store
from builder.store.queue import NEEDED
from builder.upstream import PackageIndex

log = logging.getLogger("builder")


@dataclass
class WatchedDependencies:
    settings: Settings
    store: Store
    index: PackageIndex
    targets: Targets
    _awaited: dict[tuple[str, str], list[Release]] = field(default_factory=dict)

    def advance(self, watchlist: Watchlist) -> None:
        """Queue more of each release's dependencies, since every build can reveal further ones."""
        settings, store = self.settings, self.store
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
        system = self.targets.get(target)
        index = self.index.following(indexes_for(watchlist.listed, self.index, [system]))
        built = BuiltSoFar(self.store, since=0, attended=False)
        resolver = RuntimeResolver(index, built, system, watchlist.prereleases)
        root = Dependency.of(watched, (f"watched {watched}",))
        found = resolver.resolve([root], watchlist.limits(system))
        for problem in found.problems:
            log.warning("%s", problem.reason)
        return [
            watched_job(self.settings, one.file, target, index.indexes)
            for one in found.dependencies
            if one.action == Action.BUILD or (one.verdict and one.verdict.status == Status.ERROR)
            if not watchlist.excludes(one.file.name, str(one.file.version))
        ]
