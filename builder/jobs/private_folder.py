"""Takes in the sdists of `private.folder`."""

import logging
from pathlib import Path

from builder.config import Settings
from builder.errors import Refusal, UsageError
from builder.model import Cause
from builder.resolve import sdist
from builder.store import Store
from builder.upstream import SDIST_SUFFIXES, Cache, File

log = logging.getLogger("builder")


class PrivateFolder:
    def __init__(self, settings: Settings, store: Store, cache: Cache) -> None:
        self._folder, self._max_size = settings.private.folder, settings.limits.disk
        self._store, self._cache = store, cache

    def scan(self) -> list[File]:
        """Take in the files that are new or changed, and return them."""
        folder = self._folder
        if folder is None:
            return []
        if not folder.is_dir():
            raise UsageError(f"private.folder, {folder}, is not a folder.", "Create or correct it.")
        before = self._store.state.get_json("private.folder", {})
        seen, new = {}, []
        for path in sorted(folder.rglob("*")):
            wanted = path.name.lower().endswith(SDIST_SUFFIXES) and not path.name.startswith(".")
            if wanted and path.is_file():
                status = path.stat()
                seen[str(path)] = [status.st_size, status.st_mtime_ns]
                if before.get(str(path)) != seen[str(path)] and (file := self._take(path)):
                    new.append(file)
        self._store.state.set_json("private.folder", seen)
        return new

    def _take(self, path: Path) -> File | None:
        try:
            file = sdist.local_file(path, self._cache, self._max_size)
            self._store.projects.mark_private(file.name)
            copy = self._cache.path(file.hashes["sha256"])
            if self._store.tombstones.has_sdist(file.name, copy.name):
                self._cache.forget(copy.name)
                raise UsageError("its wheel was removed")
            try:
                sdist.inspect(copy, self._max_size)
            except Refusal as refusal:
                if refusal.cause == Cause.BAD_SDIST:  # perhaps half copied; it will change again
                    raise
        except (UsageError, Refusal, OSError) as error:
            log.warning("%s is left alone: %s", path, error)
            return None
        self._store.inputs.keep({copy.name: lambda: copy})
        self._store.projects.add_private(file)
        for wheel in self._store.wheels.of_project(file.name):  # if an earlier file has come back
            if copy.name in self._store.wheels.sdists_of(wheel):
                self._store.wheels.choose(wheel)
        return file
