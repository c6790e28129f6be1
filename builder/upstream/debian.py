"""Debian's mirror: the package lists and the Contents index of each suite."""

from builder.config import Settings
from builder.model.target import ARCH
from builder.upstream.apt import Archive
from builder.upstream.cache import Cache
from builder.upstream.contents import ContentsIndex
from builder.upstream.http import Http


class Debian:
    """Debian's mirror, from which each suite's archive is opened."""

    def __init__(self, settings: Settings, http: Http, cache: Cache) -> None:
        self._settings, self._http, self._cache = settings, http, cache

    def archive(self, suite: str, arch: str = ARCH.debian) -> Archive:
        return Archive(self._settings, self._http, self._cache, suite, arch)

    def contents(self, suite: str) -> ContentsIndex:
        return ContentsIndex(self.archive(suite), self._cache)
