"""Puts together the parts that the daemon and the sweep share."""

from builder.jobs.executor import Executor
from builder.jobs.services import Services
from builder.schedule.changes import IndexChanges
from builder.schedule.loop import BuildLoop
from builder.schedule.watched_dependencies import WatchedDependencies
from builder.schedule.watcher import Watcher


def new_watcher(s: Services) -> Watcher:
    changes = IndexChanges(s.settings, s.http, s.index, s.store)
    return Watcher(
        *(s.settings, s.store, s.site, s.index, s.targets, s.debian, changes),
        *(s.private_folder, s.retries, s.coordinator.wake, s.stopping),
    )


def new_dependencies(s: Services) -> WatchedDependencies:
    return WatchedDependencies(s.settings, s.store, s.index, s.targets, s.cache)


def new_loop(s: Services, executor: Executor) -> BuildLoop:
    return BuildLoop(executor, s.coordinator, s.machine, s.store.state, s.site, s.settings.targets)
