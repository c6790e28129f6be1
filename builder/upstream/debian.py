"""Debian's mirrors: the package lists and the Contents index of each suite, kept current."""

import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from builder.config import Settings
from builder.errors import NotFound, UpstreamError
from builder.model.inputs import Deb
from builder.model.target import ARCH
from builder.upstream import mirrors, snapshot
from builder.upstream.apt import Archive
from builder.upstream.cache import Cache
from builder.upstream.contents import ContentsIndex
from builder.upstream.http import Http

REFRESH_INTERVAL = 600  # seconds for which one process takes the lists to be current


class Debian:
    """Debian's mirrors, from which each suite's archive is opened."""

    def __init__(
        self, settings: Settings, http: Http, cache: Cache, native_arches: Sequence[str] = ()
    ) -> None:
        """`native_arches` are those that native tools come from."""
        self._settings, self._http, self._cache = settings, http, cache
        self._native_arches = native_arches
        self._refreshed: dict[str, tuple[float, str | None]] = {}
        self._guard = threading.Lock()

    def archive(self, suite: str, arch: str = ARCH.debian) -> Archive:
        return Archive(self._settings, self._http, self._cache, suite, arch)

    def contents(self, suite: str) -> ContentsIndex:
        return ContentsIndex(self.archive(suite), self._cache)

    def update(self, suite: str) -> bool:
        """Fetch a suite's lists, and those of the native tools. Returns whether any has changed."""
        native = (self.archive(suite, arch) for arch in self._native_arches)
        # Lists that were never needed are fetched when they are.
        archives = [*(one for one in native if one.lists_key()), self.archive(suite)]
        changed = [archive.update() for archive in archives]
        return any(changed)

    def refresh(self, suite: str) -> str | None:
        """Follow a suite's updates. If the saved lists have to do, say why."""
        with self._guard:
            asked, problem = self._refreshed.get(suite, (-math.inf, None))
            if time.monotonic() - asked > REFRESH_INTERVAL:
                archive, problem = self.archive(suite), None
                try:
                    if archive.lists_key() and not archive.is_current():
                        self.update(suite)
                except UpstreamError as error:
                    problem = f"Cannot look for updates of Debian {suite}. {error.message}"
                self._refreshed[suite] = time.monotonic(), problem
            return problem

    def lacks_security_updates(self, suite: str) -> str | None:
        """Say that a suite has no security updates, if that is so."""
        archive = self.archive(suite)
        archive.update(only_if_missing=True)
        if archive.security_mirror:
            return None
        return f"Debian's mirror has no security updates for {suite} on {ARCH.debian}"

    def from_snapshot(self, deb: Deb) -> Path:
        """Fetch a package that the mirrors have dropped."""
        service = mirrors.snapshot_service(self._settings)
        if service is None:
            raise NotFound("No snapshot service is known.", "Set debian_snapshot.")
        return snapshot.download(self._http, service, deb)
