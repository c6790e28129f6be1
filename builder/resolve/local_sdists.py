"""The sdists that one command was given, or has made of the user's projects."""

from collections.abc import Iterator
from pathlib import Path

from builder.resolve import sdist
from builder.upstream.cache import Cache
from builder.upstream.pages import File


class LocalSdists:
    def __init__(self, cache: Cache, max_size: int) -> None:
        self._cache, self._max_size = cache, max_size
        self._files: list[File] = []

    def add(self, path: Path) -> File:
        file = sdist.local_file(path, self._cache, self._max_size)
        if file not in self._files:
            self._files.append(file)
        return file

    def __iter__(self) -> Iterator[File]:
        return iter(self._files)
