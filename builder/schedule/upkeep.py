"""Housekeeping: size limits, and spot checks of what is published."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.errors import DockerError
from builder.pipeline.verify import Verification, verify
from builder.sandbox.images import Image
from builder.schedule.coordinator import Coordinator
from builder.store.rows import Wheel


@dataclass(frozen=True)
class Freed:
    cache: int
    images: int
    logs: int


def _spare_seconds(coordinator: Coordinator) -> float:
    """While any other work is under way, whatever it may be using stays."""
    busy = coordinator.queue.running() or coordinator.workshop.owner.others_alive()
    return coordinator.settings.limits.time if busy else 0


def collect_garbage(coordinator: Coordinator) -> Freed:
    """Wheels, records and their kept inputs are never touched."""
    workshop, limits = coordinator.workshop, coordinator.settings.storage
    spare = _spare_seconds(coordinator)
    removed: list[Image] = []
    with contextlib.suppress(DockerError):
        removed += workshop.images.trim(limits.images, set(), spare)
    logs = coordinator.store.trim_logs(limits.logs)
    coordinator.site.refresh()
    return Freed(workshop.cache.trim(limits.cache, spare), sum(one.size for one in removed), logs)


def verify_published(
    coordinator: Coordinator,
    wheel: Wheel,
    kept: Sequence[Path | str] = (),
    progress: Callable[[str], None] = lambda text: None,
) -> Verification:
    """Rebuild one of our wheels, and show the result in the index."""
    store = coordinator.store
    log_path = store.root / "logs" / wheel.target / wheel.name / f"{wheel.version}-verify.log"
    files.remove(log_path)
    result = verify(wheel.record(), coordinator.workshop, log_path, kept=kept, progress=progress)
    # An input that is gone says nothing against the wheel.
    store.set_verified(wheel, None if result.missing_inputs else result.verified)
    coordinator.site.refresh()
    return result
