"""The unattended build loop, which the daemon and the sweep share."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from builder.errors import MachineError
from builder.index.site import Site
from builder.jobs.coordinator import Coordinator
from builder.jobs.executor import Executor
from builder.sandbox import Machine
from builder.store.state import State

CHECK_INTERVAL, RECOVER_INTERVAL = 2, 10  # seconds
log = logging.getLogger("builder")


@dataclass(frozen=True)
class BuildLoop:
    """On leaving a `with`, it stops the executor and brings the index up to date."""

    executor: Executor
    coordinator: Coordinator
    machine: Machine
    state: State
    site: Site

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.executor.stop()
        self.state.set("paused", None)
        self.site.refresh()
        self.site.refresh_overview()

    def keep_busy(self, until: Callable[[], bool]) -> None:
        """Hand queued jobs to the executor, pausing while it cannot work."""
        checked = recovered = 0.0
        paused = None
        while not until():
            try:
                if time.monotonic() - checked > CHECK_INTERVAL:
                    before, paused = paused, self.machine.low_disk() or self.executor.unusable()
                    checked = time.monotonic()
                    if paused != before:
                        log.info(f"building is paused: {paused}" if paused else "building resumes")
                    self.state.set("paused", paused)
                if time.monotonic() - recovered > RECOVER_INTERVAL:
                    self.coordinator.recover()
                    recovered = time.monotonic()
                if not paused:
                    self.executor.fill(self.coordinator.settings.served_targets)
                self.site.refresh_overview(batched=True)
            except (MachineError, OSError) as error:
                log.warning("%s", error)
                time.sleep(2)
            self.coordinator.wait(0.25)
