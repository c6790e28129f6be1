"""The daemon: it polls upstream in one thread, and keeps an executor busy in another."""

import logging
import threading
import time

from builder.errors import Interrupted
from builder.jobs.executor import Executor
from builder.jobs.gc import GC_INTERVAL, collect_garbage
from builder.jobs.services import Services
from builder.schedule.wiring import Unattended

log = logging.getLogger("builder")


def run(services: Services, executor: Executor, stop: threading.Event) -> None:
    """Watch and build until `stop` is set."""
    parts = Unattended(services, executor)
    log.info("watching for %s", ", ".join(services.settings.served_targets))
    threading.Thread(target=_watch, args=[services, parts, stop], daemon=True).start()
    with parts.loop as loop:
        loop.keep_busy(until=stop.is_set)


def _watch(services: Services, parts: Unattended, stop: threading.Event) -> None:
    next_poll, next_gc = 0.0, time.monotonic() + 60
    while not stop.is_set():
        try:
            if time.monotonic() >= next_poll:
                next_poll = time.monotonic() + services.settings.watch.interval
                for problem in parts.watcher.poll().problems[:5]:
                    log.warning("%s", problem)
            parts.webhook.deliver()
            parts.dependencies.advance(parts.watcher.watchlist)
            if time.monotonic() >= next_gc:
                next_gc = time.monotonic() + GC_INTERVAL
                collect_garbage(services)
        except Interrupted:
            return
        except Exception as error:  # the next poll may do better; builds go on meanwhile
            log.warning("polling failed: %s", error, exc_info=log.isEnabledFor(logging.DEBUG))
        stop.wait(min(1, max(next_poll - time.monotonic(), 0.05)))
