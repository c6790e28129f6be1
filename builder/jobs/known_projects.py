"""Gives the package index what the store remembers about projects."""

from builder.errors import DamagedData, HashMismatch
from builder.store import Store
from builder.upstream import Cache, File, KnownProjects, Project


class StoredProjects(KnownProjects):
    def __init__(self, store: Store, cache: Cache) -> None:
        self._store, self._cache = store, cache

    def private_files(self, name: str) -> list[File] | None:
        found = self._store.projects.private_files(name)
        for file in found or ():  # the index hands files out from the cache, which gc may trim
            digest = file.hashes["sha256"]
            if not self._cache.path(digest).exists():
                self._bring_back(digest)
        return found

    def _bring_back(self, digest: str) -> None:
        kept = self._store.inputs.path(digest)
        try:
            self._cache.add(kept, digest)
        except (FileNotFoundError, HashMismatch):
            raise DamagedData(kept, "is damaged or missing") from None

    def note_status(self, project: Project) -> None:
        if not self._store.read_only:
            self._store.projects.note_status(project)

    def mark_private(self, name: str) -> None:
        if not self._store.read_only:
            self._store.projects.mark_private(name)
