"""Finds all that a spec stands for, and removes it from everywhere that builder has put it."""

import contextlib
from collections.abc import Collection

from packaging.requirements import Requirement

from builder.errors import UsageError
from builder.jobs.services import Services
from builder.resolve import sdist
from builder.resolve.releases import parse_spec
from builder.store.remove import Doomed, Removed, remove
from builder.store.search import find_unbuilt, find_wheels
from builder.store.store import Store


def find_doomed(store: Store, text: str, targets: Collection[str] | None, limit: int) -> Doomed:
    """Find a wheel by its file name, or all that a spec matches. `limit` bounds an sdist."""
    if text.endswith(".whl"):
        return Doomed(find_wheels(store, text, targets))
    spec, wheels = parse_spec(text), []
    with contextlib.suppress(UsageError):
        wheels = find_wheels(store, text, targets)
    doomed = Doomed(
        wheels,
        find_unbuilt(store, text, targets),
        # These two belong to no one target.
        sdists=() if targets else _kept_sdists(store, spec, limit),
        logs=() if targets else list(store.root.glob(f"logs/*/{spec.name}/sdist.log")),
    )
    if not (doomed.wheels or doomed.builds or doomed.sdists or doomed.logs):
        raise UsageError(f"Nothing here matches {text}.", "See `builder status`.")
    return doomed


def _kept_sdists(store: Store, spec: Requirement, limit: int) -> list[str]:
    """Find the sdists that no wheel names by reading them, as an interrupt leaves no build."""
    found = []
    for digest in store.inputs.unoffered():
        with contextlib.suppress(UsageError, OSError):
            name, version = sdist.identify(store.inputs.path(digest), limit)
            if name == spec.name and spec.specifier.contains(version, prereleases=True):
                found.append(digest)
    return found


def remove_everywhere(services: Services, doomed: Doomed) -> Removed:
    removed = remove(services.store, doomed)
    services.site.refresh()
    services.site.refresh_overview()
    for digest in removed.digests:
        services.context.cache.forget(digest)
    return removed
