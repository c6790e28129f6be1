"""Puts together the parts that the daemon and the sweep share."""

from builder.jobs.executor import Executor
from builder.jobs.services import Services
from builder.schedule.changes import IndexChanges
from builder.schedule.loop import BuildLoop
from builder.schedule.watched_dependencies import WatchedDependencies
from builder.schedule.watcher import Watcher
from builder.schedule.webhook import Webhook


class Unattended:
    def __init__(self, s: Services, executor: Executor) -> None:
        settings, store, index = s.settings, s.store, s.index
        changes = IndexChanges(settings, s.http, index, store)
        self.watcher = Watcher(
            settings, s.coordinator, index, s.targets, s.debian, changes, s.private_folder
        )
        self.dependencies = WatchedDependencies(settings, store, index, s.targets)
        self.webhook = Webhook(settings, store, s.http)
        self.loop = BuildLoop(executor, s.coordinator, s.machine, store.state, s.site)
