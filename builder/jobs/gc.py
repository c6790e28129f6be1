"""Trims the cache, the images and the logs to their limits."""

import contextlib
import dataclasses
from dataclasses import dataclass

from builder.config import Storage
from builder.errors import DockerError
from builder.jobs.services import Services
from builder.sandbox import Images
from builder.upstream import Cache

GC_INTERVAL = 3600  # seconds, for the daemon and for workers


@dataclass(frozen=True)
class Freed:
    """In bytes."""

    cache: int
    images: int
    logs: int = 0


def trim_caches(limits: Storage, cache: Cache, images: Images) -> Freed:
    """Trim the cache and the images, sparing what any running build has used."""
    of_images = 0
    with contextlib.suppress(DockerError):
        of_images = sum(one.size for one in images.trim(limits.images, set()))
    return Freed(cache.trim(limits.cache), of_images)


def collect_garbage(services: Services) -> Freed:
    """Trim all three. Wheels, records and their kept inputs are never touched."""
    limits = services.settings.storage
    freed = trim_caches(limits, services.cache, services.images)
    logs = services.store.builds.trim_logs(limits.logs)
    services.site.refresh()
    return dataclasses.replace(freed, logs=logs)
