"""Restores a stored file that is damaged or missing, from a copy or by building it again."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from builder import files
from builder.errors import DamagedData, UpstreamError
from builder.index.tree import place_of
from builder.jobs.services import Services
from builder.pipeline.inputs import Inputs
from builder.pipeline.rebuild import open_rebuild, rebuild_exactly
from builder.store.built import untagged_file
from builder.store.publish import publishing, restore_wheel
from builder.store.stale import Page
from builder.store.wheels import Wheel


def restore_from_record(
    services: Services, wheel: Wheel, progress: Callable[[str], None] = lambda text: None
) -> bool:
    """Restore a wheel. Returns False if neither a copy nor a rebuild has its hash."""
    context, store = services.context, services.store
    store.records.read(wheel)  # raises if it is the database that is wrong about the file
    copies = (
        *services.site.copies_of(place_of(wheel, wheel.path)),
        context.cache.path(wheel.sha256),
    )
    if restore_from_copy(wheel.path, wheel.sha256, copies):
        store.stale.mark(Page.PROJECT, wheel.name)
        return True
    untagged = untagged_file(store, wheel) or _rebuilt(services, wheel, progress)
    with publishing(store):
        return untagged is not None and restore_wheel(store, wheel, untagged)


def restore_from_copy(path: Path, digest: str, copies: Iterable[Path]) -> bool:
    sound = next((copy for copy in copies if files.is_intact(copy, digest)), None)
    if sound:
        files.link(sound, path)
        files.sync(path)
    return sound is not None


def restore_input(services: Services, digest: str, progress: Callable[[str], None]) -> bool:
    """Restore a kept input from wherever it can still be had."""
    context, store = services.context, services.store
    path = store.inputs.path(digest)
    in_index = services.site.copies_of(str(path.relative_to(store.root)))
    if restore_from_copy(path, digest, (*in_index, context.cache.path(digest))):
        return True
    for fetch in _ways_to_fetch(services, digest, progress):
        with contextlib.suppress(UpstreamError):
            if (found := fetch()) and files.is_intact(found, digest):
                store.inputs.put(digest, found)
                return True
    return False


def _ways_to_fetch(
    services: Services, digest: str, progress: Callable[[str], None]
) -> Iterator[Callable[[], Path | None]]:
    store, wheels = services.store, services.store.wheels.all()
    if folder := services.context.settings.private.folder:
        for path in folder.rglob("*"):
            if files.is_intact(path, digest):
                yield functools.partial(services.context.cache.add, path)
    for wheel in wheels:
        if wheel.untagged_sha256 == digest:
            yield functools.partial(untagged_file, store, wheel)
            yield functools.partial(_rebuilt, services, wheel, progress)
    for wheel in wheels:
        with contextlib.suppress(DamagedData):
            lock = store.records.read(wheel).lock
            if fetch := Inputs(services.context, lock.target).to_keep(lock).get(digest):
                yield fetch
                return


def _rebuilt(services: Services, wheel: Wheel, progress: Callable[[str], None]) -> Path | None:
    """Build a wheel again from its record, into the cache, unless the cache still has it."""
    context = services.context
    if cached := context.cache.find(wheel.untagged_sha256):
        return cached
    record = services.store.records.read(wheel)
    progress("its stored file is damaged; building it again from its record")
    with open_rebuild(context, record, trusted=True, progress=progress) as session:
        again = rebuild_exactly(session, record).wheel
        return context.cache.add(again.path) if again else None
