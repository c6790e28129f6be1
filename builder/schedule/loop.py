"""The unattended build loop, which the daemon and the sweep share."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from builder.errors import MachineError
from builder.jobs.executor import Executor
from builder.jobs.services import Services

CHECK_INTERVAL, RECOVER_INTERVAL = 2, 10  # seconds
log = logging.getLogger("builder")


@contextlib.contextmanager
def working(services: Services, executor: Executor) -> Iterator[None]:
    """On leaving, stop the executor and bring the index up to date."""
    try:
        yield
    finally:
        executor.stop()
        services.store.state.set("paused", None)
        services.site.refresh()
        services.site.refresh_overview()


def keep_busy(services: Services, executor: Executor, until: Callable[[], bool]) -> None:
    """Hand queued jobs to the executor, pausing while it cannot work."""
    context, store, coordinator = services.context, services.store, services.coordinator
    checked = recovered = 0.0
    paused = None
    while not until():
        try:
            if time.monotonic() - checked > CHECK_INTERVAL:
                before, paused = paused, context.machine.low_disk() or executor.unusable()
                checked = time.monotonic()
                if paused != before:
                    log.info(f"building is paused: {paused}" if paused else "building resumes")
                store.state.set("paused", paused)
            if time.monotonic() - recovered > RECOVER_INTERVAL:
                coordinator.recover()
                recovered = time.monotonic()
            if not paused:
                executor.fill(context.settings.targets)
            services.site.refresh_overview(batched=True)
        except (MachineError, OSError) as error:
            log.warning("%s", error)
            time.sleep(2)
        coordinator.wait(0.25)
