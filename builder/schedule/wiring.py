"""Puts together the parts that the daemon and the sweep share."""

import logging

from builder.index.on_demand import OnDemand
from builder.jobs.dry_run import MetadataAsker
from builder.jobs.executor import Executor
from builder.jobs.services import Services
from builder.model import Job
from builder.sandbox import host
from builder.schedule.changes import IndexChanges
from builder.schedule.loop import BuildLoop
from builder.schedule.watched_dependencies import WatchedDependencies
from builder.schedule.watcher import Watcher
from builder.schedule.webhook import Webhook
from builder.store import BuiltSoFar
from builder.upstream import File

log = logging.getLogger("builder")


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


def open_on_demand(s: Services) -> OnDemand:
    """Set up building on demand, for each target that can be built for."""
    settings, has_workers = s.settings, bool(s.settings.broker_url)
    targets = {name: s.targets.get(name) for name in settings.served_targets}
    for name, target in list(targets.items()):
        if not (has_workers or name in settings.targets or host.can_run(target.architecture)):
            log.warning(
                "%s is not built on demand, for want of its QEMU: see `builder doctor`", name
            )
            del targets[name]
    built = BuiltSoFar(s.store, since=0, attended=False)
    asker = MetadataAsker(s.coordinator, built, s.recipes, s.targets, s.cache)

    def ask_backend(file: File, job: Job) -> bytes | None:
        # A coordinator leaves strangers' code to its workers, and they only make whole wheels.
        is_private = s.recipes.for_job(job)[0].private
        return None if has_workers or is_private else asker.text(file, job)

    stopping, wake = s.engine.stopping, s.coordinator.wake
    return OnDemand(settings, s.store, s.index, targets, s.recipes, stopping, wake, ask_backend)
