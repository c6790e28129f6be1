"""Gives the package index what the store remembers about projects."""

from builder.store.store import Store
from builder.upstream.cache import Cache
from builder.upstream.index import KnownProjects
from builder.upstream.pages import File


class StoredProjects(KnownProjects):
    def __init__(self, store: Store, cache: Cache) -> None:
        self._store, self._cache = store, cache

    def private_files(self, name: str) -> list[File] | None:
        found = self._store.projects.private_files(name)
        for file in found or ():  # the index hands files out from the cache, which gc may trim
            digest = file.hashes["sha256"]
            if not self._cache.path(digest).exists():
                self._cache.add(self._store.inputs.path(digest), digest)
        return found

    def mark_private(self, name: str) -> None:
        self._store.projects.mark_private(name)
