"""Trims the cache, the images and the logs to their limits."""

import contextlib
import dataclasses
from dataclasses import dataclass

from builder.errors import DockerError
from builder.index.site import Site
from builder.pipeline.context import BuildContext
from builder.store.store import Store

GC_INTERVAL = 3600  # seconds, for the daemon and for workers


@dataclass(frozen=True)
class Freed:
    """In bytes."""

    cache: int
    images: int
    logs: int = 0


def trim_caches(context: BuildContext) -> Freed:
    """Trim the cache and the images, sparing what any running build has used."""
    limits, images = context.settings.storage, 0
    with contextlib.suppress(DockerError):
        images = sum(one.size for one in context.images.trim(limits.images, set()))
    return Freed(context.cache.trim(limits.cache), images)


def collect_garbage(context: BuildContext, store: Store, site: Site) -> Freed:
    """Trim all three. Wheels, records and their kept inputs are never touched."""
    freed = trim_caches(context)
    logs = store.builds.trim_logs(context.settings.storage.logs)
    site.refresh()
    return dataclasses.replace(freed, logs=logs)
