"""Removes wheels from everywhere that builder has put them."""

from collections.abc import Sequence

from builder.jobs.services import Services
from builder.store.remove import Removed, remove_wheels
from builder.store.wheels import Wheel


def remove_everywhere(services: Services, wheels: Sequence[Wheel]) -> Removed:
    removed = remove_wheels(services.store, wheels)
    services.site.refresh()
    services.site.refresh_overview()
    for digest in removed.digests:
        services.context.cache.forget(digest)
    return removed
