"""The unattended modes: the daemon, and one pass of it for cron."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from builder.errors import BuilderError, Interrupted, MachineError, UsageError
from builder.pipeline.verify import Verification
from builder.schedule import upkeep
from builder.schedule.coordinator import Coordinator, Executor
from builder.schedule.dependencies import Dependencies
from builder.schedule.local import LocalExecutor
from builder.schedule.watcher import Watcher
from builder.store.rows import Build

DEFAULT_PORT = 8000
GC_INTERVAL = 3600
REVERIFY_AFTER = 86400
log = logging.getLogger("builder")


@contextlib.contextmanager
def _working(coordinator: Coordinator, *, serve: bool) -> Iterator[Executor]:
    """An executor, and the server if one is asked for or if workers need it."""
    settings = coordinator.settings
    with contextlib.ExitStack() as stack:
        executor: Executor = LocalExecutor(coordinator)
        routes = []
        if settings.broker_url:
            if not settings.token:
                raise UsageError(
                    "BUILDER_BROKER_URL is set, but BUILDER_TOKEN is not.",
                    "Set the same long random token here and on every worker.",
                )
            from builder.schedule.remote import RemoteExecutor
            from builder.schedule.routes import WorkerRoutes

            executor, routes = RemoteExecutor(coordinator), WorkerRoutes(coordinator).routes()
        else:
            coordinator.queue.recover(coordinator.workshop.owner.alive, remote_ok=False)
        if serve or routes:
            from builder.index import server

            coordinator.site.refresh_overview()
            app = server.application(coordinator.site, coordinator.workshop.upstream, routes)
            port = DEFAULT_PORT if settings.serve.port is None else settings.serve.port
            log.info(
                "serving %s", stack.enter_context(server.serving(app, settings.serve.host, port))
            )
        try:
            yield executor
        finally:
            executor.stop()
            coordinator.store.db.set("paused", None)
            coordinator.site.refresh()
            coordinator.site.refresh_overview()


def run(coordinator: Coordinator, watcher: Watcher, stop: threading.Event) -> None:
    settings = coordinator.settings
    dependencies = Dependencies(coordinator)

    def watch() -> None:
        next_poll, next_gc = 0.0, time.monotonic() + 60
        while not stop.is_set():
            try:
                if time.monotonic() >= next_poll:
                    next_poll = time.monotonic() + settings.watch.interval
                    watcher.poll()
                    for problem in watcher.problems[:5]:
                        log.warning("%s", problem)
                dependencies.advance(watcher.list)
                if time.monotonic() >= next_gc:
                    next_gc = time.monotonic() + GC_INTERVAL
                    upkeep.collect_garbage(coordinator)
            except Interrupted:
                return
            except Exception as error:  # the next poll may do better; builds go on meanwhile
                log.warning("polling failed: %s", error, exc_info=log.isEnabledFor(logging.DEBUG))
            stop.wait(min(1, max(next_poll - time.monotonic(), 0.05)))

    with _working(coordinator, serve=settings.serve.port is not None) as executor:
        log.info("watching for %s", ", ".join(settings.targets))
        threading.Thread(target=watch, daemon=True).start()
        coordinator.drive(executor, settings.targets, stop.is_set)


@dataclass
class Sweep:
    builds: list[Build] = field(default_factory=list)
    new_failures: list[Build] = field(default_factory=list)
    yanks: list[str] = field(default_factory=list)
    differences: list[Verification] = field(default_factory=list)  # newly found
    problems: list[str] = field(default_factory=list)
    newly_unusable: bool = False
    left: int = 0


def sweep(coordinator: Coordinator, watcher: Watcher, stop: threading.Event) -> Sweep:
    store, settings = coordinator.store, coordinator.settings
    workshop = coordinator.workshop
    first = store.db.value("SELECT coalesce(max(id), 0) FROM builds")
    started = time.time()
    report = Sweep()
    dependencies = Dependencies(coordinator)

    def enforce_budget() -> None:
        stop.wait(settings.watch.sweep_budget)
        stop.set()
        coordinator.workshop.stop()

    def done() -> bool:
        if paused := store.db.get("paused"):
            waiting = coordinator.queue.busy(settings.targets)
            report.problems += [f"Building is paused: {paused}."] if waiting else []
            return True
        dependencies.advance(watcher.list)
        return stop.is_set() or not coordinator.queue.busy(settings.targets)

    threading.Thread(target=enforce_budget, daemon=True).start()
    with contextlib.suppress(Interrupted), _working(coordinator, serve=False) as executor:
        store.db.set("paused", None)
        watcher.poll()
        coordinator.drive(executor, settings.targets, done)
        if not (stop.is_set() or workshop.cannot_build() or workshop.low_disk()):
            _reverify(coordinator, report, started)
            upkeep.collect_garbage(coordinator)

    report.yanks = watcher.yanks
    report.problems += watcher.problems
    report.builds = store.builds_where("id > ? AND latest ORDER BY id", first)
    report.new_failures = [
        build for build in report.builds if _is_new_failure(coordinator, build, first)
    ]
    report.left = coordinator.queue.counts()["ready"] if stop.is_set() else 0
    report.newly_unusable = bool(report.problems) and not store.db.get("sweep.unusable")
    store.db.set("sweep.unusable", bool(report.problems))
    return report


def _is_new_failure(coordinator: Coordinator, build: Build, first: int) -> bool:
    earlier = coordinator.store.db.value(
        "SELECT coalesce(cause, '') FROM builds WHERE (name, version, target) = (?, ?, ?)"
        " AND id <= ? AND status != 'error' ORDER BY id DESC LIMIT 1",
        *(build.name, build.version, build.target, first),
    )
    return build.status in ("failed", "unsupported") and earlier != build.cause


def _reverify(coordinator: Coordinator, report: Sweep, started: float) -> None:
    condition = (
        "published < ? AND verified_at < ? AND yanked IS NULL ORDER BY verified_at, id LIMIT ?"
    )
    count = coordinator.settings.watch.reverify
    for wheel in list(
        coordinator.store.wheels_where(condition, started, started - REVERIFY_AFTER, count)
    ):
        try:
            result = upkeep.verify_published(coordinator, wheel)
        except Interrupted:
            raise
        except (BuilderError, OSError) as error:
            coordinator.store.set_verified(wheel, None)
            report.problems.append(f"Could not re-verify {wheel.filename}: {error}")
            if isinstance(error, MachineError):
                return
        else:
            if not result.verified and wheel.verified is not False:
                report.differences.append(result)
