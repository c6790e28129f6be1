"""Restores a stored file that is damaged or missing, from a copy or by building it again."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.errors import DamagedData, UpstreamError
from builder.index.site import Site
from builder.index.tree import place_of
from builder.pipeline.assembly import Pipeline, Progress
from builder.store import Page, Store, Wheel
from builder.store.built_so_far import untagged_file
from builder.store.publish import publishing, restore_wheel
from builder.upstream import Cache


def restore_from_copy(path: Path, digest: str, copies: Iterable[Path]) -> bool:
    sound = next((copy for copy in copies if files.is_intact(copy, digest)), None)
    if sound:
        files.link(sound, path)
        files.sync(path)
    return sound is not None


@dataclass(frozen=True)
class Restorer:
    store: Store
    site: Site
    pipeline: Pipeline
    cache: Cache
    private_folder: Path | None

    def wheel(self, wheel: Wheel, progress: Progress) -> bool:
        """Restore a wheel. Returns False if neither a copy nor a rebuild has its hash."""
        store = self.store
        store.records.read(wheel)  # raises if it is the database that is wrong about the file
        copies = (*self.site.copies_of(place_of(wheel, wheel.path)), self.cache.path(wheel.sha256))
        if restore_from_copy(wheel.path, wheel.sha256, copies):
            store.stale.mark(Page.PROJECT, wheel.name)
            return True
        untagged = untagged_file(store, wheel) or self._rebuilt(wheel, progress)
        with publishing(store):
            return untagged is not None and restore_wheel(store, wheel, untagged)

    def input(self, digest: str, progress: Progress) -> bool:
        """Restore a kept input from wherever it can still be had."""
        path = self.store.inputs.path(digest)
        in_index = self.site.copies_of(str(path.relative_to(self.store.root)))
        if restore_from_copy(path, digest, (*in_index, self.cache.path(digest))):
            return True
        for fetch in self._ways_to_fetch(digest, progress):
            with contextlib.suppress(UpstreamError):
                if (found := fetch()) and files.is_intact(found, digest):
                    self.store.inputs.put(digest, found)
                    return True
        return False

    def _ways_to_fetch(
        self, digest: str, progress: Progress
    ) -> Iterator[Callable[[], Path | None]]:
        for path in self.private_folder.rglob("*") if self.private_folder else ():
            if files.is_intact(path, digest):
                yield functools.partial(self.cache.add, path)
        wheels = self.store.wheels.all()
        for wheel in wheels:
            if wheel.untagged_sha256 == digest:
                yield functools.partial(untagged_file, self.store, wheel)
                yield functools.partial(self._rebuilt, wheel, progress)
        for wheel in wheels:
            with contextlib.suppress(DamagedData):
                lock = self.store.records.read(wheel).lock
                if fetch := self.pipeline.inputs(lock.target).to_keep(lock).get(digest):
                    yield fetch
                    return

    def _rebuilt(self, wheel: Wheel, progress: Progress) -> Path | None:
        """Build a wheel again from its record, into the cache, unless the cache still has it."""
        if cached := self.cache.find(wheel.untagged_sha256):
            return cached
        record = self.store.records.read(wheel)
        progress("its stored file is damaged; building it again from its record")
        with self.pipeline.rebuilder(record, (), progress, trusted=True) as rebuilder:
            again = rebuilder.rebuild(record.lock, record.untagged_sha256).wheel
            return self.cache.add(again.path) if again else None
