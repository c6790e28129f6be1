"""Private sdists. Once a name is private, it is never asked of the public index again."""

import json
import logging
from pathlib import Path

from builder.errors import Refusal, UsageError
from builder.resolve import sdist
from builder.store.results import Store
from builder.store.watching import Memory
from builder.upstream.client import Upstream
from builder.upstream.pages import SDIST_SUFFIXES, File

log = logging.getLogger("builder")


class PrivateSources:
    def __init__(self, store: Store, upstream: Upstream) -> None:
        self.store, self.upstream = store, upstream
        self.memory = Memory(store)
        upstream.private_files = self.files
        upstream.found_private = self.memory.mark_private

    def files(self, name: str) -> list[File] | None:
        found = self.memory.private_files(name)
        for file in found or ():
            digest = file.hashes["sha256"]
            if not self.upstream.cache.path(digest).exists():
                self.upstream.cache.add(self.store.input_path(digest), digest)
        return found

    def scan(self) -> list[File]:
        """Take in what is new in the watched folder."""
        folder = self.upstream.settings.private.folder
        if folder is None:
            return []
        if not folder.is_dir():
            raise UsageError(f"private.folder, {folder}, is not a folder.", "Create or correct it.")
        before = json.loads(self.store.db.get("private.folder", "{}"))
        seen, new = {}, []
        for path in sorted(folder.rglob("*")):
            wanted = path.name.lower().endswith(SDIST_SUFFIXES) and not path.name.startswith(".")
            if wanted and path.is_file():
                status = path.stat()
                seen[str(path)] = [status.st_size, status.st_mtime_ns]
                if before.get(str(path)) != seen[str(path)] and (file := self._take(path)):
                    new.append(file)
        self.store.db.set("private.folder", json.dumps(seen))
        return new

    def _take(self, path: Path) -> File | None:
        cache, limit = self.upstream.cache, self.upstream.settings.limits.disk
        try:
            file = sdist.local_file(path, cache, limit)
            self.memory.mark_private(file.name)
            digest = file.hashes["sha256"]
            try:
                sdist.inspect(cache.path(digest), limit)
            except Refusal as refusal:
                if refusal.cause == "bad-sdist":  # perhaps half copied; it returns when it changes
                    raise
        except (UsageError, Refusal, OSError) as error:
            log.warning("%s is left alone: %s", path, error)
            return None
        self.store.keep([(digest, lambda: cache.path(digest))])
        self.memory.add_private(file)
        return file
